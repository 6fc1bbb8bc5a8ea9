package integration

import (
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func waitState(t *testing.T, run *rig.Run, state container.State) {
	t.Helper()
	testbed.Eventually(t, "the state "+state.String(), func() bool { return run.Status().State == state })
}

// stopInTime allows far more than the test's timeouts, and far less than the
// client's own, which are what a stop must not wait for.
func stopInTime(t *testing.T, run *rig.Run) error {
	t.Helper()
	start := time.Now()
	run.Cancel()
	err := run.Wait()
	if took := time.Since(start); took > 10*time.Second {
		t.Errorf("the stop took %v", took)
	}
	return err
}

// Spring does this only with stopImmediate.
func TestAStopStartsNoNewCall(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	var run *rig.Run
	cfg := r.Config()
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error {
		run.Cancel()
		return nil
	})
	run = r.Prepare(cfg)
	expect.NoError(t, run.Go().Wait())
	expect.Equal(t, "trace", r.Trace(), "A0 C{A1}")
}

func TestAStopLetsTheRunningCallFinish(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		r.Fill(r.Source, 0, 2)
		g, cfg := testbed.NewGate(t), r.Config()
		cfg.AsyncCommits = true
		cfg.Handler = r.Handler(func(ctx context.Context, _ *listener.Record) error {
			g.Pass()
			return ctx.Err()
		})
		events := watchRebalances(&cfg)
		run := r.Start(cfg)
		r.WaitDelivered(1)
		run.Cancel()
		waitState(t, run, container.Stopping)
		expect.Error(t, run.Ready(), "stopping")
		stays(t, "OnRevoked waits for the call", brief, func() bool { return len(events.All()) == 1 })
		g.Open()
		expect.NoError(t, run.Wait())
		expect.Equal(t, "trace", r.Trace(), "A0 C{A1}")
		expect.List(t, "hooks", events.All(), "assigned A", "revoked A")
	})
}

func TestAStopWaitsForAcks(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	cfg := plain(r)
	cfg.AckMode, cfg.DrainTimeout = ackmode.Manual, never
	events := watchRebalances(&cfg)
	run := r.Start(cfg)
	rs := r.WaitDelivered(2)
	run.Cancel()
	events.Wait(t, "OnRevoked", 2)
	stays(t, "the stop waits", brief, func() bool { return run.Status().State == container.Stopping })
	expect.NoError(t, rs[1].AckThrough())
	expect.NoError(t, run.Wait())
	expect.Equal(t, "trace", r.Trace(), "A0 A1 C{A2}")
}

func TestOnRevokedCanFlushAndAck(t *testing.T) {
	eachManualMode(t, 3, func(t *testing.T, r *rig.Rig, cfg container.Config) {
		cfg.Handler, cfg.DrainTimeout = r.Handler(nil), never
		cfg.Hooks.OnRevoked = func(context.Context, []container.TopicPartition) error { return r.Delivered()[2].AckThrough() }
		run := r.Start(cfg)
		r.WaitDelivered(3)
		run.Stop()
		expect.Equal(t, "trace", r.Trace(), "A0 A1 A2 C{A3}")
	})
}

func TestAStopGivesUpOnACallAfterDrainTimeout(t *testing.T) {
	t.Parallel()
	for name, heeds := range map[string]bool{"that heeds its context": true, "that ignores it": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 3)
			g, cfg := testbed.NewGate(t), r.Config()
			cfg.DrainTimeout, cfg.ErrorHandler = brief, errorhandler.Policy{Attempts: 1, Recover: errorhandler.Skip()}
			cfg.Handler = r.Handler(func(ctx context.Context, rec *listener.Record) error {
				if rec.Offset == 1 && heeds {
					<-ctx.Done()
					return ctx.Err()
				}
				return holdAt(g, 1)(ctx, rec)
			})
			run := r.Start(cfg)
			r.WaitDelivered(2)
			expect.NoError(t, stopInTime(t, run))
			expect.Equal(t, "trace", r.Trace(), "A0 A1 C{A1}")
			r.WaitLog("DrainTimeout passed", "offset=1")
		})
	}
}

func TestRunReturnsAFailedLastCommit(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]kafkatest.Fault{
		"refused":    {On: kafkatest.OnCommit, Code: kafkatest.GroupAuthorizationFailed},
		"retriable":  {On: kafkatest.OnCommit, Code: kafkatest.CoordinatorLoadInProgress},
		"unanswered": {On: kafkatest.OnCommit, Hold: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 1)
			cfg := plain(r)
			cfg.AckMode, cfg.AckTime, cfg.DrainTimeout, cfg.CommitTimeout = ackmode.Time, never, brief, brief
			cfg.Properties["session.timeout.ms"] = "30000"
			run := r.Start(cfg)
			r.WaitDelivered(1)
			defer r.Inject(fault).Clear()
			expect.Error(t, stopInTime(t, run), "last commit failed")
		})
	}
}

