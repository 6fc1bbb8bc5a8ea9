//go:build cgo

package rdkafka

import (
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// guards undo a fault of librdkafka. If anything overtakes its search for a
// partition's earliest offset, it repeats the search half a second later and
// reads from there, even in a later assignment. No search can be seen from
// here, so every assigned partition is guarded. The zero value guards none.
type guards struct {
	all  map[listener.TopicPartition]*guard
	last *guard // records come in runs, so this saves nearly every lookup
}

// A guard knows where a partition's next record must not be before.
type guard driver.Offset

// start notes that a partition is to be read from an offset, which may be None.
func (gs *guards) start(at driver.Offset) {
	if gs.all == nil {
		gs.all = map[listener.TopicPartition]*guard{}
	}
	gs.all[at.TopicPartition], gs.last = new(guard(at)), nil
}

func (gs *guards) stop(p listener.TopicPartition) {
	delete(gs.all, p)
	gs.last = nil
}

// of returns the guard of p, or nil.
func (gs *guards) of(p listener.TopicPartition) *guard {
	if gs.last == nil || gs.last.TopicPartition != p {
		gs.last = gs.all[p]
	}
	return gs.last
}

// pass notes that the partition has been read up to next.
func (g *guard) pass(next int64, epoch int32) {
	if g != nil {
		g.Offset, g.Epoch = next, max(epoch, g.Epoch)
	}
}

func (c *consumer) Seek(to driver.Offset) error {
	if c.closed {
		return errClosed
	}
	c.ordered = time.Now()
	if err := firstError(c.raw.SeekPartitions([]kafka.TopicPartition{offsetOut(to)})); err != nil {
		return describe(fmt.Sprintf("seek to offset %d", to.Offset), err)
	}
	c.guards.start(to)
	return nil
}

// strayed reports whether a record comes from a repeated search, and if so
// seeks back to the right place.
func (c *consumer) strayed(p listener.TopicPartition, offset int64, epoch int32) bool {
	g := c.guards.of(p)
	// Going back is right after a new leader has cut the log, and from an
	// offset that is past its end.
	if g != nil && offset < g.Offset && (g.Epoch == driver.None || epoch <= g.Epoch) {
		if _, end := c.Bounds(p); g.Offset <= end {
			// If this fails, the next record brings us here again.
			_ = c.Seek(driver.Offset{TopicPartition: p, Offset: g.Offset, Epoch: driver.None})
			return true
		}
	}
	g.pass(offset+1, epoch)
	return false
}
