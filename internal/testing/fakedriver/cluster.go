// Package fakedriver is a Kafka cluster in memory, with a driver for it. It has
// no sockets and no cgo, so it works inside testing/synctest.
//
// It keeps the invariants of package driver and nothing more. Where they leave
// a choice, a seed makes it: a poll may be short, or both rebalance and return
// records; callbacks may come on another goroutine; a seek may fail at first.
// A test adds faults with [Options.Intercept] and the methods of [Process].
package fakedriver

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

const (
	// MaxMessageBytes is every topic's max.message.bytes.
	MaxMessageBytes = 64 << 10
	// MetadataDelay is how long groups take to notice that topics have changed.
	MetadataDelay = 300 * time.Millisecond

	requestTimeout = 2 * time.Second        // of a write, while no broker is reachable
	errorInterval  = 500 * time.Millisecond // between two polls that report an error
)

// Options configure a [Cluster]. Their functions run under its lock, so they
// see one order of events and must not call the cluster.
type Options struct {
	Seed uint64
	// Intercept, unless nil, chooses the fault of each request as it is sent.
	Intercept func(Request) Fault
	// Observe, unless nil, is told of each event.
	Observe func(Event)
}

// An EventKind says what happened.
type EventKind string

// The kinds of event.
const (
	Assigned     EventKind = "assigned"       // a consumer is about to be given Partitions
	Released     EventKind = "released"       // it has returned from Revoked or Lost for them, or is closed
	PolledLate   EventKind = "polled late"    // it has exceeded max.poll.interval.ms
	Written      EventKind = "written"        // Record has become visible
	Stored       EventKind = "stored"         // Offsets have been committed
	TopicCreated EventKind = "topic created"  // with Partitions
	Opened       EventKind = "consumer made"  // by NewConsumer
	Closed       EventKind = "consumer freed" // by Close
)

// An Event is something that happened in the cluster.
type Event struct {
	Kind       EventKind
	Client     Client // zero for what the test itself did
	Partitions []listener.TopicPartition
	Offsets    []driver.Offset
	Record     driver.Message
	Polled     int // with Assigned, the messages that the same Poll has taken already
}

// A Client names a consumer or a producer.
type Client struct {
	Process string
	Number  int
}

func (c Client) String() string { return fmt.Sprintf("%s/%d", c.Process, c.Number) }

// A Cluster is the brokers. Any goroutine may call its methods.
type Cluster struct {
	t    testing.TB // is told when a caller breaks the rules of package driver
	opts Options

	mu          sync.Mutex    // guards all below, and every process and client
	changed     chan struct{} // closed and replaced at each change
	rand        *rand.Rand
	serial      int // numbers clients and topics
	topics      map[string]*topic
	forbidden   map[string]bool
	groups      map[string]*group
	transactors map[string]*producer // the latest holder of each id
}

type topic struct {
	id     driver.TopicID
	config map[string]string
	logs   [][]driver.Message // by partition and offset; End stands for a marker or an aborted record
}

// New returns a cluster without topics.
func New(t testing.TB, opts Options) *Cluster {
	return &Cluster{
		t: t, opts: opts, changed: make(chan struct{}), rand: rand.New(rand.NewPCG(opts.Seed, 0)),
		topics: map[string]*topic{}, forbidden: map[string]bool{}, groups: map[string]*group{}, transactors: map[string]*producer{},
	}
}

// change runs f under the lock, and wakes whoever waits.
func (k *Cluster) change(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
	k.wake()
}

func (k *Cluster) wake() {
	close(k.changed)
	k.changed = make(chan struct{})
}

// await gives up the lock until holds, and reports false if ctx ends first.
func (k *Cluster) await(ctx context.Context, holds func() bool) bool {
	for changed := k.changed; !holds(); changed = k.changed { // holds may give up the lock too
		if ctx.Err() != nil {
			return false
		}
		k.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		k.mu.Lock()
	}
	return true
}

func (k *Cluster) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() { k.change(f) })
}

func (k *Cluster) oneIn(n int) bool { return k.rand.IntN(n) == 0 }

func (k *Cluster) emit(e Event) {
	if k.opts.Observe != nil {
		k.opts.Observe(e)
	}
}

// CreateTopic creates a topic with a new id, unless it exists.
func (k *Cluster) CreateTopic(name string, partitions int) {
	k.change(func() { k.createTopic(name, partitions, nil) })
}

func (k *Cluster) createTopic(name string, partitions int, config map[string]string) {
	if k.topics[name] != nil {
		return
	}
	t := &topic{logs: make([][]driver.Message, partitions), config: map[string]string{
		"max.message.bytes": fmt.Sprint(MaxMessageBytes), "retention.ms": "604800000", "cleanup.policy": "delete",
	}}
	maps.Copy(t.config, config)
	k.serial++
	binary.BigEndian.PutUint64(t.id[8:], uint64(k.serial))
	k.topics[name] = t
	k.emit(Event{Kind: TopicCreated, Partitions: k.partitionsOf(name)})
	k.after(MetadataDelay, k.noticeTopics)
}

