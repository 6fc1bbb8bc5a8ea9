package franz

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

func TestTheCommitterLogsInAgainBeforeItsLoginEnds(t *testing.T) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "app", "secret"),
		kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": "1500"}))
	expect.NoError(t, err)
	defer broker.Close()
	cl, err := newClient(driver.Settings{Brokers: broker.ListenAddrs(), Properties: map[string]string{
		"security.protocol": "sasl_plaintext", "sasl.mechanism": "SCRAM-SHA-256", "sasl.username": "app", "sasl.password": "secret",
	}})
	expect.NoError(t, err)
	defer cl.Close()
	c := newCommitter(cl, "g")
	defer c.close()
	send := func() *connection {
		_, err := c.Request(t.Context(), commitByName{kmsg.NewPtrOffsetCommitRequest()})
		expect.NoError(t, err)
		return c.conn
	}
	first := send()
	testbed.Eventually(t, "a new connection", func() bool { return send() != first })

	ctx, cancel := context.WithCancel(t.Context())
	broker.ControlKey(kmsg.OffsetCommit.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		return nil, nil, true // no answer
	})
	_, err = c.Request(ctx, commitByName{kmsg.NewPtrOffsetCommitRequest()})
	expect.Is(t, err, context.Canceled)
	send()
}

func TestTheCommitterWaitsOutAQuota(t *testing.T) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	expect.NoError(t, err)
	defer broker.Close()
	var commits atomic.Int32
	broker.ControlKey(kmsg.OffsetCommit.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		commits.Add(1)
		return &kmsg.OffsetCommitResponse{Version: r.GetVersion(), ThrottleMillis: 3_600_000}, nil, true
	})
	cl, err := newClient(driver.Settings{Brokers: broker.ListenAddrs()})
	expect.NoError(t, err)
	defer cl.Close()
	c := newCommitter(cl, "g")
	defer c.close()
	_, err = c.Request(t.Context(), commitByName{kmsg.NewPtrOffsetCommitRequest()})
	expect.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = c.Request(ctx, commitByName{kmsg.NewPtrOffsetCommitRequest()})
	expect.Is(t, err, context.DeadlineExceeded)
	expect.Equal(t, "commits", commits.Load(), 1)
}

// A broker that sees an orderly end has been sent every byte before it.
func TestARequestThatIsGivenUpIsNotSentOn(t *testing.T) {
	const soon = 100 * time.Millisecond
	for name, limits := range map[string]struct{ request, caller time.Duration }{"timeout": {soon, time.Hour}, "context": {time.Hour, soon}} {
		t.Run(name, func(t *testing.T) {
			l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			expect.NoError(t, err)
			defer func() { _ = l.Close() }()
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", l.Addr().String())
			expect.NoError(t, err)
			broker, err := l.Accept()
			expect.NoError(t, err)
			defer func() { _ = broker.Close() }()

			ctx, cancel := context.WithTimeout(t.Context(), limits.caller)
			defer cancel()
			cn := &connection{conn: conn, reader: bufio.NewReader(conn), formatter: kmsg.NewRequestFormatter(), timeout: limits.request}
			_, err = cn.Request(ctx, kmsg.NewPtrOffsetCommitRequest())
			expect.Error(t, err)
			cn.close()
			if _, err := io.ReadAll(broker); err == nil && !cn.usedAt.IsZero() {
				t.Error("the connection was closed in order, and not reset")
			}
		})
	}
}

// Whatever the bytes, an answer is taken only if it has the request's number.
func FuzzReadResponse(f *testing.F) {
	req := &kmsg.OffsetCommitRequest{Version: 9}
	answer := (&kmsg.OffsetCommitResponse{Version: 9, Topics: []kmsg.OffsetCommitResponseTopic{{Topic: "t"}}}).AppendTo([]byte{0, 0, 0, 7, 0})
	f.Add(answer)
	f.Add([]byte{0, 0, 0, 8, 0})
	f.Fuzz(func(t *testing.T, body []byte) {
		frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
		_, err := readResponse(bytes.NewReader(frame), req, 7)
		if err == nil && binary.BigEndian.Uint32(body) != 7 || err != nil && bytes.Equal(body, answer) {
			t.Errorf("got %v", err)
		}
	})
}
