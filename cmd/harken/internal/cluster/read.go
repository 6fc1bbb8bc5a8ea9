package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

const (
	pollRecords = 500
	pollBytes   = 8 << 20
	pollWait    = 250 * time.Millisecond // how often a read looks at the time
)

// Read calls each with the committed records of a span, in order. It joins no
// group and commits nothing.
func (c *Cluster) Read(ctx context.Context, s Span, each func(driver.Message) error) error {
	return c.ReadAll(ctx, []Span{s}, each)
}

// ReadAll is Read for spans of different partitions, whose records it interleaves.
func (c *Cluster) ReadAll(ctx context.Context, spans []Span, each func(driver.Message) error) error {
	from, ends := map[listener.TopicPartition]int64{}, map[listener.TopicPartition]int64{}
	for _, s := range spans {
		if s.First < s.End {
			from[s.TopicPartition], ends[s.TopicPartition] = s.First, s.End
		}
	}
	if len(from) == 0 {
		return nil
	}
	reader, err := c.readers.take(ctx, func() (driver.Consumer, error) {
		// A fetch that waits at the end of one partition holds up the first fetch of the next.
		return c.connect(ctx, "", map[string]string{"fetch.wait.max.ms": "20"})
	})
	if err != nil {
		return err
	}
	var eachErr error
	err = read(ctx, reader, from, c.timeout,
		func(m driver.Message) (done bool, _ error) {
			end, unfinished := ends[m.TopicPartition]
			if !unfinished {
				return false, nil
			}
			next := m.Offset // the last offsets may be transaction markers, or compacted away
			if !m.End && m.Offset < end {
				next, eachErr = m.Offset+1, each(m)
			}
			if next < end || eachErr != nil {
				return false, eachErr
			}
			// Left assigned, it would be read on to its end while the others wait their turn.
			delete(ends, m.TopicPartition)
			return len(ends) == 0, reader.Unassign([]listener.TopicPartition{m.TopicPartition})
		},
		func(last error) error {
			s := spans[slices.IndexFunc(spans, func(s Span) bool { return ends[s.TopicPartition] > 0 })]
			err := fmt.Errorf("reading %s partition %d: %w", s.Topic, s.Partition, context.DeadlineExceeded)
			if last != nil {
				return fmt.Errorf("%w: %w", err, last)
			}
			return fmt.Errorf("%w: no answer from its leader", err)
		})
	c.readers.put(reader, err == nil || eachErr != nil || ctx.Err() != nil)
	return err
}

// ErrNoRecord is in the error for an offset that holds no record.
var ErrNoRecord = errors.New("no record")

// Record returns the record at an offset.
func (c *Cluster) Record(ctx context.Context, p listener.TopicPartition, offset int64) (record driver.Message, err error) {
	ps, err := c.ChoosePartitions(ctx, p.Topic, &p.Partition)
	if err != nil {
		return record, err
	}
	spans, err := c.Spans(ctx, ps)
	if err != nil {
		return record, err
	}
	if s := spans[0]; offset < s.First || offset >= s.End {
		return record, fmt.Errorf("%v has %w at offset %d; it starts at %d and ends before %d", p, ErrNoRecord, offset, s.First, s.End)
	}
	found := false
	err = c.Read(ctx, Span{p, offset, offset + 1}, func(m driver.Message) error {
		record, found = m, true
		return nil
	})
	if err == nil && !found {
		err = fmt.Errorf("offset %d of %v holds %w: it was compacted away or aborted, or ends a transaction", offset, p, ErrNoRecord)
	}
	return record, err
}

// Follow calls each with the committed records from the given offsets on, until
// ctx ends or no broker answers.
func (c *Cluster) Follow(ctx context.Context, from map[listener.TopicPartition]int64, each func(driver.Message) error) error {
	// One of Read's clients would ask an idle broker 50 times a second.
	reader, err := c.connect(ctx, "", nil)
	if err != nil {
		return err
	}
	defer closeConsumer(reader)
	return read(ctx, reader, from, c.timeout/2,
		func(m driver.Message) (done bool, err error) {
			if m.End {
				return false, nil
			}
			return false, each(m)
		},
		func(error) error {
			ctx, cancel := context.WithTimeout(ctx, c.timeout)
			defer cancel()
			return reader.Ping(ctx)
		})
}

// read passes messages to each until it is done or fails. Whenever none has come
// for idleAfter, read calls idle with the last error that the driver is getting
// over by itself, if any, and ends if idle fails.
func read(ctx context.Context, reader driver.Consumer, from map[listener.TopicPartition]int64, idleAfter time.Duration,
	each func(driver.Message) (done bool, err error), idle func(last error) error,
) (err error) {
	var starts []driver.Offset
	for p, offset := range from {
		starts = append(starts, driver.Offset{TopicPartition: p, Offset: offset, Epoch: driver.None})
	}
	if err := reader.Assign(starts); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, reader.Unassign(slices.Collect(maps.Keys(from)))) }()

	var last error
	batch := driver.Batch{MaxRecords: pollRecords, MaxBytes: pollBytes}
	for heard := time.Now(); ctx.Err() == nil; batch.Reset() {
		wait, cancel := context.WithTimeout(ctx, pollWait)
		pollErr := reader.Poll(wait, &batch)
		cancel()
		for _, m := range batch.Messages {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if done, err := each(m); done || err != nil {
				return err
			}
		}
		last = cmp.Or(pollErr, last)
		switch {
		case driver.ClassOf(pollErr) != driver.Retriable:
			return fmt.Errorf("reading: %w", pollErr)
		case len(batch.Messages) > 0:
			heard, last = time.Now(), nil
		case time.Since(heard) > idleAfter:
			if err := idle(last); err != nil {
				return err
			}
			heard = time.Now()
		}
	}
	return ctx.Err()
}
