package oncall

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 8) }

var errDown = errors.New("the bank is down")

func TestAnOpenBreakerLetsOneCallThroughAtATime(t *testing.T) {
	t.Parallel()
	const keys, workers, breaker, probes = 1000, 32, 5, 10
	r := rig.New(t, 1)
	records := make([]kafkatest.Record, keys)
	for i := range records {
		records[i].Key = []byte(strconv.Itoa(i))
	}
	r.Produce(r.Source, records...)
	var calls atomic.Int64
	cfg := r.Config()
	cfg.Workers, cfg.Ordering = workers, container.ByKey
	cfg.ErrorHandler = errorhandler.Policy{
		Attempts: 1, Breaker: breaker,
		BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(20 * time.Millisecond) },
	}
	// No more than workers + breaker calls can have started when the breaker opens, so the
	// last of these calls are probes.
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error {
		if calls.Add(1) <= workers+breaker+probes {
			return listener.Nack(0, errDown)
		}
		return nil
	})
	run := r.Start(cfg)
	r.WaitOffset(0, keys)
	run.Stop()
	expect.Equal(t, "calls", calls.Load(), keys+workers+breaker+probes)
	r.WaitLog("breaker opened", errDown.Error())
	r.WaitLog("breaker closed")
	ds := r.Deliveries()
	if took := ds[workers+breaker+probes].Time.Sub(ds[0].Time); took < probes*20*time.Millisecond {
		t.Errorf("%d probes took %v, which is less than their back-offs", probes, took)
	}
}

func TestATimestampInTheFutureHoldsARecordForNoLongerThanDelay(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	cfg := r.Config()
	cfg.Delay, cfg.Handler = 500*time.Millisecond, r.Handler(nil)
	start := time.Now()
	r.Produce(r.Source, kafkatest.Record{Timestamp: start.Add(30 * time.Minute)})
	r.Start(cfg)
	r.WaitOffset(0, 1)
	if waited := r.Deliveries()[0].Time.Sub(start); waited < cfg.Delay {
		t.Errorf("the record is delivered after %v", waited)
	}
}

func TestAnOrderSkipsAParkedRecordOfAPipeline(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	out := r.Topic(1)
	r.Fill(r.Source, 0, 5)
	cfg := r.Config()
	cfg.TransactionalID, cfg.ControlTopic, cfg.CreateTopics = r.Name(), r.Name(), true
	cfg.ErrorHandler = errorhandler.Policy{Attempts: 1, Recover: errorhandler.Park()}
	cfg.Handler = r.Handler(func(ctx context.Context, rec *listener.Record) error {
		if err := listener.Send(ctx, listener.Message{Topic: out, Value: rec.Value}); err != nil || rec.Offset != 2 {
			return err
		}
		return errDown
	})
	run := r.Start(cfg)
	run.WaitStatus(r.Partition(0), "a parked record", func(s container.PartitionStatus) bool { return s.Parked == 1 })
	t.Cleanup(func() { r.DeleteTopic(cfg.ControlTopic) })
	expect.Text(t, r.WaitRecords(cfg.ControlTopic, 1)[0].Value, `"offset":2`, "parked", errDown.Error())

	skip := control.Order{ID: "a", Key: control.Key{Group: r.Group, Kind: control.Skip, Topic: r.Source, Partition: new(int32(0)), Offset: new(int64(2))}}
	r.Produce(cfg.ControlTopic, kafkatest.Record{Key: skip.Key.Encode(), Value: skip.Encode()})
	r.WaitOffset(0, 5)
	r.WaitLog("order no longer in force", skip.String())
	run.Stop()
	var sent []string
	for _, rec := range r.WaitRecords(out, 4) {
		sent = append(sent, string(rec.Value))
	}
	expect.List(t, "the output", sent, "0", "1", "3", "4")
	expect.List(t, "deliveries", r.Offsets(0), 0, 1, 2, 3, 4)
}

func TestAPauseHoldsThroughAnOutageOfTheBrokers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 2)
	cfg := r.Config()
	cfg.ControlTopic, cfg.Handler = r.Topic(1, "cleanup.policy=compact"), r.Handler(nil)
	pause := control.Order{ID: "a", Key: control.Key{Group: r.Group, Kind: control.Pause, Topic: r.Source, Partition: new(int32(0))}}
	r.Produce(cfg.ControlTopic, kafkatest.Record{Key: pause.Key.Encode(), Value: pause.Encode()})
	r.Fill(r.Source, 0, 1)
	run := r.Start(cfg)
	run.WaitAssigned(2)

	restore := r.Outage()
	testbed.Eventually(t, "the container to notice", func() bool { return run.Ready() != nil })
	restore()
	r.Fill(r.Source, 1, 1)
	r.WaitOffset(1, 1)
	expect.List(t, "deliveries of the paused partition", r.Offsets(0))

	r.Produce(cfg.ControlTopic, kafkatest.Record{Key: pause.Key.Encode()})
	r.WaitOffset(0, 1)
}
