// Package control is the format of a control topic, and what its records add up to.
//
// The topic is compacted. Each key stands for one order to a group (order.go), or for one
// pod's report (report.go). Keys and values are JSON, and a tombstone withdraws what its
// key stood for. A [State] is the sum of the records of one group. The package does no I/O.
package control

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/harken/harken/internal/failure/topics"
	"github.com/harken/harken/listener"
)

// Version is that of the values that this package writes, and the latest that it reads. A
// field may be added without a new version if a reader that ignores it still does right.
const Version = 1

// MaxWorkers is the most workers that a member may have.
const MaxWorkers = 100_000

// maxText is the most bytes in an id or in the name of a person or a pod.
const maxText = 256

// DefaultTopic returns the control topic that the command assumes for a group.
func DefaultTopic(group string) string { return group + "-control" }

// TopicConfig returns the settings of a new control topic. Segments are closed daily,
// since the broker compacts only closed ones.
func TopicConfig() map[string]string {
	return map[string]string{"cleanup.policy": "compact", "segment.ms": "86400000"}
}

// A Kind says what a key stands for.
type Kind string

// The kinds of order.
const (
	Pause     Kind = "pause"
	Skip      Kind = "skip"
	Workers   Kind = "workers"
	RateLimit Kind = "rate-limit"
)

const reportKind Kind = "report"

// A Key is a record's key. Two orders with the same key cannot both be in force.
type Key struct {
	Group string `json:"group"`
	Kind  Kind   `json:"kind"`
	// Topic and Partition narrow a pause. With Offset they name the record of a skip.
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
	Offset    *int64 `json:"offset,omitempty"`
	// Name is the pod of a report. In a skip it is the order's ID, so that spending one
	// skip never overwrites a later one for the same record.
	Name string `json:"name,omitempty"`
}

// Encode returns the key's bytes.
func (k Key) Encode() []byte { return encode(k) }

// TopicPartition returns the partition of a key that has one.
func (k Key) TopicPartition() listener.TopicPartition {
	return listener.TopicPartition{Topic: k.Topic, Partition: *k.Partition}
}

// An Order is something that an operator wants of a group.
type Order struct {
	Key Key `json:"-"`
	// RawKey is the key as it was read. Compaction goes by these bytes, so a record that
	// withdraws or spends the order must have them.
	RawKey []byte `json:"-"`

	ID string    `json:"id"`
	By string    `json:"by,omitempty"`
	At time.Time `json:"at,omitzero"`

	Workers   int      `json:"workers,omitempty"`
	RateLimit *float64 `json:"rate_limit,omitempty"` // 0 lifts the limit of a Config
	TopicID   string   `json:"topic_id,omitempty"`   // of a skip
	// Spent, unless nil, says that the skip no longer applies.
	Spent *Spent `json:"spent,omitempty"`
}

// Spent is a pod's word that the commit has passed a skip.
type Spent struct {
	Pod string    `json:"pod"`
	At  time.Time `json:"at"`
	// CarriedOut is false if that pod found the record finished already, or its topic gone.
	CarriedOut bool `json:"carried_out"`
}

type version struct {
	Version int `json:"version"`
}

// Encode returns the value of the order's record.
func (o Order) Encode() []byte {
	return encode(struct {
		version
		Order
	}{version{Version}, o})
}

// encode is for values that are known to have a JSON form.
func encode[T any](v T) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return b
}

// String describes the order in a few words, as in "skip orders-3 offset 42".
func (o Order) String() string {
	switch k := o.Key; {
	case k.Kind == Skip:
		return fmt.Sprintf("skip %v offset %d", k.TopicPartition(), *k.Offset)
	case k.Kind == Workers:
		return "workers " + strconv.Itoa(o.Workers)
	case k.Kind == RateLimit && *o.RateLimit == 0:
		return "no rate limit"
	case k.Kind == RateLimit:
		return fmt.Sprintf("rate limit %v a second", *o.RateLimit)
	case k.Partition != nil:
		return fmt.Sprintf("pause %v", k.TopicPartition())
	case k.Topic != "":
		return "pause topic " + k.Topic
	}
	return "pause everything"
}

// Check returns what is wrong with the order, or nil.
func (o Order) Check() error {
	k := o.Key
	placed := k.Topic != "" || k.Partition != nil || k.Offset != nil
	switch {
	case o.ID == "" || len(o.ID) > maxText || len(o.By) > maxText:
		return fmt.Errorf(`an order needs an "id"; that and its "by" may each have %d bytes`, maxText)
	case o.At.Year() < 0 || o.At.Year() > 9999:
		return fmt.Errorf("the year %d is out of range", o.At.Year())
	case k.Kind != Skip && o.Spent != nil:
		return fmt.Errorf("only a skip can be spent, not an order of kind %.40q", k.Kind)
	case k.Kind == Pause || k.Kind == Skip:
		return k.checkPlace()
	case k.Kind != Workers && k.Kind != RateLimit:
		return fmt.Errorf("the kind %.40q is unknown; it may need a later release", k.Kind)
	case placed:
		return fmt.Errorf("%s holds for a whole container, and takes no topic, partition or offset", k.Kind)
	case k.Kind == Workers:
		return CheckWorkers(o.Workers)
	case o.RateLimit == nil:
		return fmt.Errorf(`%s needs a "rate_limit"`, k.Kind)
	}
	return CheckRateLimit(*o.RateLimit)
}

func (k Key) checkPlace() error {
	switch {
	case k.Kind == Skip && (k.Partition == nil || k.Offset == nil):
		return fmt.Errorf("a %s needs a topic, a partition and an offset", k.Kind)
	case k.Kind == Pause && k.Offset != nil:
		return fmt.Errorf("a %s takes no offset", k.Kind)
	case (k.Topic != "" || k.Partition != nil) && !topics.Legal(k.Topic):
		return fmt.Errorf("%.300q is not a topic's name", k.Topic)
	case k.Partition != nil && *k.Partition < 0, k.Offset != nil && *k.Offset < 0:
		return fmt.Errorf("the partition and offset of a %s count from 0", k.Kind)
	}
	return nil
}

// CheckWorkers returns an error unless a member can have n workers.
func CheckWorkers(n int) error {
	if n < 1 || n > MaxWorkers {
		return fmt.Errorf("%d workers is out of range; want 1 to %d, or pause to stop all calls", n, MaxWorkers)
	}
	return nil
}

// CheckRateLimit returns an error unless perSecond is a rate limit, or 0 for none.
func CheckRateLimit(perSecond float64) error {
	if !(perSecond >= 0) || math.IsInf(perSecond, 0) {
		return fmt.Errorf("a rate limit of %v is out of range; want the records a second, or 0 for no limit", perSecond)
	}
	return nil
}
