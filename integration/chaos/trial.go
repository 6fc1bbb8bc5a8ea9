package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/harken/harken/integration/chaos/internal/journal"
	"github.com/harken/harken/integration/chaos/internal/servers"
	"github.com/harken/harken/internal/await"
)

const (
	watchEvery = 4 * time.Millisecond
	feedEvery  = 50 * time.Millisecond
)

// A fault, such as a kill, hits the consumer in a slot just as it has begun a record.
type fault func(t *trial, ctx context.Context, slot int) error

// A trial feeds records to a group of consumer processes, spreads its faults
// over those records, and replaces each process that ends.
type trial struct {
	*group
	rng       *rand.Rand
	processes int // 0 means two
	records   int
	faults    []fault

	kills, freezes, stops int
	failures              int          // of Run; only a stop's last commit may fail
	losses                int          // of a partition
	commits               atomic.Int64 // that succeeded

	slots    []*process
	spawned  int
	closing  bool
	allowed  int // records that may be produced by now
	fedAt    time.Time
	movedAt  time.Time
	reached  [partitions]int // one past the highest offset handled
	owners   map[int32]int   // the process that was last assigned each partition
	busy     int             // the slot that began a record since the last look, or -1
	badExits error
}

// shuffledFaults returns n kills and the other faults, in random order.
func shuffledFaults(rng *rand.Rand, n int, others ...fault) []fault {
	faults := append(slices.Repeat([]fault{(*trial).kill}, n), others...)
	rng.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// run returns once every record is committed and the consumers have stopped.
// Consumers that ended unexpectedly without preventing that are left in badExits.
func (t *trial) run(ctx context.Context) error {
	t.begin()
	defer t.killAll()
	for i, inject := range t.faults {
		from := t.allowed
		t.allowed = t.records * (i + 1) / (len(t.faults) + 1)
		at := from + t.rng.IntN((t.allowed-from)*3/4)
		if err := t.await(ctx, "a busy consumer", func() bool { return t.busy >= 0 && t.progress() >= at }); err != nil {
			return err
		}
		if err := inject(t, ctx, t.busy); err != nil {
			return err
		}
	}
	t.allowed = t.records
	return t.finish(ctx)
}

// runUntil is run for faults that the caller causes. Until faulting ends,
// it keeps t.records waiting for the consumers.
func (t *trial) runUntil(ctx, faulting context.Context) error {
	t.begin()
	defer t.killAll()
	err := t.await(ctx, "more records to be handled", func() bool {
		t.allowed = t.progress() + t.records
		return faulting.Err() != nil
	})
	if err != nil {
		return err
	}
	return t.finish(ctx)
}

func (t *trial) begin() {
	t.slots, t.owners, t.movedAt = make([]*process, cmp.Or(t.processes, 2)), map[int32]int{}, time.Now()
}

func (t *trial) killAll() {
	for _, p := range t.slots {
		if p != nil {
			p.kill()
		}
	}
}

func (t *trial) finish(ctx context.Context) error {
	var askedAt time.Time
	var askErr error
	err := t.await(ctx, "the last commit", func() (done bool) {
		if t.produced == t.allowed && time.Since(askedAt) > 250*time.Millisecond {
			done, askErr = t.caughtUp(ctx)
			askedAt = time.Now()
		}
		return done || askErr != nil
	})
	if err = errors.Join(err, askErr); err != nil {
		return err
	}
	t.closing = true
	for _, p := range t.slots {
		p.stop()
	}
	return t.await(ctx, "the consumers to stop", func() bool { return cmp.Or(t.slots...) == nil })
}

func (t *trial) progress() (n int) {
	for _, r := range t.reached {
		n += r
	}
	return n
}

// await keeps the trial going until done reports true.
func (t *trial) await(ctx context.Context, what string, done func() bool) error {
	for await.Sleep(ctx, watchEvery) {
		if err := errors.Join(t.replace(), t.feed(ctx), t.watch()); err != nil {
			return err
		}
		if done() {
			return nil
		}
		if time.Since(t.movedAt) > servers.Patience {
			for _, p := range t.slots {
				if p != nil {
					p.signal(syscall.SIGQUIT) // puts its goroutines in the log
				}
			}
			await.Sleep(ctx, time.Second)
			return fmt.Errorf("stalled for %v at record %d of %d, waiting for %s", servers.Patience, t.progress(), t.produced, what)
		}
	}
	return ctx.Err()
}

func (t *trial) feed(ctx context.Context) error {
	if time.Since(t.fedAt) < feedEvery {
		return nil
	}
	t.fedAt = time.Now()
	return t.produce(ctx, min(t.allowed-t.produced, 1+t.records/(len(t.faults)+1)/8))
}

func (t *trial) watch() error {
	events, err := t.journal.Next()
	t.busy = -1
	for _, e := range events {
		switch e.Kind {
		case journal.Assigned:
			t.owners[e.Partition] = e.Process
		case journal.Lost:
			t.losses++
		case journal.CommitOK:
			t.commits.Add(1)
		case journal.Began:
			t.busy = slices.IndexFunc(t.slots, func(p *process) bool { return p != nil && p.id == e.Process })
		case journal.Handled:
			if next := int(e.Offset) + 1; next > t.reached[e.Partition] {
				t.reached[e.Partition], t.movedAt = next, time.Now()
			}
		}
	}
	return err
}

// replace journals the end of each process that has ended, and fills its slot.
func (t *trial) replace() (err error) {
	for slot, p := range t.slots {
		if p != nil && p.ended() {
			t.journal.Append(journal.Event{Process: p.id, Kind: t.classifyExit(p)})
			t.slots[slot] = nil
		}
		if t.slots[slot] == nil && !t.closing {
			t.spawned++
			r := role{Spec: t.spec, Process: t.spawned, Slot: slot}
			if t.slots[slot], err = spawn(r, nil, strings.TrimSuffix(t.spec.Journal, "journal")+"log"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) classifyExit(p *process) journal.Kind {
	state := p.cmd.ProcessState
	switch status, _ := state.Sys().(syscall.WaitStatus); {
	case status.Signal() == syscall.SIGKILL:
		t.kills++
		return journal.Killed
	case p.asked && (state.Success() || status.Signal() == syscall.SIGTERM): // the latter if it had barely started
		return journal.Stopped
	case p.asked && state.ExitCode() == lastCommitFailed:
	default:
		t.badExits = errors.Join(t.badExits, fmt.Errorf("process %d ended unexpectedly, with %v", p.id, state))
	}
	t.failures++
	return journal.Failed
}

func (t *trial) kill(_ context.Context, slot int) error {
	t.slots[slot].kill()
	return nil
}

func (t *trial) stop(ctx context.Context, slot int) error {
	p := t.slots[slot]
	p.stop()
	t.stops++
	return t.await(ctx, "a consumer to stop", func() bool { return t.slots[slot] != p })
}

// freeze suspends a process past its session, until the other has all the
// partitions, and then lets it carry on with what it was doing.
func (t *trial) freeze(ctx context.Context, slot int) error {
	p := t.slots[slot]
	p.signal(syscall.SIGSTOP)
	defer p.signal(syscall.SIGCONT)
	t.freezes++
	return t.await(ctx, "a frozen consumer to lose its partitions", func() bool {
		return !slices.Contains(slices.Collect(maps.Values(t.owners)), p.id)
	})
}
