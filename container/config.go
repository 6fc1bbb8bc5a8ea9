package container

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
	"github.com/harken/harken/producer"
)

// TopicPartition names one partition of a topic.
type TopicPartition = listener.TopicPartition

// An OffsetStore keeps offsets in the service's own database. See package pgstore.
type OffsetStore = offsetstore.Store

// An OAuthToken is a SASL/OAUTHBEARER credential.
type OAuthToken = producer.OAuthToken

// A Driver is the Kafka client library that a container runs on. The zero value is
// librdkafka, or franz-go in a build without cgo. Package container/franz returns
// franz-go in any build.
type Driver = producer.Driver

// Config describes a container. Brokers, the topics, one handler and, except with
// [NoGroup], Group are required; every other field has a default when it is zero. [New] copies it.
//
// With more than one worker or member, or with retry topics, the functions in
// a Config are called from several goroutines at once. Even with one, the hooks,
// OrderKey, CommitMetadata and OAuthToken may run while the handler does.
type Config struct {
	// Name names the container in logs, errors, settings and a service. Zero means Group.
	// If it is set, spans and metrics carry it too.
	Name string
	// Brokers are host:port addresses of some of the cluster's brokers.
	Brokers []string
	// Group is the consumer group, or the share group. With [NoGroup] there is none.
	Group string
	// GroupType is [ConsumerGroup] if zero.
	GroupType GroupType
	// Topics must exist when Run starts, or within StartTimeout. One that is later
	// deleted holds up no other, and is read from its start if it is created again.
	Topics []string
	// TopicPattern, instead of Topics, is a regular expression in Go's syntax
	// that must match a topic's whole name. New topics are looked for every
	// 10 seconds, or every topic.metadata.refresh.interval.ms if that is set.
	TopicPattern string
	// Partitions, instead of Topics, are read with no rebalancing. Their offsets
	// are committed to Group, which is not joined and must have no members.
	Partitions []TopicPartition
	// StartAt is where a partition without a committed offset starts. Zero means
	// the beginning, unless the property auto.offset.reset says otherwise. An
	// offset outside a partition means its nearer end. [NoGroup] passes over that
	// property, and reads a partition that is added later from its beginning. For a
	// [ShareGroup] it is a setting on the broker, which is made if the group has none.
	StartAt Position

	// Handler takes one record at a time. Set it or BatchHandler.
	Handler listener.Handler
	// BatchHandler takes up to MaxPollRecords records at a time.
	BatchHandler listener.BatchHandler

	// AckMode says when finished offsets are committed. Zero is [ackmode.Batch].
	AckMode ackmode.Mode
	// AckCount is the number of records in the modes Count and CountTime. Zero means 1.
	AckCount int
	// AckTime is the interval in the modes Time, CountTime and Auto. Zero means 5 s.
	AckTime time.Duration
	// AsyncCommits lets deliveries go on while a commit is under way, and sends
	// at most one in 20 ms. A stop and a revoke still wait for theirs; an Ack in
	// ManualImmediate does not.
	AsyncCommits bool
	// CommitTimeout is how long anyone waits for one commit, which is retried
	// in the background after that. Zero means 10 s.
	CommitTimeout time.Duration
	// CommitMetadata returns text to store with an offset, at most the broker's
	// offset.metadata.max.bytes (4,096). It takes the place of the marks that
	// keep records finished out of order from being repeated, and of the topic's
	// id, which keeps a late commit from applying to a new topic of the same name.
	CommitMetadata func(TopicPartition, int64) string

	// MaxPollRecords is the most records in one cycle, and in one batch. Zero means 500.
	MaxPollRecords int
	// BatchWait is how long the first record of a batch may wait for it to fill.
	// Zero takes what is there.
	BatchWait time.Duration

	// Concurrency is the number of group members in this container, at most
	// 1,000. Zero means 1.
	Concurrency int
	// Workers is the number of calls at a time in each member, at most 100,000.
	// Zero means 1.
	Workers int
	// Ordering says which records are handled one after another. Zero is [ByPartition].
	// A [ShareGroup] keeps no order.
	Ordering Ordering
	// OrderKey returns what [ByKey] keeps in order; nil means the record's key.
	// It runs before delivery and must be quick. A record that makes it panic
	// is recovered.
	OrderKey func(*listener.Record) []byte
	// MaxInFlight bounds the records that a member has given to its workers and
	// not finished, with the sends that it holds for a transaction. Its partitions
	// share it equally, but each has at least MaxPollRecords. Zero means 10,000.
	MaxInFlight int
	// MaxInFlightBytes bounds the keys, values and headers of the same. Each
	// partition may go over its quota by one record. What they leave holds records
	// that are read ahead. Zero means 64 MiB.
	MaxInFlightBytes int

	// RateLimit is the most records a second that the handler is called with, over all
	// members, retries and retry topics. A batch counts as its records, and is cut to fit.
	// A record that waits for it occupies no worker. Zero means no limit.
	RateLimit float64
	// Delay keeps a record from being delivered until its timestamp is this old. A
	// timestamp in the future holds it for no longer than Delay. Zero means none.
	Delay time.Duration
	// ControlTopic is a compacted topic from which the container takes an operator's
	// orders, such as those of `harken pause` and `harken skip`, and where it reports what
	// holds it up. It is read to its end before the first delivery. Groups may share one.
	// The command assumes Group + "-control". Zero means none.
	ControlTopic string

	// HandlerTimeout is a deadline on the context of each handler call. Zero means none.
	HandlerTimeout time.Duration
	// DrainTimeout is how long a stop or a revoke waits for running calls,
	// OnRevoked and outstanding acks together. Zero means 15 s.
	DrainTimeout time.Duration
	// StartTimeout is how long Run waits to reach a broker, and then for its
	// topics, before it returns an error. Starting transactions is given as
	// long again, and at least 30 s. Later outages are ridden out. Zero means 10 s.
	StartTimeout time.Duration
	// IdleAfter is how long a member goes without a record before it is idle: it
	// then commits what AckCount has left over, and calls OnIdle. Zero means 1 s.
	IdleAfter time.Duration
	// StuckAfter is how long a call or hook may run before Live fails. Zero means 5 minutes.
	StuckAfter time.Duration

	// ErrorHandler says what follows a failure. Zero means 10 attempts, after
	// which Run returns the error.
	ErrorHandler errorhandler.Policy
	// CreateTopics creates missing dead-letter and retry topics, with as many
	// partitions as their source, and the ControlTopic. Without it a missing one is
	// an error at start. It never creates one of Topics.
	CreateTopics bool
	// SendsTo names the topics that the handler or recoverer sends to. They must
	// exist when Run starts, and are never created. A [listener.SendError] for one
	// of them is an outage and uses no attempt, unless the message itself was refused.
	SendsTo []string

	// TransactionalID turns on Kafka transactions: what a call sends becomes
	// visible together with its offset. It is a prefix, to which the group and
	// the member's group.instance.id, or a random part, are added.
	TransactionalID string
	// OffsetStore runs each call in a database transaction that also moves its
	// offset. Nil keeps offsets in Kafka alone.
	OffsetStore OffsetStore

	// Hooks are told of rebalances, commits and idleness.
	Hooks Hooks
	// Logger also receives the driver's log. Nil means [slog.Default].
	Logger *slog.Logger
	// TracerProvider, MeterProvider and Propagator are OpenTelemetry's globals if nil.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	Propagator     propagation.TextMapPropagator

	// Driver is the Kafka client library. Zero means librdkafka, or franz-go in a
	// build without cgo. Package container/franz has the other choice.
	Driver Driver
	// Properties are settings for TLS, SASL and tuning, in librdkafka's names on
	// either driver. Java's names are translated; package properties loads them from
	// a file. They may also supply Brokers, Group, MaxPollRecords and TransactionalID,
	// and enable.auto.commit=true selects [ackmode.Auto].
	Properties map[string]string
	// OAuthToken supplies SASL/OAUTHBEARER tokens, at start and again before each expires.
	OAuthToken func(context.Context) (OAuthToken, error)
}

