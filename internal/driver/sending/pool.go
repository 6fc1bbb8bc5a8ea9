package sending

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// connectTimeout bounds the wait for the first answer from any broker.
const connectTimeout = 10 * time.Second

// A role is what a producer is used for. Most pools never need any but the first.
type role int

const (
	ordinary role = iota
	// isolating sends one record at a time, so that a refusal is that record's own.
	isolating
	// compressing is for records that are too large otherwise. librdkafka
	// cannot change a producer's compression.
	compressing
	roles
)

// A pool has at most one current producer for each role, opened at first use.
// Any goroutine may use it.
type pool struct {
	open            Open
	settings        driver.Settings
	transactionalID string
	connected       atomic.Bool // one of its producers has reached a broker

	mu      sync.Mutex
	current [roles]*pooled
	all     []*pooled // with those that are retired, but not yet closed
	idUsed  bool      // a producer has had transactionalID itself
	closed  bool
	closing sync.WaitGroup
}

type pooled struct {
	Producer
	role  role
	users sync.WaitGroup
}

// use returns the producer for r. The caller calls users.Done when it has finished.
// Until a broker has answered once, use waits for one, so that a wrong address or
// password is an error within seconds. Later failures to connect are outages.
func (ps *pool) use(ctx context.Context, r role) (*pooled, error) {
	p, err := ps.get(r)
	if err != nil || ps.connected.Load() {
		return p, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := p.Connect(ctx); err != nil {
		if driver.ClassOf(err).EndsClient() {
			ps.retire(p)
		}
		p.users.Done()
		return nil, err
	}
	ps.connected.Store(true)
	return p, nil
}

func (ps *pool) get(r role) (*pooled, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.closed {
		return nil, shared.ErrClosed
	}
	if ps.current[r] == nil {
		s, id := ps.settings, ps.transactionalID
		s.Properties = propertiesFor(r, s.Properties, id != "")
		if id != "" && ps.idUsed {
			// Another process may hold the id by now, and must not be fenced.
			id += "-" + rand.Text()
		}
		p, err := ps.open(s, id)
		if err != nil {
			return nil, err
		}
		ps.current[r], ps.idUsed = &pooled{Producer: p, role: r}, true
		ps.all = append(ps.all, ps.current[r])
	}
	ps.current[r].users.Add(1)
	return ps.current[r], nil
}

// retire gives p to no further caller, and closes it once its users have finished.
func (ps *pool) retire(p *pooled) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.closed || ps.current[p.role] != p {
		return
	}
	ps.current[p.role] = nil
	ps.closing.Go(func() {
		p.users.Wait()
		p.Close()
		ps.mu.Lock()
		defer ps.mu.Unlock()
		ps.all = slices.DeleteFunc(ps.all, func(other *pooled) bool { return other == p })
	})
}

// Close fails the calls under way and all later ones. It may be called again.
func (ps *pool) Close() {
	ps.mu.Lock()
	if !ps.closed {
		for _, p := range ps.all {
			ps.closing.Go(p.Close)
		}
	}
	ps.closed = true
	ps.mu.Unlock()
	ps.closing.Wait()
}
