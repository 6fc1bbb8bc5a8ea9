package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// A Commit is one commit request that a client sent. The zero value is not accepted.
type Commit struct {
	Time            time.Time // of its arrival
	Group, Member   string
	Generation      int32    // the member's epoch under the Consumer protocol
	TransactionalID string   // "" outside a transaction
	Offsets         []Offset // by topic and partition
	// Answered is false while the request is held, and for good if its
	// connection ended first. An answer that a fault dropped counts.
	Answered bool
}

// Accepted reports whether every offset was answered without an error. In a
// transaction, the offsets still count only if it commits.
func (c Commit) Accepted() bool {
	return c.Answered && !slices.ContainsFunc(c.Offsets, func(o Offset) bool { return o.Code != 0 })
}

// An Offset is a group's position in one partition. The zero value is offset 0,
// not the lack of one.
type Offset struct {
	Topic       string
	Partition   int32
	Offset      int64 // the next to read; -1 if there is none
	LeaderEpoch int32 // -1 if there is none
	Metadata    string
	Code        ErrorCode // in a Commit, the answer for this partition
}

// Commits returns the commit requests of a group, accepted or not, in the order
// in which they reached [Broker.Addrs]. It works after Close too.
func (b *Broker) Commits(group string) []Commit {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	var commits []Commit
	for _, c := range b.proxy.Commits(ctx, group) {
		offsets := make([]Offset, len(c.Offsets))
		for i, o := range c.Offsets {
			offsets[i] = Offset{o.Topic, o.Partition, o.Offset, o.LeaderEpoch, o.Metadata, ErrorCode(o.Code)}
		}
		slices.SortFunc(offsets, func(a, b Offset) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		commits = append(commits, Commit{c.Time, c.Group, c.Member, c.Generation, c.TransactionalID, offsets, c.Answered})
	}
	return commits
}

// Committed returns the offset that the broker holds for a group and partition.
// An offset in an open transaction is not yet held. For a share group it is an offset
// before which every record is finished.
func (b *Broker) Committed(group, topic string, partition int32) (o Offset) {
	b.t.Helper()
	b.do(fmt.Sprintf("fetch the offset of group %q in %q [%d]", group, topic, partition), func(ctx context.Context) error {
		return until(ctx, func() (err error) {
			o, err = b.committed(ctx, group, topic, partition)
			return err
		})
	})
	return o
}

// WaitCommit waits until the group's committed offset is at least offset, and returns it.
func (b *Broker) WaitCommit(group, topic string, partition int32, offset int64) (o Offset) {
	b.t.Helper()
	b.wait(fmt.Sprintf("wait for group %q to commit %d in %q [%d]", group, offset, topic, partition), func(ctx context.Context) (err error) {
		o, err = b.committed(ctx, group, topic, partition)
		if err == nil && o.Offset < offset {
			return pendingError(fmt.Sprintf("it is at %d", o.Offset))
		}
		return err
	})
	return o
}

// SetCommitted commits an offset for a group, which must have no members.
func (b *Broker) SetCommitted(group, topic string, partition int32, offset int64, metadata string) {
	b.t.Helper()
	b.do(fmt.Sprintf("set the offset of group %q in %q [%d]", group, topic, partition), func(ctx context.Context) error {
		meta, err := describeTopic(ctx, b.client, topic)
		if err != nil {
			return err
		}
		if partition < 0 || int(partition) >= len(meta.Partitions) {
			return fmt.Errorf("no such partition: use 0 to %d", len(meta.Partitions)-1)
		}
		var offsets kadm.Offsets
		offsets.Add(kadm.Offset{Topic: topic, Partition: partition, At: offset, LeaderEpoch: -1, Metadata: metadata})
		err = until(ctx, func() error { return b.admin.CommitAllOffsets(ctx, group, offsets) })
		if errors.Is(err, kerr.UnknownMemberID) {
			return fmt.Errorf("stop the group's members first: %w", err)
		}
		return err
	})
}

func (b *Broker) committed(ctx context.Context, group, topic string, partition int32) (Offset, error) {
	o := Offset{Topic: topic, Partition: partition, Offset: -1, LeaderEpoch: -1}
	resps, err := b.admin.FetchOffsets(ctx, group)
	if r, ok := resps.Lookup(topic, partition); ok && err == nil {
		o.Offset, o.LeaderEpoch, o.Metadata, err = r.At, r.LeaderEpoch, r.Metadata, r.Err
	} else if err == nil || errors.Is(err, kerr.GroupIDNotFound) { // it may be a share group
		o.Offset, err = b.shareOffset(ctx, group, topic, partition), nil
	}
	return o, err
}
