package membertest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

// A model holds one history to the promises of docs/guarantees.md. It knows only
// what the cluster and the user's functions see.
type model struct {
	plan    plan
	journal *journal

	mu         sync.Mutex // taken after the cluster's lock
	partitions map[listener.TopicPartition]*partition
	copies     map[string][]*record // by value: a record, and its copies on retry topics
	all        []*record            // by number
	broken     string               // the first violation, and what led to it
}

type partition struct {
	name      listener.TopicPartition
	level     int       // its topic's index in suffixes
	records   []*record // ascending
	recreated bool      // an earlier topic had this name, and its commits may yet arrive

	holders    []fakedriver.Client // more than one while a member has yet to notice a loss
	calls      []*call             // running
	stored     int64
	lastCommit map[fakedriver.Client]string // of each holder, if it was certain to succeed
	lowestSeek int64
	seeks      int // under way
}

type record struct {
	partition  *partition
	number     int
	offset     int64
	key, value string

	failed   bool // a call with it has failed
	returned bool // a call with it has succeeded, so the next of its key may start
	finished bool
	passed   bool // by a seek
	sought   bool // a seek has gone back over it, and it has not been delivered since
}

func (r *record) String() string { return fmt.Sprintf("%v@%d", r.partition.name, r.offset) }

// mayRepeat reports whether a seek may have gone back over r.
func (r *record) mayRepeat() bool { return r.offset >= r.partition.lowestSeek }

// A call is one run of the handler or the recoverer.
type call struct {
	ctx     context.Context
	records []*record
	rivals  bool // it began while two members believed that they had one of its partitions
}

func newModel(p plan, j *journal) *model {
	return &model{plan: p, journal: j, partitions: map[listener.TopicPartition]*partition{}, copies: map[string][]*record{}}
}

