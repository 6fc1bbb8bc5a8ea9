// Package ledger tracks which records of a partition are unfinished, and so
// which offset is safe to commit. Offsets may have gaps.
package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/harken/harken/internal/engine/marks"
)

// A Position is the next offset to read, with the leader epoch of the record
// before it. Either is -1 when unknown.
type Position struct {
	Offset int64
	Epoch  int32
}

type state uint8

const (
	pending  state = iota // waits for a call, or is in one
	unacked               // its call has returned; waits for an ack
	finished              // waits to be swept out
)

type line struct {
	offset int64
	before Position // what may be committed while this record is the first unfinished
	polled time.Duration
	size   int32
	state  state
}

// A Ledger follows one partition from one starting position. Its memory grows
// with the unfinished records only.
type Ledger struct {
	lines     []line // ascending; those before head are finished, and lines[head] is not
	head      int
	open      int
	unacked   int
	bytes     int
	end       Position      // after the last record added or skipped
	top       int64         // one past the highest finished offset
	inherited []marks.Range // finished by an earlier owner, and not yet reached
}

// New returns a ledger that starts at start, where an earlier owner has
// already finished the offsets in done.
func New(start Position, done []marks.Range) Ledger {
	return Ledger{end: start, inherited: done}
}

// Open returns the number of unfinished records.
func (l *Ledger) Open() int { return l.open }

// Unacked returns how many of the unfinished records wait only for an ack.
func (l *Ledger) Unacked() int { return l.unacked }

// Bytes returns the size of the unfinished records.
func (l *Ledger) Bytes() int { return l.bytes }

// End returns the position after everything added or skipped.
func (l *Ledger) End() Position { return l.end }

// Safe returns the position that may be committed.
func (l *Ledger) Safe() Position {
	if l.open > 0 {
		return l.lines[l.head].before
	}
	return l.end
}

// Oldest returns the first unfinished record's offset and the time it was added.
func (l *Ledger) Oldest() (offset int64, polled time.Duration, ok bool) {
	if l.open == 0 {
		return 0, 0, false
	}
	return l.lines[l.head].offset, l.lines[l.head].polled, true
}

// OldestIsUnacked reports whether the first unfinished record waits only for an ack.
func (l *Ledger) OldestIsUnacked() bool { return l.open > 0 && l.lines[l.head].state == unacked }

// Inherited reports whether an earlier owner finished offset, which is at or
// after End.
func (l *Ledger) Inherited(offset int64) bool {
	l.forget(offset)
	return len(l.inherited) > 0 && l.inherited[0].From <= offset
}

func (l *Ledger) forget(below int64) {
	for len(l.inherited) > 0 && l.inherited[0].To <= below {
		l.inherited = l.inherited[1:]
	}
}

// Add notes an unfinished record, at or after End.
func (l *Ledger) Add(offset int64, epoch int32, size int, now time.Duration) {
	before := l.end
	if before.Offset < 0 {
		before = Position{offset, -1}
	}
	if len(l.lines) == cap(l.lines) && l.open <= len(l.lines)/2 {
		if l.lines, l.head = l.lines[:copy(l.lines, l.lines[l.head:])], 0; len(l.lines) > l.open {
			l.lines = slices.DeleteFunc(l.lines, func(n line) bool { return n.state == finished })
		}
	}
	l.lines = append(l.lines, line{})
	n := &l.lines[len(l.lines)-1] // filled in where it lies, which is measurably faster than a copy
	n.offset, n.before, n.polled, n.size = offset, before, now, int32(size)
	l.open++
	l.bytes += size
	l.end = Position{offset + 1, epoch}
	l.forget(l.end.Offset)
}

// Skip moves End forward to a position over offsets that need no handling.
func (l *Ledger) Skip(to Position) {
	l.end, l.top = to, to.Offset
	l.forget(to.Offset)
}

func (l *Ledger) find(offset int64) *line {
	live := l.lines[l.head:]
	if len(live) > 0 && live[0].offset == offset {
		return &live[0]
	}
	i, ok := slices.BinarySearchFunc(live, offset, func(n line, o int64) int { return cmp.Compare(n.offset, o) })
	if !ok || live[i].state == finished {
		return nil
	}
	return &live[i]
}

// Before returns the position just before an unfinished record, and false for
// any other offset.
func (l *Ledger) Before(offset int64) (Position, bool) {
	if n := l.find(offset); n != nil {
		return n.before, true
	}
	return Position{}, false
}

// AwaitAck notes that a record's call has returned without finishing it, and reports
// whether it is unfinished.
func (l *Ledger) AwaitAck(offset int64) bool {
	n := l.find(offset)
	if n != nil && n.state == pending {
		n.state = unacked
		l.unacked++
	}
	return n != nil
}

// Finish finishes a record and reports whether it was unfinished.
func (l *Ledger) Finish(offset int64) bool {
	n := l.find(offset)
	if n == nil {
		return false
	}
	if n.state == unacked {
		l.unacked--
	}
	n.state = finished
	l.open--
	l.bytes -= int(n.size)
	l.top = max(l.top, offset+1)
	for l.head < len(l.lines) && l.lines[l.head].state == finished {
		l.head++
	}
	return true
}

// FinishThrough finishes every record up to and including offset, and reports
// whether any was unfinished.
func (l *Ledger) FinishThrough(offset int64) bool {
	was := l.open
	for l.open > 0 && l.lines[l.head].offset <= offset {
		l.Finish(l.lines[l.head].offset)
	}
	return l.open < was
}

// Span returns how far finished records reach beyond the first unfinished one.
func (l *Ledger) Span() int64 {
	if l.open == 0 {
		return 0
	}
	return max(l.top-l.lines[l.head].offset, 0)
}

// Marks appends to done the finished offsets beyond Safe, in the form that
// [marks.Encode] takes. Offsets that hold no record may count as finished.
func (l *Ledger) Marks(done []marks.Range) []marks.Range {
	add := func(from, to int64) {
		switch n := len(done); {
		case from >= to:
		case n > 0 && done[n-1].To == from:
			done[n-1].To = to
		default:
			done = append(done, marks.Range{From: from, To: to})
		}
	}
	if l.Span() > 0 {
		from := l.lines[l.head].offset + 1
		for _, n := range l.lines[l.head+1:] {
			if n.offset >= l.top {
				break
			}
			if n.state != finished {
				add(from, n.offset)
				from = n.offset + 1
			}
		}
		add(from, l.top)
	}
	for _, r := range l.inherited {
		add(max(r.From, l.end.Offset), r.To)
	}
	return done
}
