package telemetry

import (
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/listener"
)

// generationSize is how many failed records are sure to be remembered.
const generationSize = 1 << 14

// failedRecords remembers the records whose last call failed, each with the
// span in which it did. That is how a redelivery is known: Record.Attempt
// cannot tell, since it counts on across retry topics and a Nack uses none.
//
// Some never come back, so the older of two generations is dropped whenever the
// newer is full.
type failedRecords struct {
	some atomic.Bool // spares a healthy consumer the lock

	mu           sync.Mutex
	newer, older map[place]trace.SpanContext
}

type place struct {
	topic     string
	partition int32
	offset    int64
}

func placeOf(r *listener.Record) place { return place{r.Topic, r.Partition, r.Offset} }

func (f *failedRecords) add(rs []*listener.Record, anchor trace.SpanContext) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range rs {
		if f.newer == nil || len(f.newer) == generationSize {
			f.older, f.newer = f.newer, map[place]trace.SpanContext{}
		}
		f.newer[placeOf(r)] = anchor
	}
	f.some.Store(true)
}

// anchorOf returns the span in which r failed, or an invalid one.
func (f *failedRecords) anchorOf(r *listener.Record) trace.SpanContext {
	if !f.some.Load() {
		return trace.SpanContext{}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if anchor, ok := f.newer[placeOf(r)]; ok {
		return anchor
	}
	return f.older[placeOf(r)]
}

// take forgets r, and reports whether it was remembered.
func (f *failedRecords) take(r *listener.Record) bool {
	if !f.some.Load() {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	before := len(f.newer) + len(f.older)
	delete(f.newer, placeOf(r))
	delete(f.older, placeOf(r))
	after := len(f.newer) + len(f.older)
	f.some.Store(after > 0)
	return after < before
}
