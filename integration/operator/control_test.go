package operator

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestEachPauseAndResumeThatChangesSomethingIsLogged(t *testing.T) {
	r, cfg := newRig(t, 2, nil)
	run := r.Start(cfg)
	run.WaitAssigned(2)
	p := r.Partition(1)
	for range 2 {
		run.Pause()
		run.PausePartitions(p)
	}
	for range 2 {
		run.Resume()
		run.ResumePartitions(p)
	}
	group := "group=" + r.Group
	wantLines(t, r, 1, "msg=paused", group)
	wantLines(t, r, 1, "msg=resumed", group)
	wantLines(t, r, 1, `msg="paused partitions"`, group, p.String())
	wantLines(t, r, 1, `msg="resumed partitions"`, group, p.String())
}

func TestACleanStopIsLoggedOnceForAllMembers(t *testing.T) {
	r, cfg := newRig(t, 2, nil)
	cfg.Concurrency = 2
	run := r.Start(cfg)
	run.WaitAssigned(2)
	run.Stop()
	wantLines(t, r, 1, "msg=stopping", "group="+r.Group)
	wantLines(t, r, 1, "msg=stopped", "group="+r.Group)
}

func TestASeekSaysWhatItPassesOverOrReadsAgain(t *testing.T) {
	r, cfg := newRig(t, 1, nil)
	r.Fill(r.Source, 0, 3)
	run := r.Start(cfg)
	r.WaitOffset(0, 3)
	run.Pause()
	r.Fill(r.Source, 0, 7)

	expect.NoError(t, run.Seek(t.Context(), container.End(), r.Partition(0)))
	r.WaitLog("msg=seeking", "topic="+r.Source, "partition=0 offset=10 from=3 passed_over=7")
	expect.NoError(t, run.Seek(t.Context(), container.AtOffset(4), r.Partition(0)))
	r.WaitLog("msg=seeking", "topic="+r.Source, "partition=0 offset=4 from=10 read_again=6")
}

func TestASeekEndsTheContextOfACallThatWaitsOnIt(t *testing.T) {
	cancelled, mayReturn := testbed.NewGate(t), testbed.NewGate(t)
	r, cfg := newRig(t, 1, func(ctx context.Context, rec *listener.Record) error {
		if rec.Offset > 0 {
			return nil
		}
		<-ctx.Done()
		cancelled.Open()
		mayReturn.Pass()
		return ctx.Err()
	})
	cfg.DrainTimeout = time.Second
	r.Fill(r.Source, 0, 3)
	run := r.Start(cfg)
	r.WaitDelivered(1)

	expect.NoError(t, run.Seek(t.Context(), container.AtOffset(2), r.Partition(0)))
	testbed.Receive(t, "the end of the call's context", cancelled.Opened)
	expect.Text(t, run.Status().Partitions[0].Waiting, "the call for offset 0", "seek", "has not returned")
	mayReturn.Open()
	r.WaitOffset(0, 3)
	expect.List(t, "deliveries", r.Offsets(0), 0, 2)
}

func TestStatusNamesAnOutageThoughThePartitionIsFull(t *testing.T) {
	t.Parallel()
	down := errors.New("the database is down")
	for name, failure := range map[string]error{"Nack": listener.Nack(time.Hour, down), "Policy.Outage": down} {
		t.Run(name, func(t *testing.T) {
			const room = 5
			r, cfg := newRig(t, 1, func(context.Context, *listener.Record) error { return failure })
			cfg.MaxPollRecords, cfg.MaxInFlight = room, room
			cfg.ErrorHandler = errorhandler.Policy{Outage: func(err error) bool { return errors.Is(err, down) }, BackOff: constant(time.Hour)}
			r.Fill(r.Source, 0, 4*room)
			run := r.Start(cfg)
			r.WaitLog("met an outage")
			s := run.WaitStatus(r.Partition(0), "a full partition", func(s container.PartitionStatus) bool { return s.InFlight >= room })
			expect.Text(t, s.Waiting, "offset 0", "outage", down.Error())
			if advice := r.Log.Lines("MaxInFlight"); advice != nil || strings.Contains(s.Waiting, "MaxInFlight") {
				t.Errorf("more room would not help, but it is advised: %q, %q", s.Waiting, advice)
			}
		})
	}
}
