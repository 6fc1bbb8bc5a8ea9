package share

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/share/engine"
)

// A requester sends the engine's requests, each on a goroutine of its own.
type requester struct {
	*shared
	heartbeat *heartbeat
	// Ending a request closes its connection, so requests have a context that outlasts the stop.
	ctx      context.Context
	cancel   context.CancelFunc
	underWay sync.WaitGroup
}

func newRequester(s *shared, h *heartbeat) *requester {
	rq := &requester{shared: s, heartbeat: h}
	rq.ctx, rq.cancel = context.WithCancel(context.WithoutCancel(s.life))
	return rq
}

// start sends r. The lock must be held.
func (rq *requester) start(r *engine.Request) { rq.underWay.Go(func() { rq.send(r) }) }

func (rq *requester) send(r *engine.Request) {
	commit := rq.cfg.Telemetry.StartCommit(rq.ctx, accepted(r.Acks))
	resp, err := rq.consumer.Send(rq.ctx, &r.ShareRequest)
	if err != nil {
		commit.End(err)
		rq.mon.do(func(e *engine.Engine, now clock.Time) { e.Failed(r, err, now) })
		rq.reportAndRefresh(err)
		return
	}
	var refusal error
	for _, p := range r.Acks {
		refusal = cmp.Or(refusal, resp.Refused[p.SharePartition])
	}
	commit.End(refusal)
	arrivals := make([]engine.Arrival, len(resp.Acquired))
	for i := range arrivals {
		arrivals[i] = rq.inspect(&resp.Acquired[i])
	}
	rq.mon.do(func(e *engine.Engine, now clock.Time) { e.Answered(r, &resp, arrivals, now) })
	if refusal != nil {
		rq.reportAndRefresh(refusal)
	}
	for _, err := range resp.Failed {
		rq.reportAndRefresh(err)
	}
}

// reportAndRefresh reports an error, and asks for a heartbeat, since the leaders may have changed.
func (rq *requester) reportAndRefresh(err error) {
	rq.report(err)
	rq.heartbeat.wake.Raise()
}

// accepted returns, for each partition, the offset after the last record that acks accept.
func accepted(acks []driver.PartitionAcks) (offsets []driver.Offset) {
	for _, p := range acks {
		last := int64(driver.None)
		for _, a := range p.Acks {
			if a.Type == driver.AckAccept {
				last = a.Offset
			}
		}
		if last != driver.None {
			offsets = append(offsets, driver.Offset{TopicPartition: p.TopicPartition, Offset: last + 1})
		}
	}
	return offsets
}

// inspect finds what the engine needs from a record's headers and timestamp.
func (rq *requester) inspect(a *driver.Acquired) engine.Arrival {
	in := engine.Arrival{Acquired: a, PassOver: len(a.Headers) > 0 && retrytopic.Inspect(a.Topic, a.Headers, rq.cfg.Group.Name, nil).PassOver}
	if delay := rq.cfg.Delay; delay > 0 {
		if wait := time.Until(a.Timestamp.Add(delay)); wait > 0 {
			in.Due, in.InFuture = time.Since(rq.mon.start)+min(wait, delay), wait > delay
		}
	}
	return in
}

// lastAnswerGrace is how long a member that has stopped waits for requests under way.
const lastAnswerGrace = 250 * time.Millisecond

// close returns once no request is under way. The engine must have stopped.
func (rq *requester) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastAnswerGrace)
	defer cancel()
	context.AfterFunc(ctx, rq.cancel)
	rq.underWay.Wait()
}
