package member

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// assignWait is how long a rebalance waits for starting positions and
// OnAssigned. After that the partitions start paused, and are sought later.
const assignWait = time.Second

// seeksPerLine failed seeks in a row, about a second's worth, make one log line.
// A few are to be expected while a fetcher starts.
const seeksPerLine = 200

var laneSeed = maphash.MakeSeed()

// A poller is the goroutine that polls the client, from Run's start until the
// stop is complete, and then closes it. Rebalances come inside its Poll.
type poller struct {
	m       *Member
	arrived []engine.Arrival // since the engine was last fed
	batch   driver.Batch
	strays  []listener.TopicPartition // assigned during the stop
	records slab                      // for OrderKey

	failedSeeks int
}

func (p *poller) run() {
	m := p.m
	defer p.close()
	replan := func() bool { return m.eng.Replan() || m.eng.Stopped() }
	for {
		m.lock()
		stopped, plan, topics := m.eng.Stopped(), m.eng.Plan(m.now), m.topics
		m.topics, m.health.polled = nil, m.now
		m.unlock()
		if stopped {
			break
		}
		if err := p.apply(plan, topics); err != nil {
			p.fail(err)
		}
		if plan.Hold != 0 {
			m.await(replan, plan.Hold)
		} else {
			p.poll(plan.Timeout)
		}
	}
}

func (p *poller) close() {
	if err := p.m.cfg.Consumer.Close(context.Background()); err != nil && p.m.Err() == nil {
		p.m.log.Warn("leaving the group failed", "error", err)
	}
}

func (p *poller) apply(plan engine.Plan, topics []string) error {
	c := p.m.cfg.Consumer
	var errs []error
	if topics != nil {
		errs = append(errs, c.Subscribe(topics, p))
	}
	if pause := append(plan.Pause, p.strays...); len(pause) > 0 { //nolint:gocritic // the plan is ours to extend
		p.strays = nil
		errs = append(errs, c.Pause(pause))
	}
	for _, to := range plan.Seek {
		errs = append(errs, p.seek(to))
	}
	if len(plan.Seek) == 0 {
		p.failedSeeks = 0
	}
	if len(plan.Resume) > 0 {
		errs = append(errs, c.Resume(plan.Resume))
	}
	return errors.Join(errs...)
}

// seek returns only an error that trying again cannot cure.
func (p *poller) seek(to driver.Offset) error {
	m := p.m
	err := m.cfg.Consumer.Seek(to)
	if err == nil {
		return nil
	}
	m.do(func(engine.Time) { m.eng.SeekFailed(to.TopicPartition) })
	if driver.ClassOf(err).EndsClient() {
		return fmt.Errorf("seeking %v: %w", to, err)
	}
	if p.failedSeeks++; p.failedSeeks%seeksPerLine == 0 {
		m.log.limited(clientError, slog.LevelWarn, "cannot seek; trying again", err, place(to.TopicPartition, to.Offset)...)
	}
	return nil
}

// fail ends the member. It drains and commits first, unless the client is dead.
func (p *poller) fail(err error) {
	if class := driver.ClassOf(err); class == driver.ClientFailed || class == driver.Fenced {
		p.m.do(func(now engine.Time) { p.m.eng.Abort(err, now) })
		return
	}
	p.m.Fail(err)
}

func (p *poller) poll(timeout time.Duration) {
	m := p.m
	ctx, cancel := context.WithTimeout(context.Background(), timeout-time.Millisecond)
	defer cancel()
	p.batch.MaxRecords, p.batch.RoomOf = m.cfg.Engine.MaxPoll, p.roomOf
	err := m.cfg.Consumer.Poll(ctx, &p.batch)
	for _, msg := range p.batch.Messages {
		p.arrived = append(p.arrived, engine.Arrival{Message: msg})
		if !msg.End {
			p.inspect(&p.arrived[len(p.arrived)-1])
		}
	}
	p.batch.Reset()
	p.feed()
	if err != nil {
		p.pollFailed(err)
	}
}

