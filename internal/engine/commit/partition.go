package commit

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/listener"
)

// A Partition is what Kafka knows of one partition, and what it is yet to be told.
type Partition struct {
	name    listener.TopicPartition
	topicID driver.TopicID
	marks   marks.Topic    // the same topic as metadata names it, or zero if it is not to
	ledger  *ledger.Ledger // read only; nil before Follow
	outbox  outbox
	refusal refusal
	changed bool // it is in Committer.changed, unless it is set aside
	removed bool

	committed int64
	metadata  string
	certain   bool  // no request with an unknown outcome has been sent since
	lowest    int64 // no commit goes below it
	forced    bool  // the next request carries it even if nothing has changed
}

// NewPartition returns a partition of which nothing is known yet.
func NewPartition(name listener.TopicPartition) *Partition {
	return &Partition{name: name, committed: driver.None, lowest: driver.None}
}

// Committed returns the offset that Kafka is known to have, or None.
func (p *Partition) Committed() int64 { return p.committed }

// Uncommitted reports whether Kafka may lack something that is finished.
func (p *Partition) Uncommitted() bool {
	return p.ledger != nil && (p.changed || !p.certain) && !p.TopicGone()
}

// Learn takes note of the topic that p belongs to, and of the offset that was read
// from Kafka. Follow must come next.
func (c *Committer) Learn(p *Partition, topic driver.Topic, o driver.Offset) {
	if p.topicID = topic.ID; c.cfg.TopicIDs {
		p.marks = marks.NewTopic(topic.ClusterID, topic.ID.String())
	}
	p.committed, p.lowest, p.certain = o.Offset, max(p.lowest, o.Offset), true
	// As we would write it, since another format of the same marks is no change.
	p.metadata = p.marks.Encode(o.Offset, marks.Decode(o.Offset, o.Metadata), marks.MaxBytes)
}

// Follow has p's commits follow a new ledger.
func (p *Partition) Follow(l *ledger.Ledger) { p.ledger = l }

// AllowSeek lets the next commit go backwards. It comes before Follow. The sends
// that a commit would carry now go with the next one, and the rest are dropped.
func (p *Partition) AllowSeek() {
	p.lowest = driver.None
	if p.ledger != nil {
		p.outbox.beforeSeek(p.ledger.Safe())
	}
}

// Committable returns the offset that a commit would carry now. With transactions it
// can lie before the first unfinished record, so as not to divide a call.
func (p *Partition) Committable() int64 {
	at, _ := p.outbox.upTo(p.ledger.Safe())
	return at.Offset
}

// Force has p committed even if nothing has changed, to learn whether the
// member is still in the group.
func (c *Committer) Force(p *Partition) {
	p.forced = true
	c.Changed(p)
}

// Forced reports whether the commit that Force asked for has yet to succeed.
func (p *Partition) Forced() bool { return p.forced }

// A part is one partition's share of a request.
type part struct {
	p       *Partition
	offset  driver.Offset
	outputs []*output
	forced  bool
}

func (pt part) removed() bool { return pt.p.removed }

// nextPart returns p's share of a request, unless it would change nothing.
func (p *Partition) nextPart(withMarks bool, markBytes int) (part, bool) {
	at, outputs := p.outbox.upTo(p.ledger.Safe())
	o := driver.Offset{TopicPartition: p.name, Offset: at.Offset, Epoch: at.Epoch, TopicID: p.topicID}
	var finished []marks.Range
	switch {
	case at.Offset < p.lowest: // an offset store's row is behind Kafka
		o.Offset, o.Epoch = p.lowest, driver.None
	case withMarks:
		finished = p.ledger.Marks(nil)
	}
	o.Metadata = p.marks.Encode(o.Offset, finished, markBytes)
	same := p.certain && o.Offset == p.committed && o.Metadata == p.metadata
	if o.Offset < 0 || same && len(outputs) == 0 && !p.forced {
		return part{}, false
	}
	p.lowest, p.certain = o.Offset, false
	return part{p, o, outputs, p.forced}, true
}

// stored notes that the broker has accepted the part.
func (pt part) stored() {
	p := pt.p
	p.committed, p.metadata, p.certain = pt.offset.Offset, pt.offset.Metadata, true
	p.forced = p.forced && !pt.forced
	p.outbox.remove(pt.outputs)
}
