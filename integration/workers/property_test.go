package workers

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

var seed = flag.Uint64("seed", 1, "chooses the records, failures and settings of the property tests")

const waveSize = 30 * modelPartitions

// A trial is a model and the containers that it judges.
type trial struct {
	*rig.Rig
	*model
	mode     ackmode.Mode
	batch    bool
	settings *rand.Rand
	produced int64
	losses   atomic.Int32
}

func newTrial(t *testing.T, number int, ordering container.Ordering, mode ackmode.Mode, batch bool) *trial {
	t.Helper()
	tr := &trial{
		Rig: setUp(t, modelPartitions), mode: mode, batch: batch, settings: rand.New(rand.NewPCG(uint64(number), *seed)),
		model: &model{
			t: t, ordering: ordering, manual: mode == ackmode.Manual || mode == ackmode.ManualImmediate,
			random: rand.New(rand.NewPCG(*seed, uint64(number))), last: map[string]*script{}, busy: map[string]bool{},
		},
	}
	tr.Protocol = kafkatest.Protocol(tr.settings.IntN(3))
	t.Cleanup(func() {
		tr.acks.Wait()
		t.Logf("-seed %d, protocol %v", *seed, tr.Protocol)
	})
	return tr
}

// join starts a container with settings of its own.
func (tr *trial) join() *rig.Run {
	cfg, random := tr.Config(), tr.settings
	if tr.batch {
		cfg.BatchHandler, cfg.BatchWait = tr.model, time.Duration(random.IntN(2))*time.Millisecond
	} else {
		cfg.Handler = tr.model
	}
	cfg.Ordering, cfg.Workers = tr.ordering, 2+random.IntN(7)
	cfg.MaxPollRecords, cfg.MaxInFlight = 4+random.IntN(20), []int{30, 100, 10_000}[random.IntN(3)]
	cfg.AckMode, cfg.AsyncCommits, cfg.IdleAfter = tr.mode, random.IntN(2) == 0 && tr.mode != ackmode.Auto, 50*time.Millisecond
	if tr.mode == ackmode.Count || tr.mode == ackmode.CountTime {
		cfg.AckCount = 1 + random.IntN(20)
	}
	if tr.mode == ackmode.Time || tr.mode == ackmode.CountTime || tr.mode == ackmode.Auto {
		cfg.AckTime = 20 * time.Millisecond
	}
	cfg.ErrorHandler = errorhandler.Policy{
		Attempts: 3, Recover: tr.model, BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(time.Millisecond) },
	}
	cfg.Hooks.OnCommit = tr.onCommit
	cfg.Hooks.OnLost = func(context.Context, []container.TopicPartition) { tr.losses.Add(1) }
	return tr.Start(cfg)
}

// amid has event happen while a new wave is being handled. The stubborn records
// see to it that every partition has unfinished work for as long as it lasts.
func (tr *trial) amid(event func()) {
	tr.Produce(tr.Source, tr.wave(waveSize)...)
	testbed.Eventually(tr.t, "the wave to begin", func() bool { return int64(tr.finishes()) > tr.produced })
	tr.produced += waveSize
	event()
	tr.relent()
}

func (tr *trial) complete() {
	for p := range int32(modelPartitions) {
		tr.WaitOffset(p, tr.produced/modelPartitions)
	}
}

func TestOrderHoldsAndEachRecordFinishesOnceAcrossRebalances(t *testing.T) {
	t.Parallel()
	cells := 0
	for _, ordering := range orderings {
		for _, mode := range []ackmode.Mode{
			ackmode.Record, ackmode.Batch, ackmode.Time, ackmode.Count, ackmode.CountTime, ackmode.Manual, ackmode.ManualImmediate, ackmode.Auto,
		} {
			for _, kind := range []string{"record", "batch"} {
				if mode == ackmode.Record && kind == "batch" {
					continue
				}
				cells++
				number := cells
				t.Run(fmt.Sprintf("%v/%v/%s", ordering, mode, kind), func(t *testing.T) {
					tr := newTrial(t, number, ordering, mode, kind == "batch")
					first := tr.join()
					var second *rig.Run
					tr.amid(func() {
						second = tr.join()
						testbed.Eventually(t, "a partition to move", func() bool { return len(second.Status().Partitions) > 0 })
					})
					tr.amid(first.Stop)
					tr.complete()
					second.Stop()
					expect.Equal(t, "finishes", int64(tr.finishes()), tr.produced)
				})
			}
		}
	}
}

func TestNothingIsLostOrOvertakenWhenPartitionsAreLost(t *testing.T) {
	t.Parallel()
	for i, ordering := range orderings {
		for j, mode := range []ackmode.Mode{ackmode.Batch, ackmode.ManualImmediate} {
			t.Run(fmt.Sprintf("%v/%v", ordering, mode), func(t *testing.T) {
				tr := newTrial(t, 100+2*i+j, ordering, mode, (i+j)%2 == 0)
				tr.unclean, tr.Protocol = true, kafkatest.Consumer // whose broker takes a member back at once
				run := tr.join()
				for losses := range 2 {
					tr.amid(func() {
						tr.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Times: 1, Code: kafkatest.FencedMemberEpoch}).Wait(1)
						testbed.Eventually(t, "the loss", func() bool { return int(tr.losses.Load()) > losses })
					})
				}
				tr.complete()
				run.Stop()
			})
		}
	}
}
