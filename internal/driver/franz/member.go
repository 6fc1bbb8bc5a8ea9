package franz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A protocol is one of Kafka's two ways of being in a group. Only the member's
// goroutine uses it.
type protocol interface {
	// advance joins the group or changes the assignment, if either is due.
	advance(ctx context.Context) error
	// heartbeat returns how long to wait before the next one.
	heartbeat(ctx context.Context) (time.Duration, error)
	// lose forgets the assignment, for the reason that code gives if it is not 0.
	lose(code driver.Code)
	leave(ctx context.Context) error
}

// A member keeps a consumer in its group. It has a goroutine of its own, and
// hands each change of assignment to the poller.
//
// franz-go's own member is not used, only its assignors. In 1.22.4 it has no
// max.poll.interval.ms, does not join until one of its topics exists, cannot be
// closed during a join, and falls back from the consumer protocol in silence.
type member struct {
	memberConfig
	coordinator *coordinator
	protocol    protocol
	news        *news
	wake        await.Signal
	hurried     atomic.Bool
	changes     chan change // holds the one that is waiting for the poller

	// These belong to the member's goroutine.
	owned        map[listener.TopicPartition]bool
	subscription []string                 // the wanted topics that can be described
	topics       map[string]topicMetadata // those, and the watched ones
	watched      []string                 // the topics of the whole group, if this member leads it
	heardAt      time.Time                // when the coordinator last accepted the member
	heartbeatAt  time.Time
	ended        bool // by an error of its own; after one of the fetcher, it stays for the last commits

	mu       sync.Mutex
	wanted   []string
	lookAt   time.Time // when topics is to be refreshed
	polledAt time.Time // when the last poll ended; zero during one
	identity membership
	joined   bool
	lost     bool // owned is no longer the member's, and the poller has yet to hear of it
}

type memberConfig struct {
	session, heartbeatEvery, maxPollInterval, metadataAge time.Duration
}

// A change gives partitions to the consumer, or takes them away.
type change struct {
	assigned   bool
	partitions []listener.TopicPartition
	done       chan struct{}
}

func newMember(c *client, group string, p properties, n *news) (*member, error) {
	m := &member{
		memberConfig: memberConfig{
			session:         p.millis(45_000, "session.timeout.ms"),
			heartbeatEvery:  p.millis(3000, "heartbeat.interval.ms"),
			maxPollInterval: p.millis(300_000, "max.poll.interval.ms"),
			metadataAge:     metadataAge(p),
		},
		coordinator: &coordinator{client: c, group: group}, news: n, wake: await.NewSignal(), changes: make(chan change, 1),
		owned:    map[listener.TopicPartition]bool{},
		identity: membership{group: group, generation: driver.None},
	}
	if id := p.text("group.instance.id"); id != "" {
		m.identity.instanceID = &id
	}
	var err error
	if p.word("classic", "group.protocol") == "consumer" {
		m.protocol = newConsumerProtocol(m, p)
	} else {
		m.protocol, err = newClassicProtocol(m, p)
	}
	return m, err
}

