package failures

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

type order struct{ Cents int }

func TestBadJSONIsRecoveredAtOnceWithItsBytes(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"record", "batch"} {
		t.Run(kind, func(t *testing.T) {
			f := setUp(t, 1)
			dlt := f.beside("-dlt", 1)
			records := kafkatest.Values(0, "\xef\xbb\xbf{\"Cents\":1}", `{"Cents":`, "{\"Cents\":2}\r\n", "\xff\x00", "", "null", `{"Cents":3}`)
			f.Produce(f.Source, append(records, kafkatest.Record{})...)
			var cents testbed.List[int]
			cfg := f.deadLetterConfig(listener.JSON(func(_ context.Context, o order, _ *listener.Record) error {
				cents.Add(o.Cents)
				return nil
			}).Handle)
			if kind == "batch" {
				cfg.Handler, cfg.BatchHandler = nil, listener.JSONBatch(func(_ context.Context, os []order, _ []*listener.Record) error {
					for _, o := range os {
						cents.Add(o.Cents)
					}
					return nil
				})
			}
			cfg.ErrorHandler.Attempts, cfg.ErrorHandler.BackOff = 10, every(time.Hour)
			f.consume(cfg, 8)
			expect.List(t, "handled", cents.All(), 1, 2, 3)
			expect.List(t, "dead letters", values(f.Read(dlt)), `{"Cents":`, "\xff\x00", "", "null", "")
		})
	}
}

func TestATombstoneIsNilOrAnError(t *testing.T) {
	f := setUp(t, 2)
	f.Produce(f.Source, kafkatest.Record{}, kafkatest.Record{Partition: 1})
	var got testbed.List[*order]
	handlers := []listener.Handler{
		listener.JSON(func(_ context.Context, o *order, _ *listener.Record) error { got.Add(o); return nil }),
		listener.JSON(func(_ context.Context, o order, _ *listener.Record) error { got.Add(&o); return nil }),
	}
	f.consume(f.config(0, func(ctx context.Context, r *listener.Record) error { return handlers[r.Partition].Handle(ctx, r) }), 1, 1)
	expect.List(t, "handled", got.All(), nil)
	expect.Equal(t, "recovered", f.recoveries(), "B0")
	expect.Equal(t, "ErrTombstone", errors.Is(f.recovered.All()[0].Err, listener.ErrTombstone), true)
}

func TestADecoderMayPanicOrMeetAnOutage(t *testing.T) {
	f := setUp(t, 1)
	f.Produce(f.Source, kafkatest.Values(0, "\x00", "\x00registry", "\x00whole")...)
	var lookups atomic.Int32
	decode := func(_ context.Context, r *listener.Record) (string, error) {
		if r.Value[1] == 'r' && lookups.Add(1) <= 3 {
			return "", listener.Nack(time.Millisecond, io.EOF)
		}
		return string(r.Value[1:]), nil
	}
	var handled testbed.List[string]
	f.consume(f.config(2, listener.Typed(decode, func(_ context.Context, s string, _ *listener.Record) error {
		handled.Add(s)
		return nil
	}).Handle), 3)
	expect.Equal(t, "deliveries", f.attempts(), "A0#1 A1#1 A1#1 A1#1 A1#1 A2#1")
	expect.List(t, "handled", handled.All(), "registry", "whole")
	expect.Equal(t, "recovered", f.recoveries(), "A0")
}

func TestJSONBatchFinishesNoRecordThatLacksItsAck(t *testing.T) {
	t.Parallel()
	for _, mode := range []ackmode.Mode{ackmode.Manual, ackmode.ManualImmediate} {
		for _, filtered := range []bool{false, true} {
			t.Run(fmt.Sprint(mode, " filtered=", filtered), func(t *testing.T) {
				f := setUp(t, 1)
				f.Produce(f.Source, kafkatest.Values(0, "{}", "{}", "bad", "{}")...)
				var buffer testbed.List[*listener.Record]
				h := listener.JSONBatch(func(_ context.Context, _ []order, rs []*listener.Record) error {
					for _, r := range rs {
						buffer.Add(r)
					}
					return nil
				})
				if filtered {
					h = listener.FilterBatch(func(*listener.Record) bool { return true })(h)
				}
				cfg := f.batchConfig(0, h.HandleBatch)
				cfg.AckMode = mode
				run := f.Start(cfg)
				held := buffer.Wait(t, "the good records", 3)
				expect.Equal(t, "recovered", f.recoveries(), "A2")
				expect.Equal(t, "unfinished", run.Status().Partitions[0].InFlight, 3)
				for i, want := range []int64{1, 3, 4} {
					expect.Equal(t, "Ack", held[i].Ack(), nil)
					expect.Equal(t, "commit", f.WaitOffset(0, want).Offset, want)
				}
				expect.Equal(t, "records handled", len(buffer.All()), 3)
			})
		}
	}
}

