package member

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"slices"
	"time"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

const (
	// longestPoll bounds one poll, so that an idle member still shows its last turn.
	longestPoll = time.Second
	// failedPollRest is the time between polls of a client that has ended.
	failedPollRest = 50 * time.Millisecond
	// assignWait is how long a rebalance waits for starting positions and
	// OnAssigned. After that the partitions start paused, and are sought later.
	assignWait      = time.Second
	lastCommitGrace = 50 * time.Millisecond
	// A seek may fail a few times while a fetcher starts. It is made again after
	// seekRetry, and every seeksPerLine failures in a row make one log line.
	seekRetry    = 5 * time.Millisecond
	seeksPerLine = 200
)

var orderSeed = maphash.MakeSeed()

// A poller is the goroutine that polls the client, from Run's start until the
// stop is complete, and then closes it. It is also the client's Rebalancer.
type poller struct {
	*shared
	watcher     *watcher
	batch       driver.Batch
	arrivals    []engine.Arrival
	records     call.Records // for OrderKey
	failedSeeks int
	rereading   bool // a new client is to try the records that this one could not read

	// Guarded by the monitor.
	newTopics  []string                  // a subscription that is yet to be made
	unwanted   []listener.TopicPartition // assigned during the stop, and yet to be paused
	membership membership
	lastTurn   clock.Time
}

type membership uint8

const (
	unsubscribed membership = iota
	joining
	joined
)

func newPoller(s *shared, w *watcher) *poller {
	p := &poller{shared: s, watcher: w}
	// Each partition is offered room in the one pool, so a poll needs a bound of its own.
	p.batch = driver.Batch{MaxBytes: 1 + s.cfg.Engine.MaxInFlightBytes/8, RoomOf: p.roomOf}
	return p
}

func (p *poller) subscribe(topics []string) {
	p.mon.do(func(*engine.Engine, clock.Time) {
		p.watcher.topics, p.membership = topics, max(p.membership, joining)
		if p.cfg.Reads == nil {
			p.newTopics = topics
		} else {
			p.watcher.checkNow() // which tells the assigner
		}
	})
}

func (p *poller) run() {
	defer p.close()
	for {
		var plan fetch.Plan
		var topics []string
		var stopped bool
		p.mon.do(func(e *engine.Engine, now clock.Time) {
			stopped, plan, topics = e.Stopped(), e.Plan(now), p.newTopics
			plan.Pause = append(plan.Pause, p.unwanted...)
			p.newTopics, p.unwanted, p.lastTurn = nil, nil, now
		})
		if stopped {
			return
		}
		p.batch.MaxRecords = plan.MaxRecords
		if err := p.apply(plan, topics); err != nil {
			p.fail(err)
		}
		switch {
		case plan.WaitUntil != 0 && p.failedSeeks == 0:
			p.mon.await(func(e *engine.Engine) bool { return p.hasOrders(e) || e.CanPoll() }, plan.WaitUntil)
		case plan.WaitUntil != 0:
			time.Sleep(seekRetry)
		case p.failedSeeks > 0: // the failed seek counts as a new order at once
			p.poll(seekRetry, (*engine.Engine).Stopped)
		default:
			p.poll(longestPoll, p.hasOrders)
		}
	}
}

// hasOrders reports whether the poller has something to do besides polling.
func (p *poller) hasOrders(e *engine.Engine) bool {
	return e.PlanChanged() || e.Stopped() || p.newTopics != nil || p.watcher.assigner.changed
}

// awaitLastCommit gives a commit that was taken just as its partitions' handover ran
// out of time the moment that it needs to reach the client.
func (p *poller) awaitLastCommit() {
	p.mon.await(func(e *engine.Engine) bool { return !e.CommittingGone() }, p.mon.now()+lastCommitGrace)
}

func (p *poller) close() {
	p.awaitLastCommit()
	err := p.Consumer.Close(context.Background()) // Run waits for it only so long
	if err != nil && p.ending().Joined() == nil { // else there is an error that matters more
		p.log.Warn("leaving the group failed", "error", err)
	}
}

