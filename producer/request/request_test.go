package request_test

import (
	"context"
	"encoding/binary"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer/request"
)

func TestMain(m *testing.M) { testbed.Main(m, 8) }

// echo answers each request twice, by the headers that Spring reads.
func echo(ctx context.Context, r *listener.Record) error {
	topic, _ := r.Headers.Get("kafka_replyTopic")
	id, _ := r.Headers.Get("kafka_correlationId")
	first := listener.Message{Topic: string(topic), Key: r.Value, Value: r.Value, Headers: listener.Headers{{Key: "kafka_correlationId", Value: id}}}
	if p, ok := r.Headers.Get("kafka_replyPartition"); ok {
		first.Partition = new(int32(binary.BigEndian.Uint32(p)))
	}
	second := first
	second.Value = []byte("too late")
	return listener.Send(ctx, first, second)
}

func serve(r *rig.Rig) {
	cfg := r.Config()
	cfg.Handler = r.Handler(echo)
	r.Start(cfg).WaitAssigned(1)
}

func config(r *rig.Rig, replies string) request.Config {
	return request.Config{
		Brokers: r.Addrs(), ReplyTopic: replies, Timeout: testbed.Patience, StartTimeout: testbed.Patience, Logger: r.Config().Logger,
	}
}

func open(t *testing.T, c request.Config) (requester *request.Requester) {
	t.Helper()
	var err error
	t.Cleanup(testbed.Track(t, func() { requester, err = request.New(c) }))
	expect.NoError(t, err)
	t.Cleanup(requester.Close)
	return requester
}

func TestRequestersShareAReplyTopic(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	replies := r.Topic(3)
	r.Fill(replies, 0, 2) // old records, without an id
	serve(r)
	var wg sync.WaitGroup
	for i := range 3 {
		requester := open(t, config(r, replies))
		for j := range 10 {
			wg.Go(func() {
				want := strconv.Itoa(10*i + j)
				reply, err := requester.Do(t.Context(), listener.Message{Topic: r.Source, Value: []byte(want)})
				if err != nil || string(reply.Value) != want || reply.Ack() != nil {
					t.Errorf("request %s: got %v, %v", want, reply, err)
				}
			})
		}
	}
	wg.Wait()
}

func TestARequestHasSpringsHeaders(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	serve(r)
	c := config(r, r.Topic(3))
	c.ReplyPartition = new(int32(2))
	own := listener.Headers{{Key: "kafka_replyTopic", Value: []byte("stale")}, {Key: "tenant", Value: []byte("a")}}
	reply, err := open(t, c).Do(t.Context(), listener.Message{Topic: r.Source, Value: []byte("v"), Headers: own})
	expect.NoError(t, err)
	expect.Equal(t, "the reply's partition", reply.Partition, 2)
	expect.Equal(t, "the caller's header", string(own[0].Value), "stale")

	sent := r.Delivered()[0].Headers
	expect.Equal(t, "headers", len(sent), 4)
	for key, want := range map[string]string{"tenant": "a", "kafka_replyTopic": c.ReplyTopic, "kafka_replyPartition": "\x00\x00\x00\x02"} {
		got, _ := sent.Get(key)
		expect.Equal(t, key, string(got), want)
	}
	id, _ := sent.Get("kafka_correlationId")
	expect.Equal(t, "bytes of the id", len(id), 16)
}

func TestDoEndsWithoutAReply(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	c := config(r, r.Topic(1))
	patient := open(t, c)
	m := listener.Message{Topic: r.Source}
	done := make(chan error)
	go func() {
		_, err := patient.Do(t.Context(), m)
		done <- err
	}()
	r.WaitRecords(r.Source, 1)
	patient.Close()
	expect.Is(t, testbed.Receive(t, "Do to return", done), request.ErrClosed)
	_, err := patient.Do(t.Context(), m)
	expect.Is(t, err, request.ErrClosed)

	c.Timeout = 200 * time.Millisecond
	hasty := open(t, c)
	_, err = hasty.Do(t.Context(), m)
	expect.Is(t, err, context.DeadlineExceeded)
	_, err = hasty.Do(t.Context(), listener.Message{})
	expect.Error(t, err, "no Topic")
}

func TestNewReportsMistakes(t *testing.T) {
	t.Parallel()
	_, err := request.New(request.Config{ReplyPartition: new(int32(-1)), Timeout: 5})
	expect.Error(t, err, "Brokers is empty", "ReplyTopic is empty", "ReplyPartition is -1", "Timeout is 5ns")

	r := rig.New(t, 1)
	c := config(r, r.Source)
	c.ReplyPartition = new(int32(1))
	_, err = request.New(c)
	expect.Error(t, err, "ReplyTopic", "has no partition 1")
}