// update changes the shared state, under the lock.
func (m *member) update(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// standing returns who the member is, whether it is in the group, and whether
// it has lost partitions that the poller still has.
func (m *member) standing() (id membership, joined, lost bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.identity, m.joined, m.lost
}

func (m *member) subscribe(topics []string) {
	m.update(func() {
		m.wanted, m.lookAt, m.polledAt = slices.Compact(slices.Sorted(slices.Values(topics))), time.Time{}, time.Now()
	})
	m.wake.Raise()
}

// lookWithin has the topics' metadata refreshed no later than after d.
func (m *member) lookWithin(d time.Duration) {
	m.update(func() {
		if at := time.Now().Add(d); at.Before(m.lookAt) {
			m.lookAt = at
		}
	})
	m.wake.Raise()
}

// hurry has the next heartbeat sent at once, to learn why a commit was refused.
func (m *member) hurry() {
	m.hurried.Store(true)
	m.wake.Raise()
}

// run keeps the member in its group until ctx ends or an error ends the client.
func (m *member) run(ctx context.Context) {
	m.heardAt = time.Now()
	pause := backOff(50*time.Millisecond, time.Second)
	for failures := 0; ctx.Err() == nil && !m.ended; {
		if err := m.step(ctx); err != nil {
			m.failed(ctx, err)
			failures++
			retry, cancel := context.WithTimeout(ctx, pause(failures))
			m.await(ctx, retry.Done())
			cancel()
		} else {
			failures = 0
		}
	}
}

// step does what is due, and then waits for a reason to look again.
func (m *member) step(ctx context.Context) error {
	if _, _, lost := m.standing(); lost {
		// This waits for a poll even if nothing is owned, so that a member that is not polled stays out.
		m.revoke(ctx, m.ownedPartitions())
		m.update(func() { m.lost = false })
	}
	var wanted []string
	var lookAt time.Time
	m.update(func() {
		if wanted, lookAt = m.wanted, m.lookAt; !time.Now().Before(lookAt) {
			m.lookAt = time.Now().Add(m.metadataAge)
		}
	})
	if len(wanted) == 0 {
		return m.unsubscribe(ctx)
	}
	if !time.Now().Before(lookAt) {
		if err := m.look(ctx, wanted); err != nil {
			m.lookWithin(0)
			return err
		}
	}
	if err := m.protocol.advance(ctx); err != nil {
		return err
	}
	m.update(func() { lookAt = m.lookAt })
	m.tick(ctx, nil, lookAt)
	return nil
}

func (m *member) unsubscribe(ctx context.Context) error {
	if len(m.owned) > 0 {
		m.revoke(ctx, m.ownedPartitions())
	}
	err := m.leave(ctx)
	if err == nil {
		m.tick(ctx, nil, time.Now().Add(time.Hour))
	}
	return err
}

// requestTimeout leaves time for another try within the session.
func (m *member) requestTimeout() time.Duration {
	return min(max(m.session/3, 2*time.Second), 15*time.Second)
}

// look refreshes the topics' metadata. One that is missing or forbidden is left
// out of the subscription, since under the consumer protocol a forbidden topic
// fails the whole heartbeat. It is looked for again every second.
func (m *member) look(ctx context.Context, wanted []string) error {
	ctx, cancel := context.WithTimeout(ctx, m.requestTimeout())
	defer cancel()
	topics, err := m.coordinator.client.metadata(ctx, slices.Concat(wanted, m.watched))
	if err != nil {
		return err
	}
	m.topics, m.subscription = topics, nil
	for _, name := range wanted {
		if err := describe(fmt.Sprintf("subscribe to topic %q", name), topics[name].err); err != nil {
			m.lookWithin(time.Second)
			if driver.ClassOf(err) != driver.Retriable {
				m.news.report(about(name, err))
				continue
			}
		}
		m.subscription = append(m.subscription, name)
	}
	return nil
}

// await sends heartbeats until done is closed.
func (m *member) await(ctx context.Context, done <-chan struct{}) {
	for isDone := false; !isDone && ctx.Err() == nil; {
		isDone = m.tick(ctx, done, time.Now().Add(time.Hour))
	}
	m.wake.Raise() // what a heartbeat brought is for the next step
}

// tick waits for done, a wake-up, the time until or the next heartbeat, which
// it sends. It reports whether done is closed.
func (m *member) tick(ctx context.Context, done <-chan struct{}, until time.Time) bool {
	_, joined, _ := m.standing()
	if joined = joined && !m.ended; joined && m.heartbeatAt.Before(until) {
		until = m.heartbeatAt
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	finished := false
	select {
	case <-ctx.Done():
		return false
	case <-done:
		finished = true
	case <-m.wake:
	case <-timer.C:
	}
	if due := m.hurried.Swap(false) || !time.Now().Before(m.heartbeatAt); due && joined {
		m.heartbeat(ctx)
	}
	return finished
}

func (m *member) heartbeat(ctx context.Context) {
	var idle time.Duration
	m.update(func() {
		if !m.polledAt.IsZero() {
			idle = time.Since(m.polledAt)
		}
	})
	if idle > m.maxPollInterval {
		m.update(func() { m.lost = true })
		m.news.report(&driver.Error{Class: driver.Rejected, Err: fmt.Errorf(
			"left the group, since there was no poll within max.poll.interval.ms (%v)", m.maxPollInterval)})
		_ = m.leave(ctx) // if it fails, the session ends by itself
		return
	}
	request, cancel := context.WithTimeout(ctx, m.requestTimeout())
	defer cancel()
	wait, err := m.protocol.heartbeat(request)
	if err != nil {
		m.failed(ctx, err)
		wait = min(m.heartbeatEvery, minMetadataAge)
	} else {
		m.heard()
	}
	m.heartbeatAt = time.Now().Add(wait)
}

// heard records that the coordinator has accepted the member.
func (m *member) heard() {
	m.heardAt = time.Now()
	m.coordinator.client.connections.Answered()
}

// coordinatorMove is how long a coordinator may be missing before that is reported.
const coordinatorMove = 5 * time.Second

// failed acts on an error of any of the member's requests.
func (m *member) failed(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	_, joined, _ := m.standing()
	switch code := codeOf(m.coordinator.check(err)); {
	case code == driver.RebalanceInProgress:
	case code == driver.UnknownMemberID, code == driver.IllegalGeneration, code == driver.FencedMemberEpoch,
		code == driver.StaleMemberEpoch, code == driver.GroupIDNotFound && joined:
		m.lose(code)
	default:
		if code == driver.TopicAuthorizationFailed {
			m.lookWithin(0)
		}
		if !coordinatorMoving(err) || time.Since(m.heardAt) > coordinatorMove {
			err = groupError(fmt.Sprintf("take part in group %q", m.coordinator.group), err)
			m.news.report(err)
			m.ended = driver.ClassOf(err).EndsClient()
		}
		if joined && time.Since(m.heardAt) > m.session {
			m.lose(0)
		}
	}
}

// lose notes that the member is out of the group, and its partitions may be another's.
func (m *member) lose(code driver.Code) {
	m.update(func() { m.joined, m.lost = false, m.lost || len(m.owned) > 0 })
	m.protocol.lose(code)
}

// leave takes the member out of the group, if it may be in it.
func (m *member) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(m.requestTimeout(), 5*time.Second))
	defer cancel()
	m.update(func() { m.joined = false })
	err := m.coordinator.check(m.protocol.leave(ctx))
	if err != nil && driver.ClassOf(describe("", err)) == driver.Retriable {
		err = m.coordinator.check(m.protocol.leave(ctx)) // the coordinator may have moved
	}
	m.protocol.lose(driver.UnknownMemberID)
	if code := codeOf(err); code == driver.UnknownMemberID || code == driver.GroupIDNotFound {
		return nil
	}
	return err
}

func (m *member) ownedPartitions() []listener.TopicPartition {
	return slices.Collect(maps.Keys(m.owned))
}

// assign returns once the poller has been given ps.
func (m *member) assign(ctx context.Context, ps []listener.TopicPartition) {
	for _, p := range ps {
		m.owned[p] = true
	}
	m.hand(ctx, change{assigned: true, partitions: ps})
}

// revoke returns once the poller has given up ps.
func (m *member) revoke(ctx context.Context, ps []listener.TopicPartition) {
	m.hand(ctx, change{partitions: ps})
	for _, p := range ps {
		delete(m.owned, p)
	}
}

func (m *member) hand(ctx context.Context, c change) {
	slices.SortFunc(c.partitions, comparePartitions)
	c.done = make(chan struct{})
	select {
	case m.changes <- c:
		m.await(ctx, c.done)
	case <-ctx.Done():
	}
}

var errNotInGroup = &driver.Error{
	Class: driver.Rejected, Code: driver.UnknownMemberID,
	Err: errors.New("the member is not in its group, so its partitions may be another's"),
}
