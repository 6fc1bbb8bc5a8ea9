package transactions

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// Each mode, ordering and kind of handler meets failed attempts and an aborted
// transaction.
func TestEachOutputShowsOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		mode         ackmode.Mode
		ordering     container.Ordering
		workers      int
		batch, async bool
	}{
		{ackmode.Batch, container.ByPartition, 1, false, false},
		{ackmode.Batch, container.ByPartition, 4, true, true},
		{ackmode.Batch, container.ByKey, 4, true, false},
		{ackmode.Batch, container.Unordered, 4, false, true},
		{ackmode.Record, container.ByPartition, 1, false, true},
		{ackmode.Record, container.ByKey, 4, false, false},
		{ackmode.Count, container.ByPartition, 4, false, false},
		{ackmode.Count, container.Unordered, 4, true, true},
		{ackmode.Time, container.ByKey, 4, false, true},
		{ackmode.Time, container.ByPartition, 1, true, false},
		{ackmode.CountTime, container.ByKey, 4, true, true},
		{ackmode.CountTime, container.Unordered, 4, false, false},
		{ackmode.Auto, container.ByKey, 1, false, false},
		{ackmode.Auto, container.Unordered, 4, true, false},
	} {
		t.Run(fmt.Sprintf("%v,%v,workers=%d,batch=%t,async=%t", c.mode, c.ordering, c.workers, c.batch, c.async), func(t *testing.T) {
			p := newPipe(t, 2)
			p.cfg.AckMode, p.cfg.AsyncCommits = c.mode, c.async
			p.cfg.Ordering, p.cfg.Workers, p.cfg.MaxPollRecords = c.ordering, c.workers, 8
			if c.mode == ackmode.Count || c.mode == ackmode.CountTime {
				p.cfg.AckCount, p.cfg.IdleAfter = 7, 50*time.Millisecond
			}
			if c.mode == ackmode.Time || c.mode == ackmode.CountTime || c.mode == ackmode.Auto {
				p.cfg.AckTime = 5 * time.Millisecond
			}
			p.handleEach(c.batch, func(ctx context.Context, r *listener.Record) error {
				if err := p.send(ctx, r); r.Offset%7 != 3 || r.Attempt > 1 {
					return err
				}
				return errDeclined
			})
			inputs := p.fill(30)
			abort := p.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.IllegalGeneration, Times: 1})
			p.finish(p.Start(p.cfg), 30)
			abort.Wait(1)
			p.wantOnce(inputs, c.ordering)
			for _, commit := range p.Commits(p.Group) {
				for _, o := range commit.Offsets {
					if commit.TransactionalID == "" || testbed.Marks(o) != "" {
						t.Errorf("want a commit in a transaction and without marks: %+v", commit)
					}
				}
			}
			for _, d := range p.Deliveries() {
				for _, r := range d.Records {
					if r.Partition != d.Records[0].Partition {
						t.Errorf("%s and %s shared a batch", name(d.Records[0]), name(r))
					}
				}
			}
		})
	}
}

