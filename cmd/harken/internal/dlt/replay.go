package dlt

import (
	"context"
	"fmt"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/driver"
)

// ReplayWarning is what an operator should know before any replay.
const ReplayWarning = "consumers of the source topic that are not Harken containers will see replayed records again"

// A Place is where a letter is in its dead-letter topic.
type Place struct {
	Partition int32
	Offset    int64
}

// A Replay sends selected letters back to their source topics. It ends at the offsets that
// there were when it was made, so Execute sends no letter that Preview could not have shown.
type Replay struct {
	cluster   *cluster.Cluster
	selection Selection
	asGroup   string
	topicID   driver.TopicID
	spans     []cluster.Span
	filters   []deadletter.Filter // no two select the same letter
}

// NewReplay returns a replay of the selected letters or, if there are places, of those among
// them. The places must differ. asGroup may name the group of the letters that name none.
func NewReplay(ctx context.Context, c *cluster.Cluster, s Selection, asGroup string, places ...Place) (*Replay, error) {
	r := &Replay{cluster: c, selection: s, asGroup: asGroup}
	// The topic's id comes first: if the topic is replaced later, no progress is recorded for the new one.
	var err error
	if r.topicID, err = c.TopicID(ctx, s.Topic); err != nil {
		return nil, err
	}
	if r.spans, err = s.Spans(ctx, c); err != nil {
		return nil, err
	}
	for _, p := range places {
		f := s.Filter
		f.Partition, f.Offset = &p.Partition, &p.Offset
		r.filters = append(r.filters, f)
	}
	if places == nil {
		r.filters = []deadletter.Filter{s.Filter}
	}
	return r, nil
}

// Topic returns the name of the dead-letter topic.
func (r *Replay) Topic() string { return r.selection.Topic }

// Counts say how far a replay has come.
type Counts struct {
	// The selected letters are Sent, were sent Already by an earlier replay, or are Unusable.
	Sent, Already, Unusable int
	// Read is how many of all its Offsets have been read.
	Read, Offsets int64
	Seen          Census
}

// A Defect is why a letter cannot be replayed.
type Defect string

// The defects.
const (
	NoSource Defect = "it does not name its source topic"
	NoGroup  Defect = "it does not name the group in which it failed"
)

// An Observer is told how a replay is going, on the goroutine that runs it.
type Observer interface {
	// Sent is called for a letter once it is sent and recorded, or in a preview if it
	// would be. An error ends the replay.
	Sent(deadletter.Letter) error
	PassedOver(deadletter.Letter, Defect)
	// Progressed is called for every record that is read, and every batch that is sent.
	Progressed(Counts)
}

// Preview goes through the letters as Execute would, and changes nothing.
func (r *Replay) Preview(ctx context.Context, o Observer) (Counts, error) {
	return r.run(ctx, o, false)
}

// Execute sends the letters that no earlier replay has sent. If ctx ends, it first finishes the batch under way.
func (r *Replay) Execute(ctx context.Context, o Observer) (Counts, error) { return r.run(ctx, o, true) }

func (r *Replay) run(ctx context.Context, o Observer, execute bool) (Counts, error) {
	history, err := r.selection.History(ctx, r.cluster)
	if err != nil {
		return Counts{}, err
	}
	if history.TopicID != r.topicID {
		return Counts{}, fmt.Errorf("topic %q has been deleted since this replay was planned; plan another", r.Topic())
	}
	run := replayRun{cluster: r.cluster, observer: o, asGroup: r.asGroup, history: history, partitions: map[string]int{}}
	for _, f := range r.filters {
		run.counts.Offsets += offsetsIn(narrow(r.spans, f))
	}
	for i := 0; err == nil && i < len(r.filters); i++ {
		err = r.runFilter(ctx, &run, r.filters[i], execute)
	}
	return run.counts, err
}

func (r *Replay) runFilter(ctx context.Context, run *replayRun, f deadletter.Filter, execute bool) (err error) {
	run.filter = f
	if execute {
		covered := f
		covered.OnlyWithGroup = r.asGroup == ""
		if run.progress, err = openProgress(ctx, r.cluster, r.selection.journal(), covered, r.topicID); err != nil {
			return err
		}
		defer run.progress.close()
	}
	for _, s := range narrow(r.spans, f) {
		if err := run.partition(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// A progress is the group of a journal in which one filter's replay is recorded.
type progress struct {
	cluster         *cluster.Cluster
	committer       *cluster.Committer // nil for a single letter, which is not worth a connection
	group, metadata string
}

func openProgress(ctx context.Context, c *cluster.Cluster, j deadletter.Journal, f deadletter.Filter, id driver.TopicID) (p *progress, err error) {
	p = &progress{cluster: c}
	if p.group, p.metadata, err = j.Entry(f, id); err == nil && f.Offset == nil {
		p.committer, err = c.Committer(ctx, p.group)
	}
	return p, err
}

// commit records that l's partition has been dealt with up to next.
func (p *progress) commit(ctx context.Context, l deadletter.Letter, next int64) error {
	o := driver.Offset{TopicPartition: l.TopicPartition, Offset: next, Metadata: p.metadata}
	if p.committer == nil {
		return p.cluster.Commit(ctx, p.group, o)
	}
	return p.committer.Commit(ctx, o)
}

func (p *progress) close() {
	if p.committer != nil {
		p.committer.Close()
	}
}
