package driver

import (
	"context"
	"time"

	"github.com/harken/harken/listener"
)

// A Sharing driver can also take part in share groups.
type Sharing interface {
	// NewShareConsumer returns a consumer for a share group that has not yet joined it.
	// If group is "", Heartbeat and Send must not be called.
	NewShareConsumer(s Settings, group string) (ShareConsumer, error)
}

// A ShareConsumer carries the requests of one member of a share group. It starts no
// goroutine, and acknowledges nothing by itself.
type ShareConsumer interface {
	// Connect is [Consumer.Connect].
	Connect(ctx context.Context) error
	// Heartbeat joins the group, or keeps the member in it, and returns what the member
	// is to read of topics. It makes one try, and a forbidden topic does not fail it. If
	// only the coordinator fails, it returns the last assignment, with the present leaders,
	// beside the error. One goroutine at a time may call it.
	Heartbeat(ctx context.Context, topics []string) (ShareAssignment, error)
	// Send makes one request in the member's session with a broker, and never repeats it.
	// Requests to one broker must not overlap. After an error the session has ended,
	// and its locks must be taken as lost; the next fetch opens another.
	Send(ctx context.Context, r *ShareRequest) (ShareResponse, error)
	// Close ends every session, which releases the records that are still locked, leaves
	// the group and frees the consumer. No Heartbeat or Send may be under way.
	Close(ctx context.Context) error

	Cluster
	ShareAdmin
}

// A ShareAdmin answers questions about any share group, and changes its settings. It tries
// again as a [Cluster] does. A group that does not exist has no members and no offsets.
type ShareAdmin interface {
	// CheckShareGroups returns a Misconfigured error unless the cluster offers share
	// groups, with the renewal of locks.
	CheckShareGroups(ctx context.Context) error
	// ShareGroups returns the names of the share groups, sorted.
	ShareGroups(ctx context.Context) ([]string, error)
	// ShareMembers returns the members of a share group. Several may have one partition.
	ShareMembers(ctx context.Context, group string) ([]Member, error)
	// ShareOffsets returns how far a share group has come in each partition that it has
	// begun to read, in no order.
	ShareOffsets(ctx context.Context, group string) ([]ShareOffset, error)
	// GroupConfig returns a group's settings, as far as the brokers show their values, once
	// all that answer agree on which are the group's own.
	GroupConfig(ctx context.Context, group string) (map[string]Setting, error)
	// SetGroupConfig sets some of a group's settings, and leaves the others.
	SetGroupConfig(ctx context.Context, group string, values map[string]string) error
	// BrokerConfig returns the settings of one of the cluster's brokers.
	BrokerConfig(ctx context.Context) (map[string]Setting, error)
}

// A Setting is the value of one of a group's or a broker's settings.
type Setting struct {
	Value string
	Own   bool // it was set for this group, and is no default
}

// A SharePartition names a partition of one topic, and not of another of the same name.
type SharePartition struct {
	listener.TopicPartition
	TopicID TopicID
}

// A ShareOffset is how far a share group has come in a partition.
type ShareOffset struct {
	SharePartition
	// Start is an offset before which every record is finished. The broker stores it
	// late, so it may stay behind while no record is finished.
	Start int64
	Lag   int64 // the offsets from Start on that are not finished, or None
	// Unknown says that the broker cannot tell at present. Start and Lag then mean nothing.
	Unknown bool
}

// A ShareAssignment is the answer to a heartbeat.
type ShareAssignment struct {
	// Partitions are in order of topic and number.
	Partitions []AssignedPartition
	// Unreadable says why some of the subscribed topics cannot be read.
	Unreadable map[string]error
	// Interval is the time until the next heartbeat is due.
	Interval time.Duration
}

// An AssignedPartition is a partition with the broker that leads it, or None.
type AssignedPartition struct {
	SharePartition
	Leader int32
}

// An AckType says what becomes of a locked record. The values are the protocol's.
type AckType int8

// The types of acknowledgement. Rejecting a record is left out: Harken never does it.
const (
	AckGap     AckType = 0 // there is no record at the offset
	AckAccept  AckType = 1 // the record is finished
	AckRelease AckType = 2 // it is to be delivered again, unless that was its last delivery
	AckRenew   AckType = 4 // its lock starts again
)

// An Ack acknowledges one offset.
type Ack struct {
	Offset int64
	Type   AckType
}

// PartitionAcks are acks of one partition, in order of offset. The broker applies all or none.
type PartitionAcks struct {
	SharePartition
	Acks []Ack
}

// A ShareRequest acknowledges records, fetches others, or does both. One that fetches
// renews no lock, and acknowledges only in the partitions that it fetches.
type ShareRequest struct {
	Broker int32
	Acks   []PartitionAcks

	Fetch      []SharePartition // none, if it only acknowledges
	MaxRecords int              // the most offsets to acquire
	MaxBytes   int              // the broker sends at least one batch, whatever its size
	MaxWait    time.Duration    // for a first record
}

// A ShareResponse is a broker's answer to a ShareRequest.
type ShareResponse struct {
	LockDuration time.Duration
	Acquired     []Acquired
	// Refused says why a partition's acks were not applied. After a Retriable error
	// its locks are as they were. After any other they must be taken as lost.
	Refused map[SharePartition]error
	// Failed says why a partition could not be fetched. The class is Rebalancing if it
	// has another leader, and Unreadable if its records cannot be decoded.
	Failed map[SharePartition]error
}

// Acquired is an offset that the broker has locked for the member.
type Acquired struct {
	Message
	TopicID    TopicID
	Deliveries int // the broker's count, with this one
	// Gap says that the offset has no record to deliver, such as a transaction's marker.
	// An offset whose record could not be decoded is never a gap.
	Gap bool
}
