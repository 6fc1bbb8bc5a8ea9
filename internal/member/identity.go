package member

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
)

// An identity is what is known of who has a static member's group.instance.id. It tells a
// session of our own from a second process. Any goroutine may use it.
type identity struct {
	cfg *Config

	mu        sync.Mutex
	session   driver.Member // ours, as the broker last described it
	sessionAt time.Time
}

// holder returns the group's member that has our group.instance.id. Its ID is ""
// if there is none.
func (id *identity) holder(ctx context.Context, admin driver.GroupAdmin) (driver.Member, error) {
	members, err := admin.Members(ctx, id.cfg.Group)
	if i := slices.IndexFunc(members, func(m driver.Member) bool { return m.InstanceID == id.cfg.InstanceID }); i >= 0 {
		return members[i], nil
	}
	return driver.Member{}, err
}

// learnMemberID notes the id of a static member that has just joined, and reports
// whether the broker gave it.
func (id *identity) learnMemberID(ctx context.Context, admin driver.GroupAdmin) bool {
	m, err := id.holder(ctx, admin)
	if err != nil || m.ID == "" {
		return false
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	id.session, id.sessionAt = m, time.Now()
	return true
}

// fenced forgets a member id that was learnt less than a session timeout ago. It
// may be that of a second process, since being fenced takes time to show.
func (id *identity) fenced() {
	id.mu.Lock()
	defer id.mu.Unlock()
	if time.Since(id.sessionAt) < id.cfg.SessionTimeout {
		id.session.ID = ""
	}
}

// identityPoll is the time between looks at who has our group.instance.id.
const identityPoll = time.Second

// awaitFree returns nil once a static member may join again without taking its
// id from a second process, and a *rivalError if there is such a process.
//
// The member that has the id may also be a session of our own that we never learnt
// of, or of the process that we replace. Nothing tells that from a second process
// with the same client.id, except that it times out.
func (id *identity) awaitFree(ctx context.Context, admin driver.GroupAdmin) error {
	id.mu.Lock()
	ours := id.session
	id.mu.Unlock()
	var first driver.Member
	var watched time.Duration // while the coordinator answered, and so was timing sessions out
	for {
		try, cancel := context.WithTimeout(ctx, watchTimeout)
		m, err := id.holder(try, admin)
		cancel()
		switch {
		case err != nil && driver.ClassOf(err) == driver.Retriable:
			watched = 0
		case err != nil:
			return err
		case m.ID == "" || m.ID == ours.ID:
			return nil
		// Under the classic protocols a broker goes on showing the client.id of the id's first holder.
		case m.ClientID != id.cfg.ClientID && m.ClientID != ours.ClientID, first.ID != "" && m.ID != first.ID, watched > 2*id.cfg.SessionTimeout:
			return &rivalError{id.cfg.InstanceID, m}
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
