package workers

import (
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/kafkatest"
)

func waitingFor(r *rig.Rig, wait time.Duration) container.Config {
	cfg := r.Config()
	cfg.BatchHandler, cfg.BatchWait, cfg.MaxPollRecords = r.BatchHandler(nil), wait, 4
	return cfg
}

func TestABatchWaitsUntilItIsFull(t *testing.T) {
	t.Parallel()
	for _, ordering := range orderings {
		t.Run(ordering.String(), func(t *testing.T) {
			r := setUp(t, 1)
			cfg := waitingFor(r, time.Hour)
			cfg.Ordering, cfg.Workers, cfg.DrainTimeout = ordering, 3, time.Hour
			run := r.Start(cfg)
			r.Produce(r.Source, keyed(0, "aba")...)
			run.WaitStatus(r.Partition(0), "three records to wait", inFlight(3))
			r.Produce(r.Source, keyed(0, "cd")...)
			r.WaitOffset(0, 4)
			run.WaitStatus(r.Partition(0), "the fifth to wait", inFlight(1))
			run.Stop() // which does not wait for it
			expect.Equal(t, "trace", r.Trace(), "[A0 A1 A2 A3] C{A4}")
		})
	}
}

func TestABatchThatDoesNotFillIsDeliveredAfterBatchWait(t *testing.T) {
	r := setUp(t, 1)
	const wait = 200 * time.Millisecond
	r.Start(waitingFor(r, wait)).WaitAssigned(1)
	produced := time.Now()
	r.Fill(r.Source, 0, 2)
	r.WaitOffset(0, 2)
	if waited := r.Deliveries()[0].Time.Sub(produced); waited < wait {
		t.Errorf("delivered after %v, want at least %v", waited, wait)
	}
}

func TestABatchThatHasNoRoomToFillDoesNotWait(t *testing.T) {
	r := setUp(t, 1)
	cfg := waitingFor(r, time.Hour)
	cfg.MaxInFlightBytes = 2000
	r.Start(cfg)
	large := kafkatest.Record{Value: make([]byte, 1000)}
	r.Produce(r.Source, large, large, large, large)
	r.WaitOffset(0, 4)
	expect.Equal(t, "batches", len(r.Deliveries()), 2)
}
