package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/retrytopic"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

var errGoexit = errors.New("the call ended its goroutine with runtime.Goexit")

// dispatch gives c to an idle worker, or to a new one. The lock must be held.
func (m *Member) dispatch(c *engine.Call) {
	if m.workers.idle > 0 {
		m.workers.idle--
		m.calls <- c
		return
	}
	m.workers.all++
	go (&worker{m: m}).run(c)
}

// A worker is a goroutine that makes calls, one at a time, until Run closes
// the channel that idle workers wait on.
type worker struct {
	m       *Member
	records slab
}

func (w *worker) run(c *engine.Call) {
	m := w.m
	defer m.do(func(now engine.Time) {
		m.workers.all--
		if c != nil {
			m.eng.Done(c, engine.Outcome{Verdict: engine.Failure, Err: errGoexit}, now)
		}
	})
	for c != nil {
		outcome := w.call(c)
		m.lock()
		m.eng.Done(c, outcome, m.now)
		if c = m.eng.Next(m.now); c != nil {
			m.unlock()
			continue
		}
		m.workers.idle++
		m.leave()
		c = <-m.calls
	}
}

// call runs c wherever its offset is to become durable.
func (w *worker) call(c *engine.Call) engine.Outcome {
	cfg := &w.m.cfg
	var sends []delivery.Outgoing
	var err error
	switch cfg.Engine.Sink {
	case engine.Kafka:
		err = w.invoke(c.Context, c)
	case engine.Transaction:
		held := new(heldSends)
		err = w.invoke(delivery.WithSender(c.Context, cfg.Telemetry.Sender(held)), c)
		sends = held.close()
	case engine.Store:
		claim := offsetstore.Claim{Group: cfg.Group, TopicPartition: c.Records[0].TopicPartition, Owner: c.Owner}
		err = guard(func() error {
			return cfg.Store.Move(c.Context, claim, c.From, c.To, func(ctx context.Context) error { return w.invoke(ctx, c) })
		})
	}
	if err != nil {
		return w.m.classify(err)
	}
	return engine.Outcome{Sends: sends}
}

func (w *worker) record(en *engine.Entry) *listener.Record {
	return w.records.record(&en.Message, en.Attempt, en.Reading.Source)
}

func (w *worker) invoke(ctx context.Context, c *engine.Call) (err error) {
	if c.Failure != nil {
		return w.recover(ctx, c)
	}
	cfg := &w.m.cfg
	var r *listener.Record
	var rs []*listener.Record
	if cfg.BatchHandler == nil {
		r = w.record(c.Records[0])
	} else {
		rs = make([]*listener.Record, len(c.Records))
		for i, en := range c.Records {
			rs[i] = w.record(en)
		}
	}
	if cfg.Telemetry.Active() {
		var span telemetry.Call
		if r != nil {
			rs = []*listener.Record{r}
		}
		ctx, span = cfg.Telemetry.StartCall(ctx, rs, r == nil)
		defer func() { span.End(err) }()
	}
	if cfg.HandlerTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cfg.HandlerTimeout)
		defer cancel()
	}
	defer catch(&err)
	if r != nil {
		return cfg.Handler.Handle(ctx, r)
	}
	return cfg.BatchHandler.HandleBatch(ctx, rs)
}

// recover sends a record to its next retry topic, or else to the recoverer.
func (w *worker) recover(ctx context.Context, c *engine.Call) (err error) {
	m, en := w.m, c.Records[0]
	policy, tel := &m.cfg.Policy, m.cfg.Telemetry
	f := errorhandler.Failure{Record: w.record(en), Err: c.Failure, Group: m.cfg.OriginGroup}
	var retry delivery.Outgoing
	forward := false
	if c.Retryable {
		retry, forward = retrytopic.Forward(f, policy.RetryTopics.Delays, time.Now())
	}
	if !forward && policy.Recover == nil {
		return errorhandler.Stop(fmt.Errorf("gave up after attempt %d, and ErrorHandler.Recover is not set "+
			"(see errorhandler.DeadLetter and errorhandler.Skip): %w", en.Attempt, c.Failure))
	}
	ctx, span := tel.StartRecovery(ctx, f.Record)
	defer func() { span.End(err) }()
	defer catch(&err)

	event, text := telemetry.Recovered, "record recovered"
	if forward {
		event, text = telemetry.Forwarded, "record sent to a retry topic"
		err = delivery.SenderOf(ctx).Send(ctx, []delivery.Outgoing{retry})
	} else {
		if _, ok := DeadLetterOf(*policy); ok {
			event, text = telemetry.DeadLettered, "record sent to its dead-letter topic"
		}
		err = policy.Recover.Recover(ctx, f)
	}
	if err != nil {
		return err
	}
	tel.Count(event, en.Topic, 1)
	kind := published
	if event == telemetry.Recovered {
		kind = unlimited // this line may be all that is left of the record
	}
	m.log.limited(kind, slog.LevelWarn, text, c.Failure, append(place(en.TopicPartition, en.Offset), slog.Int("attempt", en.Attempt))...)
	return nil
}

// DeadLetterOf returns the policy's recoverer if it is a DeadLetter.
func DeadLetterOf(p errorhandler.Policy) (errorhandler.DeadLetter, bool) {
	switch r := p.Recover.(type) {
	case errorhandler.DeadLetter:
		return r, true
	case *errorhandler.DeadLetter:
		if r != nil {
			return *r, true
		}
	}
	return errorhandler.DeadLetter{}, false
}

// catch, when deferred, turns a panic into an error.
func catch(err *error) {
	if v := recover(); v != nil {
		*err = &listener.PanicError{Value: v, Stack: debug.Stack()}
	}
}

// guard calls the user's code.
func guard(f func() error) (err error) {
	defer catch(&err)
	return f()
}
