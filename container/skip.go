package container

import (
	"context"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/engine/wanted"
)

// maxSkips is the most skips by Skip that may wait to be spent.
const maxSkips = 1_000

// Skip finishes one record of a partition that the container has, without handler or
// recoverer, also if the record is yet to be polled. A running call for it has its
// context ended, and the rest of that call's batch is delivered again. Nothing else is
// repeated or lost. The skip is logged and counted when it finishes the record.
//
// Skip returns within CommitTimeout, and never waits for a handler. It does nothing to
// a record that is finished, and refuses an offset beyond the partition's last record.
// Once a commit has passed the record the skip is spent, so a later Seek delivers it.
// Until then only this container knows of the skip; `harken skip` reaches every pod.
func (c *ListenerContainer) Skip(ctx context.Context, p TopicPartition, offset int64) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.CommitTimeout)
	defer cancel()
	if err := c.skip(ctx, p, offset); err != nil {
		return c.settings.named(fmt.Errorf("Skip: %v: %w", p, err))
	}
	return nil
}

func (c *ListenerContainer) skip(ctx context.Context, p TopicPartition, offset int64) error {
	members := c.running()
	owner := slices.IndexFunc(members, func(m groupMember) bool { return m.Owns(p) })
	if owner < 0 {
		return ErrNotAssigned
	}
	cluster := members[owner].Cluster()
	if cluster == nil {
		return ErrNotAssigned
	}
	described, err := cluster.DescribeTopics(ctx, p.Topic)
	if err != nil {
		return err
	}
	ends, err := cluster.HighWatermarks(ctx, []TopicPartition{p})
	if err != nil {
		return err
	}
	if offset < 0 || offset >= ends[0] { // a slip would otherwise drop a record that is yet to be written
		return fmt.Errorf("there is no record at offset %d; the partition ends before %d", offset, ends[0])
	}
	c.settings.controls.changeOwn(func(own *ownControls) {
		own.skips = slices.DeleteFunc(own.skips, (*wanted.Skip).Spent)
		if len(own.skips) == maxSkips {
			err = fmt.Errorf("%d skips wait for a commit to pass them, which is the limit; use Seek to pass over many records", maxSkips)
			return
		}
		own.skips = append(own.skips, &wanted.Skip{TopicPartition: p, Offset: offset, TopicID: described[p.Topic].ID.String()})
	})
	return err
}
