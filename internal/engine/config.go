package engine

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/pace"
)

// Config is a container's settings, checked and with defaults filled in.
type Config struct {
	Mode     ackmode.Mode
	AckCount int
	AckTime  time.Duration
	Async    bool
	Sink     Sink
	Marks    bool // commit metadata lists the records finished out of order
	TopicIDs bool // it names the topic
	Reports  bool // emit a RunOnCommit for each commit

	Batch     bool
	MaxPoll   int
	BatchWait time.Duration
	Workers   int
	Ordering  schedule.Ordering

	MaxInFlight      int
	MaxInFlightBytes int

	CommitTimeout time.Duration
	DrainTimeout  time.Duration
	IdleAfter     time.Duration

	failure.Retries
	Pacer         *pace.Member // may be nil
	CommitBackOff backoff.BackOff
	MaxDelay      time.Duration // the longest that a record may be not yet due
	NeedOffset    bool          // a partition with no offset to start at is an error

	// Context, which never ends, is the parent of the contexts of calls and hooks.
	Context context.Context
	// NewSource makes what a reading's records send their acks to.
	NewSource func(*schedule.Reading) delivery.Source
}

// A Sink is where a finished offset becomes durable.
type Sink uint8

// The sinks.
const (
	Kafka       Sink = iota // a plain offset commit
	Transaction             // a Kafka transaction, with what the records sent
	Store                   // a database row moved by each call; Kafka is told afterwards
)

// sinkTraits are all that the engine knows of a sink.
type sinkTraits struct {
	atomic        bool // a call's writes commit with its offsets, or not at all
	aborts        bool // a commit that fails is sure to have stored nothing
	keepsPosition bool // the position is read from the sink, and a seek must move it there
}

var traitsOf = [...]sinkTraits{
	Kafka:       {},
	Transaction: {atomic: true, aborts: true},
	Store:       {atomic: true, keepsPosition: true},
}