func TestRoutesHoldOnRetryTopics(t *testing.T) {
	f := setUp(t, 1)
	other := f.beside("-b", 1)
	f.beside("-retry", 1)
	f.beside("-b-retry", 1)
	kind := func(v string) kafkatest.Record {
		return kafkatest.Record{Headers: listener.Headers{{Key: "type", Value: []byte(v)}}}
	}
	f.Produce(f.Source, kind("placed"), kind("unheard-of"), kind("returned"))
	f.Fill(other, 0, 1)
	var handled testbed.List[string]
	route := func(name string) listener.Handler {
		return listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			if r.Attempt == 1 {
				return errBoom
			}
			handled.Add(name)
			return nil
		})
	}
	cfg := f.retryConfig(listener.RouteByTopic(map[string]listener.Handler{
		f.Source: listener.RouteByHeader("type", map[string]listener.Handler{"placed": route("charge"), "returned": route("refund")}),
		other:    route("other"),
	}).Handle, time.Millisecond)
	cfg.Topics = append(cfg.Topics, other)
	f.Start(cfg)
	expect.List(t, "handled", slices.Sorted(slices.Values(handled.Wait(t, "three routes", 3))), "charge", "other", "refund")
	expect.Equal(t, "recovered", f.recoveries(), "A1")
	expect.Equal(t, "ErrNoRoute", errors.Is(f.recovered.All()[0].Err, listener.ErrNoRoute), true)
}

func TestSendPartitionsAsJavaDoes(t *testing.T) {
	f := setUp(t, 1)
	out, reference := f.Topic(7), f.Topic(7)
	var records, keyed []kafkatest.Record
	for i := range 30 {
		key := fmt.Append(nil, "account-", i)
		records = append(records, kafkatest.Record{Key: key, Value: key})
		keyed = append(keyed, kafkatest.Record{Partition: kafkatest.ByKey, Key: key, Value: key})
	}
	f.Produce(f.Source, records...)
	f.Produce(reference, keyed...)
	f.consume(f.config(1, func(ctx context.Context, r *listener.Record) error {
		return listener.Send(ctx, listener.Message{Topic: out, Key: r.Key, Value: r.Value})
	}), 30)
	expect.Equal(t, "the same places", slices.EqualFunc(f.Read(out), f.Read(reference), func(a, b kafkatest.Record) bool {
		return a.Partition == b.Partition && string(a.Value) == string(b.Value)
	}), true)
}

func TestSendWorksFromAHookAndAfterTheHandlerHasReturned(t *testing.T) {
	f := setUp(t, 1)
	out := f.Topic(1)
	f.Fill(f.Source, 0, 1)
	send := func(ctx context.Context, value string) error {
		return listener.Send(ctx, listener.Message{Topic: out, Value: []byte(value)})
	}
	kept := make(chan context.Context, 1)
	cfg := f.config(1, func(ctx context.Context, _ *listener.Record) error {
		kept <- ctx
		return nil
	})
	cfg.Hooks.OnAssigned = func(ctx context.Context, _ []container.TopicPartition) error {
		expect.Is(t, send(ctx, "assigned"), nil) // NoError is for the test's own goroutine
		return nil
	}
	f.Start(cfg)
	f.WaitOffset(0, 1)
	expect.NoError(t, send(<-kept, "later"))
	expect.List(t, "sent", values(f.Read(out)), "assigned", "later")
}

func TestARefusedSendIsTheHandlersError(t *testing.T) {
	f := setUp(t, 1)
	out := f.Topic(2, "max.message.bytes=1024")
	f.Fill(f.Source, 0, 3)
	f.consume(f.config(1, func(ctx context.Context, r *listener.Record) error {
		return listener.Send(ctx, []listener.Message{
			{Topic: out, Value: noise(2000)},
			{Topic: out, Partition: new(int32(2))},
			{Topic: out, Partition: new(int32(1)), Value: []byte("fine")},
		}[r.Offset])
	}), 3)
	expect.Equal(t, "recovered", f.recoveries(), "A0 A1")
	for _, failure := range f.recovered.All() {
		expect.Error(t, failure.Err, out)
	}
	expect.List(t, "sent", values(f.Read(out)), "fine")
}