// DeleteTopic deletes a topic and, as Kafka does, every group's offsets for it.
func (k *Cluster) DeleteTopic(name string) {
	k.change(func() {
		delete(k.topics, name)
		for _, g := range k.groups {
			maps.DeleteFunc(g.offsets, func(p listener.TopicPartition, _ driver.Offset) bool { return p.Topic == name })
		}
		k.after(MetadataDelay, k.noticeTopics)
	})
}

// Forbid takes away, or gives back, the right to read a topic. It can still be described.
func (k *Cluster) Forbid(name string, forbidden bool) {
	k.change(func() { k.forbidden[name] = forbidden })
}

// Produce appends a record to a partition that exists.
func (k *Cluster) Produce(p listener.TopicPartition, key, value string) {
	k.change(func() {
		k.write(Client{}, &delivery.Outgoing{Topic: p.Topic, Partition: p.Partition, Key: []byte(key), Value: []byte(value)}, true)
	})
}

// ProduceMarker uses up an offset of a partition that exists, as the end of a transaction does.
func (k *Cluster) ProduceMarker(p listener.TopicPartition) {
	k.change(func() { k.write(Client{}, &delivery.Outgoing{Topic: p.Topic, Partition: p.Partition}, false) })
}

// Records returns what a topic holds for readers, by partition and offset.
func (k *Cluster) Records(name string) (records []driver.Message) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.partitionsOf(name) {
		log, _ := k.log(p)
		for _, m := range log {
			if !m.End {
				records = append(records, m)
			}
		}
	}
	return records
}

// Offsets returns a group's committed offset for p, or None, and the end of p.
func (k *Cluster) Offsets(group string, p listener.TopicPartition) (committed, end int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	log, _ := k.log(p)
	return k.group(group).committed(p).Offset, int64(len(log))
}

func (k *Cluster) partitionsOf(name string) (ps []listener.TopicPartition) {
	if t := k.topics[name]; t != nil {
		for i := range t.logs {
			ps = append(ps, listener.TopicPartition{Topic: name, Partition: int32(i)})
		}
	}
	return ps
}

func (k *Cluster) log(p listener.TopicPartition) (log []driver.Message, exists bool) {
	if t := k.topics[p.Topic]; t != nil && int(p.Partition) < len(t.logs) {
		return t.logs[p.Partition], true
	}
	return nil, false
}

// admit settles m's partition and headers, or says why the broker refuses it.
func (k *Cluster) admit(m *delivery.Outgoing) error {
	t := k.topics[m.Topic]
	if t == nil || int(m.Partition) >= len(t.logs) && !m.PartitionIsHint {
		return Refusal(driver.UnknownTopicOrPartition, m.Topic)
	}
	if m.Partition == delivery.AnyPartition || int(m.Partition) >= len(t.logs) {
		m.Partition = int32(crc32.ChecksumIEEE(m.Key) % uint32(len(t.logs)))
	}
	for _, m.Headers = range append([][]delivery.Header{m.Headers}, m.Leaner...) {
		if record := message(m); record.Size() <= MaxMessageBytes {
			return nil
		}
	}
	return Refusal(driver.MessageTooLarge, m.Topic)
}

// write appends m, which has been admitted.
func (k *Cluster) write(by Client, m *delivery.Outgoing, visible bool) {
	log := &k.topics[m.Topic].logs[m.Partition]
	record := message(m)
	record.Offset, record.End = int64(len(*log)), !visible
	*log = append(*log, record)
	if visible {
		m.Receipt = delivery.Receipt{Written: true, Partition: m.Partition, Offset: record.Offset}
		k.emit(Event{Kind: Written, Client: by, Record: record})
	}
}

func message(m *delivery.Outgoing) driver.Message {
	record := driver.Message{
		TopicPartition: listener.TopicPartition{Topic: m.Topic, Partition: m.Partition},
		Key:            m.Key, Value: m.Value, Timestamp: m.Timestamp,
	}
	if m.Timestamp.IsZero() {
		record.Timestamp = time.Now()
	}
	for _, h := range m.Headers {
		record.Headers = append(record.Headers, listener.Header(h))
	}
	return record
}

// Refusal returns the error of a request that the broker answers with code.
// topic may be "".
func Refusal(code driver.Code, topic string) error {
	return &driver.Error{Class: code.Class(), Code: code, Topic: topic, Err: fmt.Errorf("error code %d: %s", code, code.Cure())}
}

// Failure returns an error of the client's own.
func Failure(class driver.Class, text string) error {
	return &driver.Error{Class: class, Err: errors.New(text)}
}
