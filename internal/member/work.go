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
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

var errGoexit = errors.New("a function of the Config ended its goroutine with runtime.Goexit")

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
		if c = m.next(); c != nil {
			m.unlock()
			continue
		}
		m.workers.idle++
		m.handOn()
		c = <-m.calls
	}
}

func (w *worker) call(c *engine.Call) engine.Outcome {
	run := w.handle
	if c.Failure != nil {
		run = w.recover
	}
	sends, err := run(c)
	if err != nil {
		return w.m.classify(err)
	}
	return engine.Outcome{Sends: sends}
}

func (w *worker) record(en *engine.Entry) *listener.Record {
	return w.records.record(&en.Message, en.Attempt, en.Reading.Source)
}

// An invocation is the user's function with its arguments. It is a value, not
// a closure, so that a plain call allocates nothing.
type invocation struct {
	record  *listener.Record
	batch   []*listener.Record
	recover func(context.Context) error
}

func (in invocation) run(ctx context.Context, cfg *Config) (err error) {
	defer catch(&err)
	defer func() {
		if err != nil {
			_ = err.Error() // a nil pointer as an error panics here, where it is one more failure
		}
	}()
	if in.recover != nil {
		return in.recover(ctx)
	}
	if cfg.HandlerTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cfg.HandlerTimeout)
		defer cancel()
	}
	if in.batch != nil {
		return cfg.BatchHandler.HandleBatch(ctx, in.batch)
	}
	return cfg.Handler.Handle(ctx, in.record)
}

// invoke runs in wherever c's offset is to become durable, and returns what it
// sent if that is to wait for a transaction.
func (m *Member) invoke(ctx context.Context, c *engine.Call, in invocation) ([]delivery.Outgoing, error) {
	cfg := &m.cfg
	switch cfg.Engine.Sink {
	case engine.Transaction:
		held := new(heldSends)
		err := in.run(delivery.WithSender(ctx, cfg.Telemetry.Sender(held)), cfg)
		return held.close(), err
	case engine.Store:
		claim := offsetstore.Claim{Group: cfg.Group, TopicPartition: c.Records[0].TopicPartition, Owner: c.Owner}
		return nil, guard(func() error {
			return cfg.Store.Move(ctx, claim, c.From, c.To, func(ctx context.Context) error { return in.run(ctx, cfg) })
		})
	default:
		return nil, in.run(ctx, cfg)
	}
}

func (w *worker) handle(c *engine.Call) ([]delivery.Outgoing, error) {
	var in invocation
	batch := w.m.cfg.BatchHandler != nil
	if batch {
		in.batch = make([]*listener.Record, len(c.Records))
		for i, en := range c.Records {
			in.batch[i] = w.record(en)
		}
	} else {
		in.record = w.record(c.Records[0])
	}
	tel := w.m.cfg.Telemetry
	if !tel.Active() {
		return w.m.invoke(c.Context, c, in)
	}
	rs := in.batch
	if !batch {
		rs = []*listener.Record{in.record}
	}
	ctx, span := tel.StartCall(c.Context, rs, batch)
	sends, err := w.m.invoke(ctx, c, in)
	span.End(err)
	return sends, err
}

// recover sends a record to its next retry topic, or else to the recoverer.
func (w *worker) recover(c *engine.Call) ([]delivery.Outgoing, error) {
	m, en := w.m, c.Records[0]
	policy, tel := &m.cfg.Policy, m.cfg.Telemetry
	f := errorhandler.Failure{Record: w.record(en), Err: c.Failure, Group: m.cfg.OriginGroup}
	var retry delivery.Outgoing
	forward := false
	if c.Retryable {
		retry, forward = retrytopic.Forward(f, policy.RetryTopics.Delays, time.Now())
	}
	in := invocation{recover: func(ctx context.Context) error { return policy.Recover.Recover(ctx, f) }}
	level := slog.LevelError
	event, kind, text := telemetry.Recovered, unlimited, "record recovered" // this line may be all that is left of it
	switch _, deadLetter := DeadLetterOf(*policy); {
	case forward:
		level = slog.LevelWarn
		event, kind, text = telemetry.Forwarded, published, "record sent to a retry topic"
		in.recover = func(ctx context.Context) error { return delivery.SenderOf(ctx).Send(ctx, []delivery.Outgoing{retry}) }
	case deadLetter:
		event, kind, text = telemetry.DeadLettered, published, "record sent to its dead-letter topic"
	case policy.Recover == nil:
		return nil, errorhandler.Stop(fmt.Errorf("gave up after attempt %d, and ErrorHandler.Recover is not set "+
			"(see errorhandler.DeadLetter and errorhandler.Skip): %w", en.Attempt, c.Failure))
	}
	ctx, span := tel.StartRecovery(c.Context, f.Record)
	sends, err := m.invoke(ctx, c, in)
	span.End(err)
	if err == nil {
		tel.Count(event, en.Topic, 1)
		m.log.limited(kind, level, text, c.Failure, append(place(en.TopicPartition, en.Offset), slog.Int("attempt", en.Attempt))...)
	}
	return sends, err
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
