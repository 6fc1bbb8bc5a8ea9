package telemetry

import (
	"context"
	"errors"
	"runtime"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
)

// errDropped is the result of a record that was held for a transaction, and that
// no transaction committed.
var errDropped = &ownError{"dropped", "the records were not committed: their call failed, or its partition was given up"}

// errAborted is the result of a record that was written in a transaction that failed.
var errAborted = &ownError{"aborted", "the transaction failed"}

// Holder is [Telemetry.Sender] for a next that only holds records for a
// transaction. It counts nothing, and its spans stay open until
// [Telemetry.StartCommit] or [Drop] has the records.
func (t *Telemetry) Holder(next delivery.Sender) delivery.Sender { return &holder{t, next} }

type holder sender

func (h *holder) Send(ctx context.Context, ms []delivery.Outgoing) error {
	s := h.t.sinks.Load()
	if s == nil || s.tracer == nil {
		return h.next.Send(ctx, ms)
	}
	for _, group := range byTopic(ms) {
		span := h.t.startSend(ctx, s, group)
		// Nothing reports the records that are let go with their partition. A
		// second End does nothing.
		runtime.AddCleanup(span, func(span trace.Span) { endSpan(span, errDropped, time.Now()) }, span.span)
		done := func(r delivery.Receipt, err error) {
			if span.note(r); err != nil || span.noted == span.records {
				span.end(err)
			}
		}
		for _, m := range group {
			m.Done = done
		}
	}
	err := h.next.Send(ctx, ms)
	if err != nil {
		Drop(ms)
	}
	return err
}

// Drop ends the spans of held records that will never be written.
func Drop(ms []delivery.Outgoing) {
	for _, m := range ms {
		if m.Done != nil {
			m.Done(delivery.Receipt{}, errDropped)
		}
	}
}

// endHeld counts the records that reached the broker in a transaction that ended
// with err. After a failure the next transaction may write them again, so only
// the span of a refused record ends.
func (c *Call) endHeld(err error, took time.Duration) {
	if refusal, ok := errors.AsType[*driver.RefusedError](err); ok && uint(refusal.Index) < uint(len(c.held)) {
		m := &c.held[refusal.Index]
		m.Receipt = delivery.Receipt{Err: refusal.Err}
		if m.Done != nil {
			m.Done(m.Receipt, refusal.Err)
		}
	}
	for _, group := range byTopic(c.held) {
		var sent tally
		for _, m := range group {
			switch {
			case err == nil:
				sent.add(nil)
				if m.Done != nil {
					m.Done(m.Receipt, nil)
				}
			case m.Receipt.Err != nil:
				sent.add(m.Receipt.Err)
			case m.Receipt.Written:
				sent.add(errAborted)
			}
		}
		sent.measure(c.ctx, c.metrics, group[0].Topic, took)
	}
}
