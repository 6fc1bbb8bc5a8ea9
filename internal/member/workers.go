package member

import (
	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// workers are the goroutines that make calls. One is started when a call finds
// none idle, and it lives until close.
type workers struct {
	mon    *monitor
	caller *call.Caller

	// Guarded by the monitor.
	count  int
	idle   []chan *schedule.Call // one for each idle worker
	closed bool
}

// start gives c to an idle worker, or to a new one. The lock must be held.
func (ws *workers) start(c *schedule.Call) {
	if last := len(ws.idle) - 1; last >= 0 {
		ws.idle[last] <- c
		ws.idle = ws.idle[:last]
		return
	}
	ws.count++
	go ws.work(c)
}

// close ends each worker as soon as it has no call.
func (ws *workers) close() {
	ws.mon.read(func(*engine.Engine, clock.Time) {
		for _, next := range ws.idle {
			close(next)
		}
		ws.idle, ws.closed = nil, true
	})
}

func (ws *workers) work(c *schedule.Call) {
	defer ws.mon.do(func(e *engine.Engine, now clock.Time) {
		if ws.count--; c != nil {
			e.Done(c, failure.Outcome{Verdict: failure.Retryable, Err: call.ErrGoexit}, now)
		}
	})
	var records call.Records
	next := make(chan *schedule.Call, 1)
	for c != nil {
		outcome := ws.call(c, &records)
		ws.mon.do(func(e *engine.Engine, now clock.Time) {
			e.Done(c, outcome, now)
			switch c = ws.mon.nextCall(now); {
			case c != nil:
			case ws.closed:
				close(next)
			default:
				ws.idle = append(ws.idle, next)
			}
		})
		if c == nil {
			c = <-next
		}
	}
}

func (ws *workers) call(c *schedule.Call, records *call.Records) failure.Outcome {
	record := func(en *schedule.Entry) *listener.Record {
		return records.New(&en.Message, en.Attempt(), en.Reading.Source)
	}
	switch {
	case c.Skips:
		return ws.caller.Skip(c.Context, record(c.First()))
	case c.Failure != nil:
		return ws.caller.Recover(c.Context, record(c.First()), c.Failure, c.Retryable)
	case ws.caller.BatchHandler == nil:
		for en := c.First(); ; {
			o := ws.caller.Handle(records.ForHandler(c.Context, &en.Message, en.Attempt(), en.Reading.Source))
			if o.Verdict != failure.Success || ws.mon.stop.Err() != nil {
				return o
			}
			if en = c.Continue(); en == nil {
				return o
			}
		}
	}
	batch := make([]*listener.Record, len(c.Records))
	for i, en := range c.Records {
		batch[i] = record(en)
	}
	return ws.caller.HandleBatch(c.Context, batch)
}

// A source takes the acks of one reading's records to the engine.
type source struct {
	*shared
	reading *schedule.Reading
}

var _ call.NamedSource = (*source)(nil)

func (s *source) Chain() delivery.Chain { return s.cfg.Plan.Chain(s.reading.Name().Topic, s.cfg.Level) }

func (s *source) TopicPartition() listener.TopicPartition { return s.reading.Name() }

func (s *source) Ack(offset int64, kind delivery.AckKind) (err error) {
	var reply <-chan error
	s.mon.do(func(e *engine.Engine, now clock.Time) { reply, err = e.Ack(s.reading, offset, kind, now) })
	if reply != nil {
		return <-reply // the engine answers within CommitTimeout
	}
	return err
}

// undelivered is the source of a record that has not been delivered, such as one
// shown to OrderKey.
type undelivered delivery.Chain

func (u undelivered) Chain() delivery.Chain           { return delivery.Chain(u) }
func (undelivered) Ack(int64, delivery.AckKind) error { return listener.ErrRevoked }
