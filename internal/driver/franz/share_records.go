package franz

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
)

// appendAcquired appends the offsets that an answer locks for the member. The answer's
// batches may hold other records too. An offset is a gap only if a batch that has been
// decoded ends after it, or if the answer is whole: in a compacted topic the broker locks
// offsets between two batches, and leaves out the second.
func appendAcquired(to []driver.Acquired, p driver.SharePartition, answer *kmsg.ShareFetchResponseTopicPartition, d *decoder) ([]driver.Acquired, error) {
	ranges := answer.AcquiredRecords
	if len(ranges) == 0 {
		return to, nil
	}
	slices.SortFunc(ranges, func(a, b kmsg.ShareFetchResponseTopicPartitionAcquiredRecord) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	// The broker has left the records of aborted transactions out of the ranges.
	c, _, _ := newChunk(&kmsg.FetchResponseTopicPartition{RecordBatches: answer.Records}, position{ranges[0].FirstOffset, driver.None}, false)
	defer c.endBatch(d)
	whole := c.size > 0 && c.size == len(answer.Records)
	for _, r := range ranges {
		for offset := r.FirstOffset; offset <= r.LastOffset; offset++ {
			if err := c.advance(offset, d); err != nil {
				return to, unreadable(p.TopicPartition, offset, err)
			}
			a := driver.Acquired{Message: driver.Message{TopicPartition: p.TopicPartition, Offset: offset, Epoch: driver.None}, TopicID: p.TopicID, Deliveries: int(r.DeliveryCount)}
			switch {
			case len(c.records) > 0 && c.records[0].Offset == offset:
				c.take(&a.Message, d)
			case offset < c.after.offset || whole:
				a.Gap = true
			default:
				return to, nil // its lock runs out, and it is delivered again
			}
			to = append(to, a)
		}
	}
	return to, nil
}

// advance passes over the records before offset, and decodes batches until the chunk has
// a record at or after it, or is used up.
func (c *chunk) advance(offset int64, d *decoder) error {
	for {
		for len(c.records) > 0 && c.records[0].Offset < offset {
			if c.records = c.records[1:]; len(c.records) == 0 {
				c.endBatch(d)
			}
		}
		if len(c.records) > 0 || len(c.data) == 0 || offset < c.after.offset {
			return nil
		}
		if err := c.decode(d); err != nil {
			return err
		}
	}
}
