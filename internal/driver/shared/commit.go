package shared

import (
	"fmt"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// Refusals collects the partitions whose offsets one commit did not store. The
// zero value has none.
type Refusals struct{ all *driver.CommitError }

// Add records that p's offset was refused with err.
func (r *Refusals) Add(p listener.TopicPartition, err error) {
	err = &driver.Error{
		Class: driver.ClassOf(err), Code: driver.CodeOf(err), Topic: p.Topic,
		Err: fmt.Errorf("commit topic %q partition %d: %w", p.Topic, p.Partition, err),
	}
	if r.all == nil {
		r.all = &driver.CommitError{Refused: map[listener.TopicPartition]error{}, Err: err}
	}
	r.all.Refused[p] = err
}

// Sendable refuses the offsets whose metadata the protocol cannot carry, over
// which a broker would hang up, and returns the others in a new slice.
func (r *Refusals) Sendable(offsets []driver.Offset) []driver.Offset {
	sendable := make([]driver.Offset, 0, len(offsets))
	for _, o := range offsets {
		if len(o.Metadata) <= driver.MaxMetadata {
			sendable = append(sendable, o)
			continue
		}
		const code = driver.OffsetMetadataTooLarge
		r.Add(o.TopicPartition, &driver.Error{Class: code.Class(), Code: code, Err: fmt.Errorf(
			"the commit's metadata has %d bytes, and Kafka can carry %d at most; %s", len(o.Metadata), driver.MaxMetadata, code.Cure())})
	}
	return sendable
}

// Err returns a [*driver.CommitError], or nil if nothing was refused.
func (r *Refusals) Err() error {
	if r.all == nil {
		return nil
	}
	return r.all
}
