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

// A recorder journals what happens to one container.
type recorder struct {
	journal *journal.Journal
	process int
	topic   string // the partitions of others, which are retry topics, are left out

	mu      sync.Mutex
	count   int
	tenures tenures
}

// tenures numbers the latest assignment of each partition. It is replaced, never changed.
type tenures map[int32]int

func (r *recorder) current() tenures {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tenures
}

func (r *recorder) note(kind journal.Kind, ts tenures, partition int32, offset int64) {
	r.journal.Append(journal.Event{Process: r.process, Kind: kind, Tenure: ts[partition], Partition: partition, Offset: offset})
}

func (r *recorder) noteEach(kind journal.Kind, ps []container.TopicPartition) {
	for _, p := range ps {
		if p.Topic == r.topic {
			r.note(kind, r.current(), p.Partition, 0)
		}
	}
}

func (r *recorder) assign(ps []container.TopicPartition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := tenures{}
	maps.Copy(next, r.tenures)
	r.count++
	for _, p := range ps {
		if p.Topic == r.topic {
			next[p.Partition] = r.count
		}
	}
	r.tenures = next
}

func (r *recorder) hooks() container.Hooks {
	return container.Hooks{
		OnAssigned: func(_ context.Context, ps []container.TopicPartition) error {
			r.assign(ps)
			r.noteEach(journal.Assigned, ps)
			return nil
		},
		OnRevoked: func(_ context.Context, ps []container.TopicPartition) error {
			r.noteEach(journal.Revoked, ps)
			return nil
		},
		OnLost: func(_ context.Context, ps []container.TopicPartition) { r.noteEach(journal.Lost, ps) },
		OnCommit: func(_ []container.Offset, err error) {
			if err != nil {
				r.note(journal.CommitFailed, nil, 0, 0)
			} else {
				r.note(journal.CommitOK, nil, 0, 0)
			}
		},
	}
}

// commitTracing journals the start of each commit, which only its span reveals.
type commitTracing struct {
	noop.TracerProvider
	recorder *recorder
}

func (p commitTracing) Tracer(string, ...trace.TracerOption) trace.Tracer {
	return commitTracer{recorder: p.recorder}
}

type commitTracer struct {
	noop.Tracer
	recorder *recorder
}

func (t commitTracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	if strings.HasPrefix(name, "commit") {
		t.recorder.note(journal.CommitSent, nil, 0, 0)
	}
	return t.Tracer.Start(ctx, name, opts...)
}
