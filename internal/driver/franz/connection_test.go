package franz

import (
	"bytes"
	"context"
	"encoding/binary"
	"testing"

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
