package rdkafka

import (
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/client"
	"github.com/harken/harken/listener"
)

// guards undo a fault of librdkafka. If a seek or a new assignment overtakes
// its search for a partition's earliest offset, it repeats the search half a
// second later and reads from there, often after one fetch from the right place.
type guards map[listener.TopicPartition]guard

// A guard knows where a partition's next record must not be before.
type guard struct {
	next    int64 // None while the earliest offset is being searched for
	epoch   int32 // of the last record, or None
	lasting bool  // a search was overtaken, so one good record proves nothing
}

// start notes that p is assigned at offset.
func (gs guards) start(p listener.TopicPartition, offset int64) {
	if _, searching := gs[p]; searching || offset < 0 {
		gs.seek(p, offset)
	}
}

// stop notes that p is revoked, which does not end a search.
func (gs guards) stop(p listener.TopicPartition) {
	if gs[p].next != client.None {
		delete(gs, p)
	}
}

func (gs guards) seek(p listener.TopicPartition, offset int64) {
	old := gs[p]
	gs[p] = guard{next: max(offset, client.None), epoch: client.None, lasting: old.lasting || old.next == client.None}
}

// pass notes that p has been read up to next.
func (gs guards) pass(p listener.TopicPartition, next int64, epoch int32) {
	if g := gs[p]; g.lasting {
		gs[p] = guard{next: next, epoch: max(epoch, g.epoch), lasting: true}
	} else {
		delete(gs, p)
	}
}

func (c *consumer) Seek(to client.Offset) error {
	if c.closed {
		return errClosed
	}
	if err := firstError(c.raw.SeekPartitions([]kafka.TopicPartition{offsetOut(to)})); err != nil {
		return describe(fmt.Sprintf("seek to offset %d", to.Offset), err)
	}
	c.guards.seek(to.TopicPartition, to.Offset)
	return nil
}

// strayed reports whether a record comes from a repeated search, and if so
// seeks back to the right place.
func (c *consumer) strayed(p listener.TopicPartition, offset int64, epoch int32) bool {
	g, ok := c.guards[p]
	if !ok {
		return false
	}
	// Going back is right after a new leader has cut the log, and from an
	// offset that is past its end.
	if offset < g.next && (g.epoch == client.None || epoch <= g.epoch) {
		if _, end := c.Bounds(p); g.next <= end {
			// If this fails, the next record brings us here again.
			_ = c.Seek(client.Offset{TopicPartition: p, Offset: g.next, Epoch: client.None})
			return true
		}
	}
	c.guards.pass(p, offset+1, epoch)
	return false
}
