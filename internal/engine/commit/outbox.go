package commit

import (
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// An outbox holds what a partition's finished records sent, until a
// transaction commits their offsets. It is empty without transactions.
type outbox struct {
	outputs []*output // in the order they finished, which is the order of each key
	records int
	bytes   int
}

// An output is one call's sends. They become visible together with all of that
// call's offsets.
type output struct {
	before   ledger.Position // of its first record
	offsets  []int64         // ascending
	topicID  driver.TopicID
	history  *failure.History
	sends    []delivery.Outgoing
	bytes    int
	fromPast bool // it predates a seek, and goes with the next commit whatever its offset
	removed  bool
}

func (o *output) last() int64 { return o.offsets[len(o.offsets)-1] }

// AddSends keeps the sends of a call for the transaction that will commit its
// offsets, which are about to finish. h is the history of its first record.
func (p *Partition) AddSends(offsets []int64, h *failure.History, sends []delivery.Outgoing) {
	out := &output{offsets: offsets, topicID: p.topicID, history: h, sends: sends}
	out.before, _ = p.ledger.Before(offsets[0])
	for _, m := range sends {
		out.bytes += len(m.Key) + len(m.Value)
		for _, h := range m.Headers {
			out.bytes += len(h.Key) + len(h.Value)
		}
	}
	p.outbox.add(out)
}

// Sends returns how much waits for a transaction.
func (p *Partition) Sends() (records, bytes int) { return p.outbox.records, p.outbox.bytes }

func (b *outbox) add(o *output) {
	b.outputs = append(b.outputs, o)
	b.records += len(o.sends)
	b.bytes += o.bytes
}

// upTo returns the highest position up to at that divides no call, and the
// outputs before it. Batches by key interleave, so it may have to go back.
func (b *outbox) upTo(at ledger.Position) (ledger.Position, []*output) {
	for again := true; again; {
		again = false
		for _, o := range slices.Backward(b.outputs) {
			if !o.fromPast && o.offsets[0] < at.Offset && at.Offset <= o.last() {
				at, again = o.before, true
			}
		}
	}
	var outputs []*output
	for _, o := range b.outputs {
		if o.fromPast || o.last() < at.Offset {
			outputs = append(outputs, o)
		}
	}
	return at, outputs
}

// keep drops every output but those given.
func (b *outbox) keep(outputs []*output) {
	*b = outbox{outputs: outputs[:0]}
	for _, o := range outputs {
		b.add(o)
	}
}

func (b *outbox) remove(outputs []*output) {
	for _, o := range outputs {
		o.removed = true
	}
	b.keep(slices.DeleteFunc(b.outputs, func(o *output) bool { return o.removed }))
}

func (b *outbox) beforeSeek(safe ledger.Position) {
	_, outputs := b.upTo(safe)
	for _, o := range outputs {
		o.fromPast = true
	}
	b.keep(outputs)
}

// undoSeek drops what was sent since the seek, and puts the rest back in its place.
func (b *outbox) undoSeek() {
	if i := slices.IndexFunc(b.outputs, func(o *output) bool { return !o.fromPast }); i >= 0 {
		b.keep(b.outputs[:i])
	}
	for _, o := range b.outputs {
		o.fromPast = false
	}
}

// A Refusal names the call that sent a record which the broker will not take.
// That call's sends, and those of the later ones, have been dropped, so the
// partition must be read again.
type Refusal struct {
	listener.TopicPartition
	Offsets []int64          // of the call's records
	History *failure.History // of the first of them
	// Gone says that the partition has been given up, or its topic replaced. The
	// records cannot be read again, and the fields below are unset.
	Gone       bool
	From       ledger.Position // where to read again
	UndoesSeek bool            // the call came before a seek, which would pass over its failure
}

// refuse returns the refusal of r.Records[index].
func (r *Request) refuse(index int) *Refusal {
	for _, part := range r.parts {
		for _, out := range part.outputs {
			if index -= len(out.sends); index < 0 {
				return part.p.refuse(out)
			}
		}
	}
	return nil
}

func (p *Partition) refuse(out *output) *Refusal {
	r := &Refusal{TopicPartition: p.name, Offsets: out.offsets, History: out.history, Gone: p.removed || out.topicID != p.topicID}
	if r.Gone {
		p.outbox.remove([]*output{out})
		return r
	}
	if r.UndoesSeek = out.fromPast; r.UndoesSeek {
		p.outbox.undoSeek()
	}
	from, outputs := p.outbox.upTo(out.before)
	p.outbox.keep(outputs)
	r.From, p.lowest = from, min(p.lowest, from.Offset) // the aborted request had raised it
	return r
}
