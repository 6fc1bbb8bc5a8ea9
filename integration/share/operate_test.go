package share

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/service"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/telemetry/telemetrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestOrders(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 2)
	handler, _ := blockOn(t, 1)
	cfg := config(r, handler)
	cfg.ControlTopic, cfg.StuckAfter = r.Topic(1, "cleanup.policy=compact"), time.Second
	give := func(o control.Order) {
		o.ID, o.Key.Group = r.Name(), r.Group
		r.Produce(cfg.ControlTopic, kafkatest.Record{Key: o.Key.Encode(), Value: o.Encode()})
	}
	pause := control.Key{Group: r.Group, Kind: control.Pause, Topic: r.Source, Partition: new(int32(0))}
	give(control.Order{Key: pause})
	r.Fill(r.Source, 0, 1)
	r.Fill(r.Source, 1, 3)
	run := r.Start(cfg)
	testbed.Eventually(t, "a stuck call", func() bool { return run.Live() != nil })
	expect.Error(t, run.Live(), "-1 offset 1 has not returned")

	give(control.Order{Key: control.Key{Kind: control.Workers}, Workers: 2})
	waitAcked(t, r, kafkatest.Accept, 2)
	skip := control.Order{Key: control.Key{Group: r.Group, Kind: control.Skip, Topic: r.Source, Partition: new(int32(1)), Offset: new(int64(1))}}
	give(skip)
	r.WaitOffset(1, 3)
	r.WaitLog("order no longer in force", skip.String())
	expect.List(t, "deliveries of the paused partition", r.Offsets(0))

	r.Produce(cfg.ControlTopic, kafkatest.Record{Key: pause.Encode()})
	r.WaitOffset(0, 1)
	expect.List(t, "deliveries", r.Offsets(1), 0, 1, 2)
	expect.List(t, "attempts after the pause", attempts(r, 0), 1, 1)
}

func TestAPausedMemberLeavesItsRecordsToTheOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	cfg := config(r, nil)
	cfg.Handler, cfg.BatchHandler, cfg.BatchWait = nil, r.BatchHandler(nil), time.Hour
	paused := r.Start(cfg)
	r.Fill(r.Source, 0, 2)
	paused.WaitStatus(r.Partition(0), "two waiting records", func(s container.PartitionStatus) bool { return s.InFlight == 2 })
	paused.Pause()
	r.Start(config(r, nil))
	r.WaitOffset(0, 2)
	expect.Equal(t, "trace", r.Trace(), "A0 A1")
}

func TestAServiceWaitsForAShareGroup(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	later := r.Topic(1)
	r.Fill(r.Source, 0, 20)
	r.Fill(later, 0, 1)
	queue, follower := config(r, nil), r.Config()
	seen := make(chan int, 1)
	follower.Group, follower.Topics = r.Name(), []string{later}
	follower.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { seen <- r.Count(); return nil })
	svc, err := service.New(service.Listener{Config: queue}, service.Listener{Config: follower, After: []string{r.Group}})
	expect.NoError(t, err)
	stop := r.Run(svc.Run)
	defer stop()
	expect.Equal(t, "records handled before the follower's first", testbed.Receive(t, "the follower's call", seen), 20)
	testbed.Eventually(t, "readiness", func() bool { return svc.Ready() == nil })
}

func TestStartAtEnd(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 3)
	cfg := config(r, nil)
	cfg.StartAt = container.End()
	idle := make(chan []container.TopicPartition, 1)
	cfg.Hooks.OnIdle = func(_ context.Context, ps []container.TopicPartition) {
		if len(ps) > 0 && len(idle) == 0 {
			idle <- ps
		}
	}
	run := r.Start(cfg)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	expect.NoError(t, run.WaitCaughtUp(ctx))
	expect.List(t, "idle partitions", testbed.Receive(t, "OnIdle", idle), r.Partition(0))
	testbed.Eventually(t, "a record", func() bool { r.Fill(r.Source, 0, 1); return r.Count() > 0 })
	if first := r.Delivered()[0].Offset; first < 3 {
		t.Errorf("the first delivery is of offset %d", first)
	}
}

func TestTelemetry(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	sdk := telemetrytest.New(t)
	r.Fill(r.Source, 0, 4)
	cfg := config(r, func(ctx context.Context, rec *listener.Record) error {
		listener.Logger(ctx).Info("charging")
		if rec.Offset < 2 {
			return errors.New("no funds")
		}
		return nil
	})
	cfg.Concurrency, cfg.TracerProvider, cfg.MeterProvider = 2, sdk.Tracing, sdk.Metering
	cfg.ErrorHandler.Attempts, cfg.ErrorHandler.Recover = 2, errorhandler.Park()
	run := r.Start(cfg)
	run.WaitStatus(r.Partition(0), "two parked records", func(s container.PartitionStatus) bool { return s.Parked == 2 && s.Lag == 2 })
	expect.Equal(t, "partitions in the status", len(run.Status().Partitions), 1)
	expect.Equal(t, "process spans", len(sdk.Spans("process "+r.Source)), 6)
	expect.Equal(t, "parked", sdk.Sum("harken.partition.parked"), 2)
	expect.Equal(t, "lag", sdk.Sum("harken.partition.lag"), 2)
	r.WaitLog("charging", "offset=1", "attempt=2")
}