func (p *poller) apply(plan fetch.Plan, topics []string) error {
	c := p.Consumer
	var errs []error
	if topics != nil {
		errs = append(errs, c.Subscribe(topics, p))
	}
	if len(plan.Pause) > 0 {
		errs = append(errs, c.Pause(plan.Pause))
	}
	before := p.failedSeeks
	for _, to := range plan.Seek {
		errs = append(errs, p.seek(to))
	}
	if p.failedSeeks == before {
		p.failedSeeks = 0
	}
	if len(plan.Resume) > 0 {
		errs = append(errs, c.Resume(plan.Resume))
	}
	return errors.Join(append(errs, p.watcher.assigner.apply(p))...)
}

// seek returns only an error that trying again cannot cure.
func (p *poller) seek(to driver.Offset) error {
	err := p.Consumer.Seek(to)
	if err == nil {
		return nil
	}
	p.mon.do(func(e *engine.Engine, _ clock.Time) { e.SeekFailed(to.TopicPartition) })
	if p.failedSeeks++; driver.ClassOf(err).EndsClient() {
		return fmt.Errorf("seeking %v: %w", to, err)
	}
	if p.failedSeeks%seeksPerLine == 0 {
		p.log.Limited(slog.LevelWarn, "cannot seek; trying again", err, logging.At(to.TopicPartition, to.Offset)...)
	}
	return nil
}

func (p *poller) fail(err error) {
	unreadable := driver.ClassOf(err) == driver.Unreadable
	p.mon.do(func(e *engine.Engine, now clock.Time) {
		// A client that has ended gives the same error at every poll.
		if p.rereading = p.rereading || unreadable && p.firstDamage(); unreadable && p.rereading {
			e.Replace(err, now)
		} else {
			e.ClientEnded(err, now)
		}
	})
}

// poll gives the engine one batch. It gives up waiting for it after timeout, or
// once interrupt is true.
func (p *poller) poll(timeout time.Duration, interrupt func(*engine.Engine) bool) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var unwatch func()
	var began clock.Time
	p.mon.do(func(_ *engine.Engine, now clock.Time) { unwatch, began = p.mon.when(interrupt, cancel), now })
	err := p.Consumer.Poll(ctx, &p.batch)
	p.arrivals = slices.Grow(p.arrivals, len(p.batch.Messages))[:len(p.batch.Messages)]
	for i := range p.arrivals {
		p.inspect(&p.batch.Messages[i], &p.arrivals[i])
	}
	p.mon.do(func(e *engine.Engine, now clock.Time) {
		unwatch()
		if !p.batch.Full() {
			e.Waited(min(now-began, timeout)) // any more was a rebalance
		}
		if e.Polled(p.arrivals, now); len(p.arrivals) > 0 {
			p.watcher.unreachable = nil
		}
	})
	clear(p.arrivals)
	p.arrivals = p.arrivals[:0]
	p.batch.Reset()
	switch {
	case err == nil:
	case driver.ClassOf(err).EndsClient():
		p.fail(err)
		// Every later poll fails at once, and the drain may take a while.
		p.mon.await((*engine.Engine).Stopped, p.mon.now()+failedPollRest)
	default:
		p.report(err)
	}
}

// report deals with an error of a poll after which the client goes on trying.
func (p *poller) report(err error) {
	attrs := []slog.Attr{logging.Group(p.cfg.Group), slog.Any("error", err)}
	if about, ok := errors.AsType[*driver.Error](err); ok && about.Topic != "" {
		attrs = append(attrs, slog.String("topic", about.Topic))
		if about.Class == driver.Rejected {
			p.mon.do(func(e *engine.Engine, _ clock.Time) { e.TopicFailed(about.Topic, err) })
		}
	}
	p.log.Remember(err)
	p.cfg.ClientLog.LogAttrs(p.life, slog.LevelWarn, "the Kafka client reported an error, and goes on trying", attrs...)
	p.watcher.checkNow()
}