func TestTheAckModePacesTransactions(t *testing.T) {
	t.Parallel()
	for mode, want := range map[ackmode.Mode]string{
		ackmode.Record: "A0 C{A1} A1 C{A2} A2 C{A3} A3 C{A4}",
		ackmode.Count:  "A0 A1 A2 C{A3} A3 C{A4}",
		ackmode.Time:   "A0 A1 A2 A3 C{A4}",
	} {
		t.Run(mode.String(), func(t *testing.T) {
			p := newPipe(t, 1)
			p.cfg.AckMode, p.cfg.IdleAfter = mode, time.Hour
			if mode == ackmode.Count {
				p.cfg.AckCount = 3
			}
			if mode == ackmode.Time {
				p.holdCommits()
			}
			p.fill(4)
			run := p.Start(p.cfg)
			p.WaitDelivered(4)
			run.Stop()
			p.want(p.out, "A0 A1 A2 A3")
			// The client repeats a request that the coordinator is not ready for.
			if got := refused.ReplaceAllString(p.Trace(), ""); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

var refused = regexp.MustCompile(`C\{[^}]*\}! `)

func TestAsyncCommitsDeliverWhileATransactionIsOpen(t *testing.T) {
	p := newPipe(t, 1)
	p.cfg.AckMode, p.cfg.AsyncCommits = ackmode.Record, true
	end := p.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Hold: true})
	defer end.Clear()
	inputs := p.fill(1)
	run := p.Start(p.cfg)
	end.Wait(1)
	inputs = append(inputs, p.fill(9)...)
	p.waitFinished(run, 10)
	p.want(p.out, "")
	end.Clear()
	p.finish(run, 10)
	p.wantOnce(inputs, container.ByPartition)
	if got := refused.ReplaceAllString(p.CommitTrace(), ""); got != "C{A1} C{A10}" {
		t.Errorf("the commits were %s, want the last nine merged", got)
	}
}

// Marks would let the next owner pass over records whose sends were never written.
func TestRecordsFinishedOutOfOrderWaitForTheOffset(t *testing.T) {
	p := newPipe(t, 1)
	p.cfg.Workers, p.cfg.Ordering = 4, container.ByKey
	p.handle(func(ctx context.Context, r *listener.Record) error {
		if r.Offset == 1 {
			return listener.Nack(time.Hour, errDeclined)
		}
		return p.send(ctx, r)
	})
	inputs := p.fill(5)
	run := p.Start(p.cfg)
	p.WaitDelivered(5)
	run.Stop()
	p.want(p.out, "A0")
	if got := p.WaitOffset(0, 1); got.Offset != 1 || testbed.Marks(got) != "" {
		t.Errorf("committed %+v, want offset 1 without metadata", got)
	}
	p.handle(p.send)
	p.finish(p.Start(p.cfg), 5)
	p.wantOnce(inputs, container.ByKey)
}

func TestCommitMetadataIsStoredInTheTransaction(t *testing.T) {
	p := newPipe(t, 1)
	p.cfg.CommitMetadata = func(_ container.TopicPartition, offset int64) string { return fmt.Sprint("at ", offset) }
	p.fill(2)
	p.finish(p.Start(p.cfg), 2)
	expect.Text(t, p.WaitOffset(0, 2).Metadata, "at 2")
}

func TestAbortedInputIsNotDeliveredAndLagReachesZero(t *testing.T) {
	p := newPipe(t, 1)
	p.fill(1)
	tx := p.Begin()
	tx.Produce(p.Source, kafkatest.Values(0, "aborted")...)
	tx.Abort()
	p.finish(p.Start(p.cfg), 3)
	p.want(p.out, "A0")
}

func TestHeldSendsAreBounded(t *testing.T) {
	t.Parallel()
	// Either limit is reached by what five records send.
	const records, sends, size, poll, fit = 60, 4, 500, 2, 5
	for limit, set := range map[string]func(*container.Config){
		"MaxInFlight":      func(c *container.Config) { c.MaxInFlight = fit * sends },
		"MaxInFlightBytes": func(c *container.Config) { c.MaxInFlightBytes = fit * sends * size },
		"AsyncCommits":     func(c *container.Config) { c.MaxInFlight, c.AsyncCommits = fit*sends, true },
	} {
		t.Run(limit, func(t *testing.T) {
			p := newPipe(t, 1)
			p.holdCommits()
			p.cfg.MaxPollRecords = poll
			set(&p.cfg)
			p.handle(func(ctx context.Context, _ *listener.Record) error {
				return listener.Send(ctx, slices.Repeat([]listener.Message{{Topic: p.out, Value: make([]byte, size)}}, sends)...)
			})
			p.fill(records)
			end := p.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Hold: true})
			defer end.Clear()
			run := p.Start(p.cfg)
			end.Wait(1) // long before AckTime
			later := time.Now().Add(300 * time.Millisecond)
			testbed.Eventually(t, "the member to have polled on", func() bool { return run.Status().LastPoll.After(later) })
			if n := len(p.Delivered()); n > fit+poll {
				t.Errorf("the sends of %d records are held, want at most %d", n, fit+poll)
			}
			end.Clear()
			p.WaitDelivered(records)
			run.Stop()
			if n := len(p.WaitRecords(p.out, records*sends)); n != records*sends {
				t.Errorf("%d outputs, want %d", n, records*sends)
			}
		})
	}
}
