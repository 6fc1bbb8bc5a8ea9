// Package changes carries out what an operator has confirmed in the console: orders and
// replays. It logs each, runs it in the background, and remembers how the latest went.
package changes

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Remembered is how many orders, how many replays and how many plans are kept.
const Remembered = 100

// An Author is who confirmed a change.
type Author struct {
	Name    string
	Address string // that the request came from
}

// Hooks tell of changes that have taken effect. They are called without a lock.
type Hooks struct {
	OnOrder  func()
	OnReplay func(topic string)
}

// A Runner may be used by any goroutine.
type Runner struct {
	log      *slog.Logger
	hooks    Hooks
	previews *semaphore.Weighted
	ctx      context.Context // ends on Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex // also guards the orders and replays themselves
	orders  []*Order   // oldest first
	replays []*replayJob
}

// NewRunner returns a Runner, which the caller must close.
func NewRunner(log *slog.Logger, hooks Hooks) *Runner {
	r := &Runner{log: log, hooks: hooks, previews: semaphore.NewWeighted(previewsAtOnce)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Close stops every replay after its batch under way, and waits for that.
func (r *Runner) Close() {
	r.locked(r.cancel)
	r.running.Wait()
}

func (r *Runner) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// spawn runs f in the background, unless r is closed. The lock must be held.
func (r *Runner) spawn(f func()) {
	if r.ctx.Err() == nil {
		r.running.Go(f)
	}
}

// A Change is an order or a replay that has been confirmed. One of the two is nil.
type Change struct {
	At     time.Time
	Order  *Order
	Replay *Replay
}

// Latest returns copies of the changes that are remembered, the latest first.
func (r *Runner) Latest() (all []Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.orders {
		all = append(all, Change{At: o.At, Order: new(*o)})
	}
	for _, job := range r.replays {
		if job.Confirmed() {
			all = append(all, Change{At: job.At, Replay: new(job.Replay)})
		}
	}
	slices.SortFunc(all, func(a, b Change) int { return b.At.Compare(a.At) })
	return all
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }
