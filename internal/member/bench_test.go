package member_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/member"
	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// endless is a client whose one partition never runs out, and costs nothing.
type endless struct {
	driver.Consumer
	rebalancer driver.Rebalancer
	next       int64
	paused     bool
}

var (
	partition = listener.TopicPartition{Topic: "orders"}
	value     = make([]byte, 100)
)

func (c *endless) Subscribe(_ []string, r driver.Rebalancer) error { c.rebalancer = r; return nil }
func (c *endless) Pause([]listener.TopicPartition) error           { c.paused = true; return nil }
func (c *endless) Resume([]listener.TopicPartition) error          { c.paused = false; return nil }
func (*endless) Bounds(listener.TopicPartition) (int64, int64)     { return 0, 1 << 40 }
func (*endless) Commit(context.Context, []driver.Offset) error     { return nil }
func (*endless) Close(context.Context) error                       { return nil }

func (*endless) OffsetsAt(context.Context, int64, []listener.TopicPartition) ([]int64, error) {
	return []int64{1 << 40}, nil
}

func (*endless) DescribeTopics(context.Context, ...string) (map[string]driver.Topic, error) {
	return map[string]driver.Topic{partition.Topic: {Partitions: 1}}, nil
}

func (*endless) Committed(context.Context, []listener.TopicPartition) ([]driver.Offset, error) {
	return []driver.Offset{{TopicPartition: partition}}, nil
}

func (c *endless) Poll(ctx context.Context, into *driver.Batch) error {
	if r := c.rebalancer; r != nil {
		c.rebalancer = nil
		r.Assigned([]listener.TopicPartition{partition})
		return nil
	}
	if c.paused {
		<-ctx.Done()
		return nil
	}
	for more := true; more; c.next++ {
		more = into.Add(&driver.Message{TopicPartition: partition, Offset: c.next, Value: value})
	}
	return nil
}

// BenchmarkRecord is for profiling what a member adds to its client's cost.
func BenchmarkRecord(b *testing.B) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	m := member.NewSupervisor(ctx, member.Config{
		Engine: engine.Config{
			MaxPoll: 500, Workers: 1, MaxInFlight: 1250, MaxInFlightBytes: 8 << 20,
			CommitTimeout: time.Minute, DrainTimeout: time.Minute, IdleAfter: time.Minute,
		},
		Handler: listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			if r.Offset == int64(b.N) {
				stop()
			}
			return nil
		}),
		Pacer:  pace.New(pace.Config{Start: time.Now()}),
		Logger: slog.New(slog.DiscardHandler), Telemetry: telemetry.New(telemetry.Config{}),
	}, member.Clients{Consumer: new(endless)})
	m.Subscribe([]string{partition.Topic})
	b.ReportAllocs()
	if err := m.Run(ctx, func() {}); err != nil {
		b.Fatal(err)
	}
}
