package dlt

import (
	"slices"

	"github.com/harken/harken/cmd/harken/internal/cluster"
)

// A coverage says what a partition holds, and what of that a scan has yet to read.
type coverage struct {
	bounds cluster.Span
	unread []cluster.Span // in order, and none is empty
}

func newCoverage(bounds cluster.Span) coverage {
	return coverage{bounds, withoutEmpty(bounds)}
}

func withoutEmpty(spans ...cluster.Span) []cluster.Span {
	return slices.DeleteFunc(spans, func(s cluster.Span) bool { return s.First >= s.End })
}

// extend takes in the partition's new bounds. It returns false if something that was read is gone.
func (c *coverage) extend(now cluster.Span) bool {
	old := c.bounds
	if now.First < old.First || now.End < old.End {
		return false
	}
	if now.First > old.First {
		if len(c.unread) == 0 || c.unread[0].First > old.First || c.unread[0].End < now.First {
			return false
		}
		c.unread[0].First = now.First
	}
	added := cluster.Span{TopicPartition: now.TopicPartition, First: old.End, End: now.End}
	c.bounds, c.unread = now, withoutEmpty(append(c.unread, added)...)
	return true
}

// take returns up to n of the last unread offsets before an offset or, if there are none, of
// the last of all. They then count as read. There must be an unread offset.
func (c *coverage) take(before, n int64) cluster.Span {
	if before <= c.unread[0].First {
		before = c.bounds.End
	}
	i := len(c.unread) - 1
	for c.unread[i].First >= before {
		i--
	}
	earlier, taken, later := c.unread[i], c.unread[i], c.unread[i]
	taken.End = min(taken.End, before)
	taken.First = max(taken.First, taken.End-n)
	earlier.End, later.First = taken.First, taken.End
	c.unread = slices.Replace(c.unread, i, i+1, withoutEmpty(earlier, later)...)
	return taken
}
