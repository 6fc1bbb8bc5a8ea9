package driver

import (
	"context"

	"github.com/harken/harken/listener"
)

// A Consumer reads partitions, as a member of a group or on its own.
//
// One goroutine, the poller, calls Connect, Subscribe, the methods of [Fetcher]
// and Close, one at a time. Any goroutine may call the other methods, also
// while the poller is in a call. A consumer uses Subscribe or Assign, never both.
type Consumer interface {
	// Connect waits until a broker answers. A refused login or an untrusted
	// certificate is returned at once. A closed connection is tried again, like
	// any other failure to connect. When ctx ends first, the error gives the last reason why
	// no broker was reached.
	Connect(ctx context.Context) error
	// Close waits for a commit under way, leaves the group without calling the
	// Rebalancer and frees the consumer. If ctx ends first, Close returns its
	// error and finishes in the background. All later calls fail.
	Close(ctx context.Context) error

	Fetcher
	Group
	Cluster
	GroupAdmin
}

// A Fetcher delivers the records of the assigned partitions.
//
// Each partition has a position, which [Rebalancer.Assigned] or Assign sets and
// Seek changes. Whatever pauses, resumes and rebalances of other partitions come
// between, Poll delivers every record from that position on, once and in order.
// It goes back only when the broker's log no longer reaches the position, and
// then to the earliest record or to where the log was truncated. Records of
// aborted transactions are left out, unless isolation.level says otherwise.
//
// A topic may be deleted and created again under its name. If a position has a
// TopicID, Poll never delivers a record or an End of another topic under it. It
// holds that partition back, and once it meets the new topic it returns a
// Retriable error whose Topic is set. A Seek without a TopicID keeps the id that
// the position had.
type Fetcher interface {
	// Assign adds partitions to those that are read, without joining the group.
	// They must not be assigned already, and start unpaused. An Offset of None is
	// the earliest record. Commit works as long as the group has no members.
	Assign(starts []Offset) error
	// Unassign stops reading partitions that Assign added, and ignores others.
	Unassign(ps []listener.TopicPartition) error
	// Poll waits until it has a message, the assignment has changed, an error
	// has come or ctx has ended; the end of ctx is no error. It adds to the empty
	// batch what has been fetched already, until the batch is full.
	//
	// When Poll returns, the batch holds only partitions that are assigned and
	// not paused. The batch counts even if there is an error. An error whose
	// class does not end the client is for information: the driver goes on trying.
	// After any other, no further record is delivered.
	//
	// A topic that may not be read gives a Rejected error whose Topic is set. It
	// is tried again, and the other topics go on. Checksums are checked unless
	// check.crcs is false, and a batch that fails the check is Unreadable.
	Poll(ctx context.Context, into *Batch) error
	// Pause stops fetching and delivering ps. What was fetched ahead may be
	// thrown away. Partitions that are not assigned are ignored, as in Resume.
	Pause(ps []listener.TopicPartition) error
	// Resume undoes Pause.
	Resume(ps []listener.TopicPartition) error
	// Seek sets the position of an assigned partition, paused or not. An Offset
	// of None is the earliest record. After a Retriable error the caller polls
	// and tries again.
	Seek(to Offset) error
	// Bounds returns a partition's first and end offsets as the last fetch
	// reported them, or None. It does no I/O.
	Bounds(p listener.TopicPartition) (first, end int64)
}

// A Group is a consumer's membership of its group, and that group's offsets.
// The driver commits nothing by itself.
type Group interface {
	// Subscribe sets or replaces the subscription. The member stays in the group
	// as long as Poll is called within every max.poll.interval.ms.
	Subscribe(topics []string, r Rebalancer) error
	// Committed returns the group's offsets, in the order of ps, once no open
	// transaction holds them. A partition without one has the Offset None.
	Committed(ctx context.Context, ps []listener.TopicPartition) ([]Offset, error)
	// Commit stores offsets with their epochs and metadata. Unless ctx has
	// ended, it returns only once the request can no longer be sent again, so a
	// later commit is never overtaken by it. If the broker stored some offsets
	// and refused others, the error is a [*CommitError]. A partition of a deleted
	// topic neither fails nor delays the others. Metadata of more than
	// [MaxMetadata] bytes is refused as TooLarge without being sent.
	Commit(ctx context.Context, offsets []Offset) error
	// Membership captures the member's generation, with which the broker fences
	// a transaction of a member that has lost its partitions.
	Membership() (Membership, error)
}

// A Rebalancer is told of changes to the assignment. Its methods are called one
// at a time, only while a Poll is under way, and that Poll does not return
// before they have. They may take long, and other goroutines may commit and
// query meanwhile. The group's rebalance waits for them.
type Rebalancer interface {
	// Assigned is called after every join, with the partitions that are new,
	// which may be none. It returns the position of each; an Offset of None is
	// the earliest record. They start unpaused, whatever they were before. A static
	// member is not given topics that only its last process subscribed to.
	Assigned(ps []listener.TopicPartition) []Offset
	// Revoked returns once ps may go to another member. Commits are accepted
	// until then.
	Revoked(ps []listener.TopicPartition)
	// Lost reports that ps may belong to another member already.
	Lost(ps []listener.TopicPartition)
}

// A Membership is a member's standing in its group at one moment. Only the
// driver that made it can read it.
type Membership interface{ Group() string }