func (p *poller) pollFailed(err error) {
	if driver.ClassOf(err).EndsClient() {
		p.fail(err)
		return
	}
	p.m.log.limited(clientError, slog.LevelWarn, "the Kafka client reported an error, and goes on trying", err)
	signal(p.m.probe)
}

// roomOf also brings the engine's view of the partition's bounds up to date,
// once in each poll.
func (p *poller) roomOf(name listener.TopicPartition) (r driver.Room) {
	m := p.m
	first, end := m.cfg.Consumer.Bounds(name)
	m.mu.Lock() // what this may decide can wait for the feed
	m.eng.Bounds(name, first, end)
	r.Records, r.Bytes = m.eng.Room(name)
	m.mu.Unlock()
	return r
}

// inspect reads what the engine needs from a record's key and headers.
func (p *poller) inspect(a *engine.Arrival) {
	cfg := &p.m.cfg
	if len(a.Headers) > 0 || cfg.Level != nil {
		in := retrytopic.Inspect(a.Topic, a.Headers, cfg.OriginGroup, cfg.Level)
		a.PassOver, a.Deliveries = in.PassOver, in.Deliveries
		if !in.Due.IsZero() {
			a.Due = min(time.Until(in.Due), engine.Never/2) + p.m.clock()
		}
	}
	if cfg.Engine.Ordering != engine.ByKey || a.PassOver {
		return
	}
	key := a.Key
	if cfg.OrderKey != nil {
		key = nil
		a.Poison = guard(func() error {
			key = cfg.OrderKey(p.records.record(&a.Message, a.Deliveries+1, chainOnly(p.m.chain(a.Topic))))
			return nil
		})
	}
	// Keys whose hashes collide share a lane, which costs a little parallelism and no order.
	a.Lane = maphash.Bytes(laneSeed, key)
}

func (p *poller) feed() {
	if len(p.arrived) == 0 {
		return
	}
	m := p.m
	m.lock()
	m.eng.Polled(p.arrived, m.now)
	m.health.heard, m.health.unreachable = m.now, nil
	m.unlock()
	clear(p.arrived)
	p.arrived = p.arrived[:0]
}

// rebalance reports a change of assignment, after what was polled before it.
func (p *poller) rebalance(kind telemetry.Rebalance, text string, ps []listener.TopicPartition,
	event func([]listener.TopicPartition, engine.Time),
) {
	m := p.m
	p.feed()
	m.cfg.Telemetry.Rebalanced(kind)
	level := slog.LevelInfo
	if kind == telemetry.Lost {
		level = slog.LevelWarn
	}
	if len(ps) > 0 {
		m.log.Log(m.background, level, text, "partitions", fmt.Sprint(ps))
	}
	m.do(func(now engine.Time) {
		m.health.joined = kind != telemetry.Lost
		event(ps, now)
	})
}

// Assigned implements driver.Rebalancer.
func (p *poller) Assigned(ps []listener.TopicPartition) (starts []driver.Offset) {
	m := p.m
	p.rebalance(telemetry.Assigned, "partitions assigned", ps, m.eng.Assign)
	m.await(func() bool { return !m.eng.Preparing(ps) }, m.clock()+assignWait)
	m.do(func(engine.Time) {
		starts = m.eng.Starts(ps)
		if m.eng.Stopping() {
			p.strays = ps
		}
	})
	return starts
}

// Revoked implements driver.Rebalancer.
func (p *poller) Revoked(ps []listener.TopicPartition) {
	m := p.m
	p.rebalance(telemetry.Revoked, "partitions revoked", ps, m.eng.Revoke)
	m.await(func() bool { return !m.eng.Holds(ps) }, engine.Never)
}

// Lost implements driver.Rebalancer.
func (p *poller) Lost(ps []listener.TopicPartition) {
	m := p.m
	p.rebalance(telemetry.Lost, "partitions lost; what was not committed will be repeated", ps, m.eng.Lose)
	// A commit sent after rejoining would pass under the new generation.
	m.await(func() bool { return !m.eng.Committing() }, m.clock()+m.cfg.Engine.CommitTimeout)
}
