package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

const (
	pollRecords = 500
	pollWait    = 250 * time.Millisecond // how often a read looks at the time
)

// Read calls each with the committed records of a span, in order. It joins no
// group and commits nothing.
func (c *Cluster) Read(ctx context.Context, s Span, each func(driver.Message) error) error {
	if s.First >= s.End {
		return nil
	}
	// A fetch that waits at the end of one partition holds up the first fetch of the next.
	if err := c.openReader(ctx, map[string]string{"fetch.wait.max.ms": "20"}); err != nil {
		return err
	}
	return c.read(ctx, map[listener.TopicPartition]int64{s.TopicPartition: s.First}, c.timeout,
		func(m driver.Message) (done bool, err error) {
			// The last offsets may be transaction markers, or compacted away.
			if m.End || m.Offset >= s.End {
				return m.Offset >= s.End, nil
			}
			return m.Offset == s.End-1, each(m)
		},
		func(last error) error {
			err := fmt.Errorf("reading %s partition %d: %w", s.Topic, s.Partition, context.DeadlineExceeded)
			if last != nil {
				return fmt.Errorf("%w: %w", err, last)
			}
			return fmt.Errorf("%w: no answer from its leader", err)
		})
}

// Follow calls each with the committed records from the given offsets on, until
// ctx ends or no broker answers.
func (c *Cluster) Follow(ctx context.Context, from map[listener.TopicPartition]int64, each func(driver.Message) error) error {
	// A reader that Read has made would ask an idle broker 50 times a second.
	closeConsumer(c.reader)
	c.reader = nil
	if err := c.openReader(ctx, nil); err != nil {
		return err
	}
	return c.read(ctx, from, c.timeout/2,
		func(m driver.Message) (done bool, err error) {
			if m.End {
				return false, nil
			}
			return false, each(m)
		},
		func(error) error {
			ctx, cancel := context.WithTimeout(ctx, c.timeout)
			defer cancel()
			return c.reader.Ping(ctx)
		})
}

// openReader connects the reader, unless an earlier read has.
func (c *Cluster) openReader(ctx context.Context, properties map[string]string) (err error) {
	if c.reader == nil {
		c.reader, err = c.connect(ctx, "", properties)
	}
	return err
}

// read passes messages to each until it is done or fails. Whenever none has come
// for idleAfter, read calls idle with the last error that the driver is getting
// over by itself, if any, and ends if idle fails.
func (c *Cluster) read(ctx context.Context, from map[listener.TopicPartition]int64, idleAfter time.Duration,
	each func(driver.Message) (done bool, err error), idle func(last error) error,
) (err error) {
	var starts []driver.Offset
	for p, offset := range from {
		starts = append(starts, driver.Offset{TopicPartition: p, Offset: offset, Epoch: driver.None})
	}
	if err := c.reader.Assign(starts); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, c.reader.Unassign(slices.Collect(maps.Keys(from)))) }()

	var last error
	batch := driver.Batch{MaxRecords: pollRecords}
	for heard := time.Now(); ctx.Err() == nil; batch.Reset() {
		wait, cancel := context.WithTimeout(ctx, pollWait)
		pollErr := c.reader.Poll(wait, &batch)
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
