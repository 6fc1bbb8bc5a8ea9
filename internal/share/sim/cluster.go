package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A partition is a log, with what its leader knows of the group's records.
type partition struct {
	name    driver.SharePartition
	leader  int32
	epoch   int32
	records []*record
}

type recordState uint8

const (
	available recordState = iota
	locked
	accepted
	archived
)

// A record is one offset. The broker's view of it comes first, and the user's after that.
type record struct {
	partition  *partition
	offset     int64
	epoch      int32
	gap        bool
	writtenAt  time.Duration
	state      recordState
	deliveries int
	owner      *session
	until      time.Duration

	script
	finished bool // handled, acked or recovered
	ordered  bool // to be skipped
	logged   bool // as archived
}

func (r *record) String() string {
	return fmt.Sprintf("%v@%d/%d", r.partition.name.TopicPartition, r.offset, r.epoch)
}

func (r *record) truncated() bool { return r.partition.records[r.offset] != r }

// A session is one connection of a member to a broker.
type session struct {
	member  *member
	broker  int32
	busy    bool
	granted map[*record]time.Duration // until when the broker has last locked each for it
}

func (w *world) newPartition(n int32) *partition {
	p := &partition{name: driver.SharePartition{TopicPartition: listener.TopicPartition{Topic: "t", Partition: n}, TopicID: driver.TopicID{1}}, leader: n % int32(w.scenario.brokers)}
	var at time.Duration
	for offset := range int64(w.scenario.records) {
		if w.Chance(15) {
			at += w.UpTo(faultsEnd / 3)
		}
		p.records = append(p.records, &record{partition: p, offset: offset, gap: w.Chance(5), writtenAt: at, script: w.newScript()})
	}
	return p
}

// start returns the first offset that is not finished.
func (p *partition) start() int {
	if i := slices.IndexFunc(p.records, func(r *record) bool { return r.state < accepted }); i >= 0 {
		return i
	}
	return len(p.records)
}

// acquirable returns the records that a fetch could lock now.
func (w *world) acquirable(p *partition) (rs []*record) {
	start := p.start()
	for _, r := range p.records[start:min(start+w.scenario.window, len(p.records))] {
		if r.state == available && r.writtenAt <= w.Now {
			rs = append(rs, r)
		}
	}
	return rs
}

func (w *world) lock(r *record, s *session) {
	r.state, r.owner, r.until = locked, s, w.Now+lock
	s.granted[r] = r.until
	w.After(lock, func() {
		if r.state == locked && r.until <= w.Now {
			if w.scenario.faultless {
				w.Failf("the lock of %v has run out", r)
			}
			w.unlock(r, true)
		}
	})
}

// unlock makes a record available again, or archives it if that was its last delivery.
func (w *world) unlock(r *record, counts bool) {
	owner := r.owner
	r.state, r.owner = available, nil
	if !counts {
		r.deliveries--
	} else if r.deliveries >= w.scenario.limit {
		w.Logf("%v is archived", r)
		w.checkArchived(r, owner)
		r.state = archived
	}
}

// endSession is what a broker does once it notices that a connection has closed.
func (w *world) endSession(s *session) {
	for _, p := range w.partitions {
		for _, r := range p.records {
			if r.owner == s && r.state == locked {
				w.unlock(r, true)
			}
		}
	}
}

// moveLeader loses a partition's locks. Now and then the new leader has other records
// in place of those that were not finished.
func (w *world) moveLeader(p *partition) {
	p.leader, p.epoch = int32(w.Rand.IntN(w.scenario.brokers)), p.epoch+1
	truncated := w.Chance(30)
	w.Logf("%v moves to broker %d; truncated: %v", p.name.TopicPartition, p.leader, truncated)
	for i, r := range p.records {
		if r.state == locked {
			w.unlock(r, false)
		}
		if truncated && r.state == available {
			p.records[i] = &record{partition: p, offset: r.offset, epoch: p.epoch, writtenAt: r.writtenAt, script: w.newScript(), ordered: r.ordered}
		}
	}
}

var (
	errNotLeader = &driver.Error{Class: driver.Rebalancing, Err: errors.New("not the leader")}
	errNotLocked = &driver.Error{Class: driver.Rebalancing, Err: errors.New("invalid record state")}
	errNotStored = errors.New("the share coordinator is not available")
	errClosed    = errors.New("the connection has closed")
)

// acknowledge applies a request's acks, and returns the refusals.
func (w *world) acknowledge(s *session, req *driver.ShareRequest) map[driver.SharePartition]error {
	refused := map[driver.SharePartition]error{}
	for _, acks := range req.Acks {
		p := w.partitions[acks.Partition]
		switch {
		case p.leader != s.broker:
			refused[p.name] = errNotLeader
		case slices.ContainsFunc(acks.Acks, func(a driver.Ack) bool { return p.records[a.Offset].owner != s }):
			if refused[p.name] = errNotLocked; w.scenario.faultless {
				w.Failf("%v acknowledges what it has not locked: %v", s.member, acks)
			}
		case w.fault(5):
			refused[p.name] = errNotStored
		default:
			for _, a := range acks.Acks {
				w.apply(p.records[a.Offset], a.Type, s)
			}
		}
	}
	return refused
}

func (w *world) apply(r *record, ack driver.AckType, s *session) {
	switch ack {
	case driver.AckRenew:
		w.lock(r, s)
	case driver.AckRelease:
		if r.deliveries >= w.scenario.limit || w.scenario.faultless || r.deliveries+1 == w.scenario.limit && s.member.stopBy == 0 {
			w.Failf("%v releases %v at delivery %d of %d", s.member, r, r.deliveries, w.scenario.limit)
		}
		w.unlock(r, true)
	default:
		if r.gap != (ack == driver.AckGap) || !r.gap && !r.finished && !r.ordered && !r.forOther {
			w.Failf("%v gives %v, which is not finished, an ack of type %d", s.member, r, ack)
		}
		r.state, r.owner = accepted, nil
	}
}

// acquire locks records for a fetch. They are in the order of resp.Acquired.
func (w *world) acquire(s *session, req *driver.ShareRequest, resp *driver.ShareResponse) (rs []*record) {
	first := w.Rand.IntN(len(req.Fetch))
	for _, name := range slices.Concat(req.Fetch[first:], req.Fetch[:first]) {
		p := w.partitions[name.Partition]
		if p.leader != s.broker {
			resp.Failed[name] = errNotLeader
			continue
		}
		for _, r := range w.acquirable(p) {
			if len(rs) == req.MaxRecords {
				break
			}
			w.lock(r, s)
			r.deliveries++
			m := driver.Message{TopicPartition: name.TopicPartition, Offset: r.offset, Epoch: r.epoch, Value: make([]byte, recordSize)}
			rs, resp.Acquired = append(rs, r), append(resp.Acquired, driver.Acquired{Message: m, TopicID: name.TopicID, Deliveries: r.deliveries, Gap: r.gap})
		}
	}
	return rs
}

const recordSize = 4