func TestAStopWithTheBrokerGone(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		r.Fill(r.Source, 0, 1)
		cfg := plain(r)
		cfg.AckMode, cfg.AckTime, cfg.DrainTimeout, cfg.CommitTimeout = ackmode.Time, never, brief, brief
		if r.Protocol != kafkatest.Consumer {
			cfg.Properties["session.timeout.ms"] = "30000"
		}
		run := r.Start(cfg)
		r.WaitDelivered(1)
		defer r.Outage()()
		expect.Error(t, stopInTime(t, run), "last commit failed")
	})
}

// One member holds the rebalance up with a slow call. Each is stopped meanwhile.
func TestAStopDuringARebalance(t *testing.T) {
	eachProtocol(t, 2, func(t *testing.T, r *rig.Rig) {
		fillAll(r, 2, 1)
		g, cfg := testbed.NewGate(t), r.Config()
		cfg.MaxPollRecords, cfg.BatchWait = 2, never
		cfg.BatchHandler = r.BatchHandler(func(context.Context, []*listener.Record) error {
			g.Pass()
			return nil
		})
		slow := r.Start(cfg)
		r.WaitDelivered(2)
		cfg = plain(r)
		cfg.DrainTimeout, cfg.CommitTimeout = brief, brief
		joining := r.Start(cfg)
		r.WaitLog("partitions revoked")

		expect.NoError(t, stopInTime(t, joining))
		slow.Cancel()
		waitState(t, slow, container.Stopping)
		g.Open()
		expect.NoError(t, stopInTime(t, slow))
		expect.Equal(t, "deliveries", r.Count(), 2)
		expect.List(t, "commits", []int64{committed(r, 0), committed(r, 1)}, 1, 1)
	})
}

func TestAnOutageIsRiddenOut(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		r.Fill(r.Source, 0, 2)
		run := r.Start(plain(r))
		run.WaitStatus(r.Partition(0), "the commit", func(s container.PartitionStatus) bool { return s.Committed == 2 })
		expect.NoError(t, run.Ready())

		restore := r.Outage()
		r.Fill(r.Source, 0, 2)
		testbed.Eventually(t, "Ready to fail", func() bool { return run.Ready() != nil })
		expect.NoError(t, run.Live())
		restore()
		r.WaitOffset(0, 4)
		testbed.Eventually(t, "Ready to pass", func() bool { return run.Ready() == nil })
		run.Stop()
		// Ready takes seconds to fail, so the outage may outlast the session. Then
		// what was handled before the member learnt of that is rightly repeated.
		got := r.Offsets(0)
		if len(r.Log.Lines("partitions lost")) > 0 {
			got = slices.Compact(slices.Sorted(slices.Values(got)))
		}
		expect.List(t, "deliveries", got, 0, 1, 2, 3)
	})
}

func TestAMissingTopicIsAnErrorAtStart(t *testing.T) {
	r := newRig(t, 1)
	cfg := plain(r)
	cfg.Topics, cfg.StartTimeout = append(cfg.Topics, r.Source+"-missing"), 5*time.Second
	expect.Error(t, r.Start(cfg).Wait(), r.Source+`-missing" does not exist`, "create it")

	cfg = plain(r)
	cfg.ErrorHandler.Recover, cfg.StartTimeout = errorhandler.DeadLetter{}, 5*time.Second
	expect.Error(t, r.Start(cfg).Wait(), r.Source+"-dlt", "CreateTopics")
}

func TestAnUnknownPropertyIsAnErrorBeforeTheStart(t *testing.T) {
	r := newRig(t, 1)
	cfg := plain(r)
	cfg.Properties["sesion.timeout.ms"] = "6000"
	_, err := container.New(cfg)
	expect.Error(t, err, "sesion.timeout.ms", "session.timeout.ms")
}

func closedPort(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	expect.NoError(t, l.Close())
	return l.Addr().String()
}

// It is not parallel, so that no other test's broker takes the port.
func TestAnUnreachableBrokerIsAnErrorAtStart(t *testing.T) {
	r := rig.New(t, 1)
	cfg := plain(r)
	cfg.Brokers, cfg.StartTimeout = []string{closedPort(t)}, 5*brief
	expect.Error(t, r.Start(cfg).Wait(), cfg.Brokers[0], "unreachable")
}

func TestAStopDuringTheStartIsClean(t *testing.T) {
	r := newRig(t, 1)
	defer r.Outage()()
	run := r.Start(plain(r))
	waitState(t, run, container.Starting)
	expect.NoError(t, stopInTime(t, run))
	expect.Error(t, run.Run(t.Context()), "called before")
}

func TestHandlerTimeoutFailsTheCall(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	cfg := r.Config()
	cfg.HandlerTimeout, cfg.ErrorHandler.Attempts = 10*time.Millisecond, 1
	cfg.Handler = r.Handler(func(ctx context.Context, _ *listener.Record) error {
		<-ctx.Done()
		return ctx.Err()
	})
	expect.Is(t, r.Start(cfg).Wait(), context.DeadlineExceeded)
}
