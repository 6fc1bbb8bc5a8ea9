package reset

import (
	"fmt"
	"math"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/driver"
)

// A Target says where a reset takes each partition. The zero value is offset 0.
type Target struct {
	kind kind
	n    int64
}

type kind int

const (
	absolute kind = iota // n is an offset
	relative             // n is added to the committed offset
	moment               // n is as Cluster.OffsetsAt takes it
)

// Earliest is the first offset that a partition still has.
func Earliest() Target { return Target{moment, driver.Earliest} }

// Latest is the end of a partition, short of any open transaction.
func Latest() Target { return Target{moment, driver.Latest} }

// ToTime is the first record at or after t.
func ToTime(t time.Time) Target { return Target{moment, t.UnixMilli()} }

// ToOffset is the same offset in every partition.
func ToOffset(offset int64) Target { return Target{absolute, offset} }

// By is n offsets after the committed one, or before it if n is negative.
func By(n int64) Target { return Target{relative, n} }

// in returns the offset of s nearest to the target, and why it is not the target
// itself. found is the broker's answer for a moment.
func (t Target) in(s cluster.Span, committed, found int64) (offset int64, note string) {
	want := t.n
	switch t.kind {
	case relative:
		want = committed + min(t.n, math.MaxInt64-committed)
	case moment:
		if want = found; found == driver.None {
			return s.End, "no record is that late, so the end"
		}
	}
	switch {
	case want > s.End:
		return s.End, fmt.Sprintf("%d is past the end", want)
	case want < s.First:
		return s.First, fmt.Sprintf("%d is before the earliest", want)
	}
	return want, ""
}
