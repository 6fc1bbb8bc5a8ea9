package member

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/logging"
)

// A client that has delivered nothing of a partition for leastStarvation, although
// the broker has records, is replaced. In case that is no cure, each replacement
// doubles the time up to mostStarvation. It starts again after twice that without one.
const (
	leastStarvation = 10 * time.Second
	mostStarvation  = 10 * time.Minute
)

// damageRemembered is how long after unreadable records further ones end Run.
const damageRemembered = 10 * time.Minute

// lasting is what outlives a member, and passes to its replacement. Any goroutine
// may use it, also under a monitor's lock.
type lasting struct {
	cfg Config
	log *logging.Logger
	// memory has the positions of a member without a group.
	memory memorySink

	mu         sync.Mutex
	firstIDs   map[string]driver.TopicID // each topic's id when it was first seen
	session    driver.Member             // of a static member, as the broker last described it
	sessionAt  time.Time
	starvation time.Duration
	starvedAt  time.Time
	damagedAt  time.Time // when a client last met records that it could not read
}

// ofGroup returns words to follow a noun that name the member's group, if it has one.
func (l *lasting) ofGroup() string {
	if l.cfg.Group == "" {
		return ""
	}
	return fmt.Sprintf(" of group %q", l.cfg.Group)
}

// wasRecreated reports whether a topic has had another id while the container ran.
func (l *lasting) wasRecreated(topic string, id driver.TopicID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.firstIDs[topic] = cmp.Or(l.firstIDs[topic], id)
	return l.firstIDs[topic].Differs(id)
}

// starvedTooLong reports whether a client that has starved a partition for so long
// is to be replaced.
func (l *lasting) starvedTooLong(d time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.starvedAt) > 2*mostStarvation {
		l.starvation = leastStarvation
	}
	if d < l.starvation+l.cfg.FetchWait {
		return false
	}
	l.starvation, l.starvedAt = min(2*l.starvation, mostStarvation), time.Now()
	return true
}

// firstDamage reports whether unreadable records are worth a new client. They may have
// been damaged on the way; if they are damaged on the broker, it soon meets them too.
func (l *lasting) firstDamage() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.damagedAt
	l.damagedAt = time.Now()
	return last.IsZero() || time.Since(last) > damageRemembered
}

// holder returns the group's member that has our group.instance.id. Its ID is ""
// if there is none.
func (l *lasting) holder(ctx context.Context, admin driver.GroupAdmin) (driver.Member, error) {
	members, err := admin.Members(ctx, l.cfg.Group)
	if i := slices.IndexFunc(members, func(m driver.Member) bool { return m.InstanceID == l.cfg.InstanceID }); i >= 0 {
		return members[i], nil
	}
	return driver.Member{}, err
}

// learnMemberID notes the id of a static member that has just joined, and reports
// whether the broker gave it.
func (l *lasting) learnMemberID(ctx context.Context, admin driver.GroupAdmin) bool {
	m, err := l.holder(ctx, admin)
	if err != nil || m.ID == "" {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session, l.sessionAt = m, time.Now()
	return true
}

// fenced forgets a member id that was learnt less than a session timeout ago. It
// may be that of a second process, since being fenced takes time to show.
func (l *lasting) fenced() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.sessionAt) < l.cfg.SessionTimeout {
		l.session.ID = ""
	}
}

// identityPoll is the time between looks at who has our group.instance.id.
const identityPoll = time.Second

// awaitIdentity returns nil once a static member may join again without taking its
// id from a second process, and a *rivalError if there is such a process.
//
// The member that has the id may also be a session of our own that we never learnt
// of, or of the process that we replace. Nothing tells that from a second process
// with the same client.id, except that it times out.
func (l *lasting) awaitIdentity(ctx context.Context, admin driver.GroupAdmin) error {
	l.mu.Lock()
	ours := l.session
	l.mu.Unlock()
	var first driver.Member
	var watched time.Duration // while the coordinator answered, and so was timing sessions out
	for {
		try, cancel := context.WithTimeout(ctx, watchTimeout)
		m, err := l.holder(try, admin)
		cancel()
		switch {
		case err != nil && driver.ClassOf(err) == driver.Retriable:
			watched = 0
		case err != nil:
			return err
		case m.ID == "" || m.ID == ours.ID:
			return nil
		// Under the classic protocols a broker goes on showing the client.id of the id's first holder.
		case m.ClientID != l.cfg.ClientID && m.ClientID != ours.ClientID, first.ID != "" && m.ID != first.ID, watched > 2*l.cfg.SessionTimeout:
			return &rivalError{l.cfg.InstanceID, m}
		default:
			first, watched = m, watched+identityPoll
		}
		if !await.Sleep(ctx, identityPoll) {
			return ctx.Err()
		}
	}
}

// A rivalError says that a second process has our group.instance.id.
type rivalError struct {
	instanceID string
	rival      driver.Member
}

func (e *rivalError) Error() string {
	return fmt.Sprintf("group.instance.id %q is in use by another process (the broker shows client %q at %q); give each process its own", e.instanceID, e.rival.ClientID, e.rival.Host)
}
