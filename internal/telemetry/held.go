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

// endHeld reports on the records of a transaction that ended with err. After a
// failure only a refused record has a result: the next transaction may write the
// others.
func (c *Call) endHeld(err error, took time.Duration) {
	ended := c.held
	if refusal, ok := errors.AsType[*driver.RefusedError](err); ok {
		ended, err = c.held[refusal.Index:refusal.Index+1], refusal.Err
	} else if err != nil {
		return
	}
	for _, group := range byTopic(ended) {
		var sent tally
		for _, m := range group {
			if sent.add(err); m.Done != nil {
				m.Done(m.Receipt, err)
			}
		}
		sent.measure(c.ctx, c.metrics, group[0].Topic, took)
	}
}