// do runs f under the model's lock.
func (m *model) do(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// require notes a violation unless ok. The lock must be held.
func (m *model) require(ok bool, format string, args ...any) {
	if !ok && m.broken == "" {
		m.broken = fmt.Sprintf(format, args...) + "\n" + m.journal.tail()
	}
}

func (m *model) violation() (text string) {
	m.do(func() { text = m.broken })
	return text
}

// observe is the cluster's Observe.
func (m *model) observe(e fakedriver.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e.Kind != fakedriver.Written {
		m.journal.add("%v %s %v %v", e.Client, e.Kind, e.Partitions, e.Offsets)
	}
	switch e.Kind {
	case fakedriver.TopicCreated:
		for _, name := range e.Partitions {
			m.created(name)
		}
	case fakedriver.Assigned:
		for _, name := range e.Partitions {
			m.partitions[name].holders = append(m.partitions[name].holders, e.Client)
		}
	case fakedriver.Released:
		for _, name := range e.Partitions {
			p := m.partitions[name]
			p.holders = slices.DeleteFunc(p.holders, func(c fakedriver.Client) bool { return c == e.Client })
			delete(p.lastCommit, e.Client)
		}
	case fakedriver.PolledLate:
		m.require(false, "promise 5: %v did not poll within max.poll.interval.ms", e.Client)
	case fakedriver.Written:
		m.written(e.Record)
	case fakedriver.Stored:
		for _, o := range e.Offsets {
			m.stored(o)
		}
	}
}

func (m *model) created(name listener.TopicPartition) {
	p := &partition{name: name, lowestSeek: math.MaxInt64, lastCommit: map[fakedriver.Client]string{}}
	if i := strings.Index(name.Topic, "-"); i >= 0 {
		p.level = slices.Index(suffixes, name.Topic[i:])
	}
	if old := m.partitions[name]; old != nil {
		p.recreated, p.holders = true, old.holders
	}
	m.partitions[name] = p
}

func (m *model) written(w driver.Message) {
	p := m.partitions[w.TopicPartition]
	if w.Topic == deadTopic {
		return
	}
	if w.Topic == outputTopic {
		var number int
		_, _ = fmt.Sscan(string(w.Value), &number) // the handler wrote a number
		m.tookEffect(m.all[number])
		return
	}
	r := &record{partition: p, number: len(m.all), offset: w.Offset, key: string(w.Key), value: string(w.Value)}
	for _, from := range m.copies[r.value] {
		if from.failed && from.partition.level == p.level-1 {
			m.journal.add("%v is forwarded to %v", from, r)
			from.finished = true
		}
	}
	p.records, m.all, m.copies[r.value] = append(p.records, r), append(m.all, r), append(m.copies[r.value], r)
}

// tookEffect notes that a transaction, Kafka's or the store's, has committed r's effect.
func (m *model) tookEffect(r *record) {
	m.journal.add("%v takes effect", r)
	m.require(!r.finished || r.mayRepeat() || m.forwardIsUncertain(r), "exactly once: %v took effect twice", r)
	deleted := m.partitions[r.partition.name] != r.partition // so a record whose send is refused cannot be read again
	for _, earlier := range m.before(r) {
		m.require(earlier.finished || earlier.passed || deleted && earlier.failed, "promise 3: %v took effect before %v", r, earlier)
	}
	r.finished = true
}

// forwardIsUncertain reports whether r may count as finished by a forward that did not
// finish it. An offset store does not commit a forward together with its offset. And a
// retry topic can hold a record twice, while a forward does not say which one it is of.
func (m *model) forwardIsUncertain(r *record) bool {
	twice := slices.ContainsFunc(m.copies[r.value], func(c *record) bool { return c != r && c.partition.level == r.partition.level })
	return r.failed && m.plan.RetryTopics && (m.plan.Store || twice)
}

// before returns the records that must be handled before r.
func (m *model) before(r *record) (earlier []*record) {
	for _, e := range r.partition.records {
		if e.offset < r.offset && m.ordered(e, r) && !m.plan.RetryTopics {
			earlier = append(earlier, e)
		}
	}
	return earlier
}

// ordered reports whether two records must not be handled at the same time.
func (m *model) ordered(a, b *record) bool {
	by := m.plan.Ordering
	return a.partition == b.partition && (by == container.ByPartition || by == container.ByKey && a.key == b.key)
}

// sent checks a commit as it leaves the member. certain says that it will succeed.
func (m *model) sent(r fakedriver.Request, certain bool) {
	for _, o := range r.Offsets {
		p := m.partitions[o.TopicPartition]
		m.require(slices.Contains(p.holders, r.Client), "promise 2: %v commits %v, which it has given up", r.Client, o)
		m.require(p.lastCommit[r.Client] != o.String() || p.lowestSeek < math.MaxInt64 || len(r.Records) > 0,
			"promise 2: %v commits %v again", r.Client, o)
		if delete(p.lastCommit, r.Client); certain {
			p.lastCommit[r.Client] = o.String()
		}
	}
}

func (m *model) stored(o driver.Offset) {
	p := m.partitions[o.TopicPartition]
	if p.recreated {
		return // a commit does not say which topic it is for; unfinished finds any loss
	}
	m.require(o.Offset >= min(p.stored, p.lowestSeek), "promise 2: the offset goes back from %d to %v", p.stored, o)
	for _, r := range p.records {
		m.require(r.offset >= o.Offset || r.finished || r.passed, "promise 1: %v is committed, but %v is not finished", o, r)
	}
	p.stored = o.Offset
}

// seek notes that the user is about to move a partition to an offset. done
// takes what Seek returns.
func (m *model) seek(name listener.TopicPartition, to int64) (done func(error)) {
	p := m.partitions[name]
	p.lowestSeek = min(p.lowestSeek, to)
	p.seeks++
	// A crash, a refused send or a second seek at the same time may undo it.
	certain := !m.plan.Rough && !m.plan.RefusedSends && p.seeks == 1
	for _, r := range p.records {
		r.passed, r.sought = r.passed || r.offset < to, certain && r.offset >= to
	}
	return func(err error) {
		p.seeks--
		for _, r := range p.records {
			r.sought = r.sought && err == nil
		}
	}
}

func (m *model) find(delivered *listener.Record) *record {
	for _, r := range m.copies[string(delivered.Value)] {
		if r.partition.name == delivered.TopicPartition() && r.offset == delivered.Offset {
			return r
		}
	}
	panic(fmt.Sprintf("%v has no such record at offset %d", delivered.TopicPartition(), delivered.Offset))
}

// over reports whether the member has given c up.
func (c *call) over() bool { return errors.Is(c.ctx.Err(), context.Canceled) }

// begin checks a call as it starts in a process.
func (m *model) begin(ctx context.Context, process string, delivered []*listener.Record) *call {
	c := &call{ctx: ctx}
	for _, d := range delivered {
		r := m.find(d)
		c.records, c.rivals = append(c.records, r), c.rivals || len(r.partition.holders) > 1
	}
	m.journal.add("%s calls %v", process, c.records)
	if c.over() {
		return c
	}
	m.require(len(c.records) <= m.plan.MaxPoll, "a batch has %d records", len(c.records))
	for i, r := range c.records {
		p := r.partition
		m.require(slices.ContainsFunc(m.partitions[p.name].holders, func(c fakedriver.Client) bool { return c.Process == process }),
			"%s is given %v, whose partition it does not have", process, r)
		m.require(!r.finished || r.mayRepeat() || !m.plan.repeatsNothing(), "promise 4: %v is repeated", r)
		for _, earlier := range m.before(r) {
			m.require(earlier.returned || earlier.finished || earlier.passed || slices.Contains(c.records[:i], earlier), "promise 3: %v comes before %v", r, earlier)
		}
		for _, other := range p.calls {
			clash := slices.ContainsFunc(other.records, func(o *record) bool { return o == r || m.ordered(o, r) })
			m.require(!clash || other.over() || other.rivals || c.rivals, "promise 3: %v starts while %v runs", r, other.records)
		}
	}
	for _, r := range c.records {
		r.partition.calls, r.sought = append(r.partition.calls, c), false
	}
	return c
}

// end notes that c has returned, and that the first n of its records succeeded.
func (m *model) end(c *call, n int) {
	for i, r := range c.records {
		r.partition.calls = slices.DeleteFunc(r.partition.calls, func(other *call) bool { return other == c })
		r.returned, r.failed = r.returned || i < n, r.failed || i >= n
	}
}

// unfinished returns a record of an existing topic that has yet to be finished, or nil.
func (m *model) unfinished(name listener.TopicPartition) *record {
	for _, r := range m.partitions[name].records {
		if !r.finished && !r.passed || r.sought {
			return r
		}
	}
	return nil
}
