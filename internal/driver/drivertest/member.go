package drivertest

import (
	"context"
	"errors"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A Member is a consumer that fails the test if a record is not the next one.
// Its maps are keyed by partition.
type Member struct {
	driver.Consumer
	Fixture *Fixture
	Start   map[int32]int64 // where an assignment starts; absent is None
	Next    map[int32]int64 // for each partition that it owns
	Ends    map[int32]int64 // from the last End
	Last    driver.Message  // the last record
	Polled  int             // records
	TopicID driver.TopicID  // of the positions that Assigned returns
	News    []error         // errors of Poll that did not end the client

	beforeRevoked func()

	assigned, revoked, lost int // calls
}

// Join returns a member that has subscribed to the fixture's topic.
func (f *Fixture) Join(p kafkatest.Protocol, extra map[string]string) *Member {
	m := f.member(f.Consumer(p, extra))
	expect.NoError(f.t, m.Subscribe([]string{f.Topic}, m))
	return m
}

func (f *Fixture) member(c driver.Consumer) *Member {
	return &Member{Consumer: c, Fixture: f, Start: map[int32]int64{}, Next: map[int32]int64{}, Ends: map[int32]int64{}}
}

// assign starts reading a partition without the group.
func (m *Member) assign(partition int32) {
	m.Fixture.t.Helper()
	expect.NoError(m.Fixture.t, m.Assign(m.Assigned(m.Fixture.Only(partition))))
}

// Assigned implements [driver.Rebalancer].
func (m *Member) Assigned(ps []listener.TopicPartition) (starts []driver.Offset) {
	m.assigned++
	for _, p := range ps {
		offset, ok := m.Start[p.Partition]
		m.Next[p.Partition] = offset
		if !ok {
			offset = driver.None
		}
		starts = append(starts, driver.Offset{TopicPartition: p, Offset: offset, Epoch: driver.None, TopicID: m.TopicID})
	}
	return starts
}

// Revoked implements [driver.Rebalancer].
func (m *Member) Revoked(ps []listener.TopicPartition) {
	if m.beforeRevoked != nil {
		m.beforeRevoked()
	}
	m.revoked++
	m.drop(ps)
}

// Lost implements [driver.Rebalancer].
func (m *Member) Lost(ps []listener.TopicPartition) { m.lost++; m.drop(ps) }

func (m *Member) drop(ps []listener.TopicPartition) {
	for _, p := range ps {
		delete(m.Next, p.Partition)
		delete(m.Ends, p.Partition)
	}
}

// PollOnce polls briefly, and returns only an error that ends the client.
func (m *Member) PollOnce() error {
	t := m.Fixture.t
	t.Helper()
	if m.Fixture.Ctx.Err() != nil {
		t.Fatalf("gave up waiting; next offsets %v, ends %v", m.Next, m.Ends)
	}
	ctx, cancel := context.WithTimeout(m.Fixture.Ctx, 2*time.Millisecond)
	defer cancel()
	batch := driver.Batch{MaxRecords: 1}
	err := m.Poll(ctx, &batch)
	for _, got := range batch.Messages {
		if got.End {
			m.Ends[got.Partition] = got.Offset
			continue
		}
		if want, owned := m.Next[got.Partition]; !owned || got.Offset != want {
			t.Fatalf("partition %d gave offset %d; want %d (owned: %t)", got.Partition, got.Offset, want, owned)
		}
		m.Next[got.Partition]++
		m.Polled++
		m.Last = got
	}
	if err != nil && !driver.ClassOf(err).EndsClient() {
		m.News = append(m.News, err)
		return nil
	}
	return err
}

// Await polls m and the others until done.
func (m *Member) Await(done func() bool, others ...*Member) {
	m.Fixture.t.Helper()
	for !done() {
		expect.NoError(m.Fixture.t, m.PollOnce())
		for _, o := range others {
			expect.NoError(m.Fixture.t, o.PollOnce())
		}
	}
}

// AwaitOwned polls until m owns n partitions.
func (m *Member) AwaitOwned(n int, others ...*Member) {
	m.Fixture.t.Helper()
	m.Await(func() bool { return len(m.Next) == n }, others...)
}

// Read polls n more records.
func (m *Member) Read(n int) {
	m.Fixture.t.Helper()
	goal := m.Polled + n
	m.Await(func() bool { return m.Polled == goal })
}

// AwaitFailure polls until an error ends the client, and returns it.
func (m *Member) AwaitFailure() error {
	for {
		if err := m.PollOnce(); err != nil {
			return err
		}
	}
}

// SeekTo seeks, and tries again as long as the driver asks for that.
func (m *Member) SeekTo(partition int32, offset int64) {
	m.Fixture.t.Helper()
	m.Await(func() bool {
		err := m.Seek(m.Fixture.At(partition, offset))
		if driver.ClassOf(err) != driver.Retriable {
			m.Fixture.t.Fatal(err)
		}
		return err == nil
	})
	m.Next[partition] = max(offset, 0)
	delete(m.Ends, partition)
}

// newsOf returns the first of News that is about topic, or nil.
func (m *Member) newsOf(topic string) error {
	for _, err := range m.News {
		if e, ok := errors.AsType[*driver.Error](err); ok && e.Topic == topic {
			return err
		}
	}
	return nil
}
