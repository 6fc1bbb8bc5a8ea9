package workers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A script is what one record does to its handler, and what has become of it.
type script struct {
	lane     string
	previous *script // in its lane
	delay    time.Duration
	errs     []error // of its next calls
	bad      bool    // it always fails
	whole    bool    // it fails a batch without naming itself
	ackLater bool
	stubborn bool // it is nacked until the model relents

	finished int
}

// A model writes random records, handles them as their scripts say, and fails
// the test as soon as a container breaks a promise.
type model struct {
	t        *testing.T
	ordering container.Ordering
	manual   bool
	// unclean allows what a lost partition brings: repeats, and calls that outlive it.
	unclean bool
	acks    sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	scripts [modelPartitions][]*script
	last    map[string]*script // by lane
	busy    map[string]bool    // by lane
	done    int
}

const (
	modelPartitions = 3
	modelKeys       = 8
)

// wave returns n more records, of which one early in each partition is stubborn.
func (m *model) wave(n int) (records []kafkatest.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range n {
		rec := kafkatest.Record{Partition: int32(i % modelPartitions)}
		if k := m.random.IntN(modelKeys); k > 0 {
			rec.Key = fmt.Append(nil, k)
		}
		s := &script{whole: m.random.IntN(2) == 0, ackLater: m.random.IntN(3) == 0, stubborn: i/modelPartitions == 5}
		switch m.ordering {
		case container.ByPartition:
			s.lane = fmt.Sprint(rec.Partition)
		case container.ByKey:
			s.lane = fmt.Sprintf("%d/%s", rec.Partition, rec.Key)
		case container.Unordered:
			s.lane = rig.Name(rec.Partition, int64(len(m.scripts[rec.Partition])))
		}
		if m.random.IntN(4) == 0 {
			s.delay = time.Duration(m.random.Int64N(int64(3 * time.Millisecond)))
		}
		switch m.random.IntN(30) {
		case 0:
			s.bad = true
		case 1:
			s.errs = []error{errorhandler.Permanent(errBoom)}
		case 2, 3:
			s.errs = []error{errBoom, errBoom}[m.random.IntN(2):]
		case 4:
			s.errs = []error{listener.Nack(0, errBoom), errBoom}
		}
		s.previous, m.last[s.lane] = m.last[s.lane], s
		m.scripts[rec.Partition] = append(m.scripts[rec.Partition], s)
		records = append(records, rec)
	}
	return records
}

func (m *model) relent() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range slices.Concat(m.scripts[:]...) {
		s.stubborn = false
	}
}

func (m *model) finishes() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.done
}

func (m *model) script(rec *listener.Record) *script { return m.scripts[rec.Partition][rec.Offset] }

// enter takes the lanes of a call, and returns how long it is to last.
func (m *model) enter(rs ...*listener.Record) (delay time.Duration, leave func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, rec := range rs {
		if m.busy[m.script(rec).lane] && !m.unclean {
			m.t.Errorf("%s was delivered while another call had its lane", rig.Name(rec.Partition, rec.Offset))
		}
	}
	mark := func(busy bool) {
		for _, rec := range rs {
			m.busy[m.script(rec).lane], delay = busy, max(delay, m.script(rec).delay)
		}
	}
	mark(true)
	return delay, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		mark(false)
	}
}

func (m *model) finish(rec *listener.Record) (ackLater bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, name := m.script(rec), rig.Name(rec.Partition, rec.Offset)
	if s.previous != nil && s.previous.finished == 0 {
		m.t.Errorf("%s finished before an earlier record of lane %s", name, s.lane)
	}
	if s.finished++; s.finished > 1 && !m.unclean {
		m.t.Errorf("%s finished twice", name)
	}
	m.done++
	return s.ackLater
}

// outcome returns how many of rs are done, and the error of the call.
func (m *model) outcome(rs []*listener.Record) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, rec := range rs {
		s, err := m.script(rec), errBoom
		switch {
		case s.stubborn:
			return i, listener.FailedAt(i, listener.Nack(10*time.Millisecond, nil))
		case len(s.errs) > 0:
			err, s.errs = s.errs[0], s.errs[1:]
		case !s.bad:
			continue
		}
		if s.whole {
			return 0, err
		}
		return i, listener.FailedAt(i, err)
	}
	return len(rs), nil
}

func (m *model) HandleBatch(_ context.Context, rs []*listener.Record) error {
	delay, leave := m.enter(rs...)
	defer leave()
	time.Sleep(delay)
	n, err := m.outcome(rs)
	for _, rec := range rs[:n] {
		later := m.finish(rec)
		switch {
		case !m.manual || err != nil: // FailedAt finishes them
		case later:
			m.acks.Go(func() { time.Sleep(time.Millisecond); m.ack(rec) })
		default:
			m.ack(rec)
		}
	}
	return err
}

func (m *model) Handle(ctx context.Context, rec *listener.Record) error {
	return m.HandleBatch(ctx, []*listener.Record{rec})
}

// ack allows any error but a late ack's: a rebalance may refuse a commit, and it is retried.
func (m *model) ack(rec *listener.Record) {
	if err := rec.Ack(); errors.Is(err, listener.ErrRevoked) && !m.unclean {
		m.t.Errorf("the handover did not wait for the ack of %s", rig.Name(rec.Partition, rec.Offset))
	}
}

func (m *model) Recover(_ context.Context, f errorhandler.Failure) error {
	_, leave := m.enter(f.Record)
	defer leave()
	m.finish(f.Record)
	return nil
}

func (m *model) onCommit(offsets []container.Offset, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, o := range offsets {
		if i := slices.IndexFunc(m.scripts[o.Partition][:o.Offset], func(s *script) bool { return s.finished == 0 }); i >= 0 {
			m.t.Errorf("%v was committed over the unfinished offset %d", o, i)
		}
	}
}