// Hooks are functions that a container calls; any may be nil. They may call Ack,
// Pause, Seek, Skip and Status, and without transactions [listener.Send]. Each member,
// those of retry topics included, calls OnCommit from one goroutine and the
// others from a second, one at a time. A panic in a hook ends Run.
type Hooks struct {
	// OnAssigned runs before any record of the partitions is delivered. A Seek
	// in it sets where reading starts. An error ends Run.
	OnAssigned func(context.Context, []TopicPartition) error
	// OnRevoked runs once the partitions' calls have ended, on a stop too, and
	// before the wait for acks and the last commit: a handler that buffers can
	// flush and ack here. An error ends Run, after that wait and that commit.
	OnRevoked func(context.Context, []TopicPartition) error
	// OnLost runs instead of OnRevoked when the partitions may have another
	// owner already, or the member's client has failed. Nothing more is committed
	// for them, so a handler that buffers should drop their records here.
	OnLost func(context.Context, []TopicPartition)
	// OnIdle runs every IdleAfter while a member has nothing to do, with its partitions.
	OnIdle func(context.Context, []TopicPartition)
	// OnCommit sees the outcome of every commit request, retries included. An
	// awaited commit is awaited until it has returned. If the broker refuses only
	// some partitions, the error is the first refusal, and the others are stored.
	OnCommit func([]Offset, error)
}

// An Offset is what a commit stores for one partition. It is a plain value,
// and the zero value names no partition.
type Offset struct {
	TopicPartition
	Offset   int64 // the next one to read
	Metadata string
}

// String returns the partition and offset, as in "orders-3@42".
func (o Offset) String() string {
	return o.TopicPartition.String() + "@" + strconv.FormatInt(o.Offset, 10)
}