// roomOf also brings the engine's view of the partition's bounds up to date,
// once in each poll.
func (p *poller) roomOf(name listener.TopicPartition) (room driver.Room) {
	first, end := p.Consumer.Bounds(name)
	p.mon.read(func(e *engine.Engine, _ clock.Time) {
		e.Bounds(name, first, end)
		room = e.Room(name)
	})
	return room
}

// inspect fills in a, which is zero, with what the engine needs from a record's key and headers.
func (p *poller) inspect(m *driver.Message, a *engine.Arrival) {
	cfg := &p.cfg
	if a.Message = m; m.End {
		return
	}
	if len(m.Headers) > 0 || cfg.Level != nil {
		in := retrytopic.Inspect(m.Topic, m.Headers, cfg.Plan.Group, cfg.Level)
		a.PassOver, a.Deliveries = in.PassOver, in.Deliveries
		if !in.Due.IsZero() {
			a.Due = min(time.Until(in.Due), clock.Never/2) + p.mon.now()
		}
	}
	if cfg.Delay > 0 { // the engine cuts a longer wait to Delay
		a.Due = min(time.Until(m.Timestamp.Add(cfg.Delay)), clock.Never/2) + p.mon.now()
	}
	if cfg.Engine.Ordering != schedule.ByKey || a.PassOver {
		return
	}
	key := m.Key
	if cfg.OrderKey != nil {
		r := p.records.New(m, a.Deliveries+1, undelivered(cfg.Plan.Chain(m.Topic, cfg.Level)))
		key = nil
		a.Poison = call.Safely(func() error { key = cfg.OrderKey(r); return nil })
	}
	// Keys whose hashes collide share a queue, which costs a little parallelism and no order.
	a.OrderHash = maphash.Bytes(orderSeed, key)
}

// Assigned implements driver.Rebalancer.
func (p *poller) Assigned(ps []listener.TopicPartition) (starts []driver.Offset) {
	p.logRebalance(telemetry.Assigned, slog.LevelInfo, "partitions assigned", ps)
	p.mon.do(func(e *engine.Engine, now clock.Time) {
		p.membership = joined
		e.Assign(ps, now)
	})
	deadline := p.mon.now() + assignWait
	p.watcher.joined(ps)
	p.mon.await(func(e *engine.Engine) bool { return !e.Preparing(ps) }, deadline)
	p.mon.do(func(e *engine.Engine, _ clock.Time) {
		if starts = e.Starts(ps); e.Stopping() {
			p.unwanted = append(p.unwanted, ps...)
		}
	})
	return starts
}

// Revoked implements driver.Rebalancer.
func (p *poller) Revoked(ps []listener.TopicPartition) {
	p.logRebalance(telemetry.Revoked, slog.LevelInfo, "partitions revoked", ps)
	p.mon.do(func(e *engine.Engine, now clock.Time) { e.Revoke(ps, now) })
	p.mon.await(func(e *engine.Engine) bool { return !e.Has(ps) }, clock.Never)
	p.awaitLastCommit()
}

// Lost implements driver.Rebalancer.
func (p *poller) Lost(ps []listener.TopicPartition) {
	p.logRebalance(telemetry.Lost, slog.LevelWarn, "partitions lost; what was not committed will be repeated", ps)
	p.mon.do(func(e *engine.Engine, now clock.Time) {
		p.membership = joining
		e.Lose(ps, now)
	})
	// A commit sent after rejoining would pass under the new generation.
	p.mon.await(func(e *engine.Engine) bool { return !e.Committing() }, p.mon.now()+p.cfg.Engine.CommitTimeout)
}

func (p *poller) logRebalance(kind telemetry.Rebalance, level slog.Level, text string, ps []listener.TopicPartition) {
	p.cfg.Telemetry.Rebalanced(kind)
	if len(ps) > 0 {
		p.log.Log(p.life, level, text, "partitions", fmt.Sprint(ps))
	}
}
