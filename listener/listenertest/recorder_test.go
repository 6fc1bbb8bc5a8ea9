package listenertest_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAckThroughCoversItsPartitionOnce(t *testing.T) {
	var rec listenertest.Recorder
	rs := rec.Batch(
		listener.Record{Offset: 0}, listener.Record{Offset: 1}, listener.Record{Partition: 1},
		listener.Record{Offset: 5}, listener.Record{Offset: 9},
	)
	rs[3].Offset = 99
	err := errors.Join(rs[1].Ack(), rs[3].AckThrough(), rs[3].Ack())
	if want := []*listener.Record{rs[1], rs[0], rs[3]}; err != nil || !slices.Equal(rec.Acked(), want) || rs[0].Attempt != 1 {
		t.Errorf("acked %v, %v; want %v", rec.Acked(), err, want)
	}
}

func TestFailuresHaveNoEffect(t *testing.T) {
	rec := listenertest.Recorder{AckErr: listener.ErrRevoked, SendErr: io.EOF}
	m := listener.Message{Topic: "t"}
	if err := rec.Record(listener.Record{}).Ack(); !errors.Is(err, listener.ErrRevoked) {
		t.Errorf("Ack = %v", err)
	}
	ctx, cancel := context.WithCancel(rec.Context(t.Context()))
	if err := listener.Send(ctx, m); !errors.Is(err, io.EOF) {
		t.Errorf("Send = %v", err)
	}
	rec.SendErr = nil
	cancel()
	if err := listener.Send(ctx, m); !errors.Is(err, context.Canceled) {
		t.Errorf("Send after the context ended = %v", err)
	}
	if len(rec.Acked())+len(rec.Sent()) > 0 {
		t.Errorf("acked %v and sent %v", rec.Acked(), rec.Sent())
	}
}

func TestConcurrentHandlersThatReuseTheirBuffers(t *testing.T) {
	var rec listenertest.Recorder
	var wg sync.WaitGroup
	for i := range int64(20) {
		wg.Go(func() {
			buf := []byte("v")
			err := listener.Send(rec.Context(t.Context()), listener.Message{Topic: "t", Value: buf})
			clear(buf)
			if err := errors.Join(err, rec.Record(listener.Record{Offset: i}).AckThrough()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if len(rec.Acked()) != 20 || len(rec.Sent()) != 20 || string(rec.Sent()[0].Value) != "v" {
		t.Errorf("acked %d and sent %v", len(rec.Acked()), rec.Sent())
	}
}
