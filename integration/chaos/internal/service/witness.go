package service

import (
	"context"
	"maps"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/harken/harken/container"
	"github.com/harken/harken/integration/chaos/internal/journal"
)

// A witness journals what happens to one container.
type witness struct {
	journal *journal.Journal
	process int
	topic   string // the partitions of others, which are retry topics, are left out

	mu      sync.Mutex
	count   int
	tenures tenures
}

// tenures numbers the latest assignment of each partition. It is replaced, never changed.
type tenures map[int32]int

func (w *witness) current() tenures {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tenures
}

func (w *witness) note(kind journal.Kind, ts tenures, partition int32, offset int64) {
	w.journal.Append(journal.Event{Process: w.process, Kind: kind, Tenure: ts[partition], Partition: partition, Offset: offset})
}

func (w *witness) noteEach(kind journal.Kind, ps []container.TopicPartition) {
	for _, p := range ps {
		if p.Topic == w.topic {
			w.note(kind, w.current(), p.Partition, 0)
		}
	}
}

func (w *witness) assign(ps []container.TopicPartition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := tenures{}
	maps.Copy(next, w.tenures)
	w.count++
	for _, p := range ps {
		if p.Topic == w.topic {
			next[p.Partition] = w.count
		}
	}
	w.tenures = next
}

func (w *witness) hooks() container.Hooks {
	return container.Hooks{
		OnAssigned: func(_ context.Context, ps []container.TopicPartition) error {
			w.assign(ps)
			w.noteEach(journal.Assigned, ps)
			return nil
		},
		OnRevoked: func(_ context.Context, ps []container.TopicPartition) error {
			w.noteEach(journal.Revoked, ps)
			return nil
		},
		OnLost: func(_ context.Context, ps []container.TopicPartition) { w.noteEach(journal.Lost, ps) },
		OnCommit: func(_ []container.Offset, err error) {
			if err != nil {
				w.note(journal.CommitFailed, nil, 0, 0)
			} else {
				w.note(journal.CommitOK, nil, 0, 0)
			}
		},
	}
}

// commitTracing journals the start of each commit, which only its span reveals.
type commitTracing struct {
	noop.TracerProvider
	witness *witness
}

func (p commitTracing) Tracer(string, ...trace.TracerOption) trace.Tracer {
	return commitTracer{witness: p.witness}
}

type commitTracer struct {
	noop.Tracer
	witness *witness
}

func (t commitTracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	if strings.HasPrefix(name, "commit") {
		t.witness.note(journal.CommitSent, nil, 0, 0)
	}
	return t.Tracer.Start(ctx, name, opts...)
}
