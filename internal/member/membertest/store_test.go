package membertest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

var errDatabase = listener.Nack(0, errors.New("the database does not answer"))

// A database is a table of offsets in memory.
type database struct {
	mu   sync.Mutex
	rows map[listener.TopicPartition]row // each topic has one group
}

type row struct {
	owner, topicID string
	offset         int64
}

func newDatabase() *database { return &database{rows: map[listener.TopicPartition]row{}} }

// A store is one process's connection to a database.
type store struct {
	*database
	down func() bool // asked before and after each commit
}

func (s store) Claim(ctx context.Context, c offsetstore.Claim, initial int64) (int64, error) {
	if s.down() {
		return 0, errDatabase
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	r, exists := s.rows[c.TopicPartition]
	if !exists {
		r.offset = initial
	}
	if c.TopicID != "" {
		if r.topicID != "" && r.topicID != c.TopicID {
			r.offset = 0
		}
		r.topicID = c.TopicID
	}
	r.owner = c.Owner
	s.rows[c.TopicPartition] = r
	return r.offset, nil
}

type transactionKey struct{}

// onCommit has effect run if the transaction in ctx commits.
func onCommit(ctx context.Context, effect func()) {
	effects := ctx.Value(transactionKey{}).(*[]func())
	*effects = append(*effects, effect)
}

func (s store) Move(ctx context.Context, c offsetstore.Claim, from, to int64, work func(context.Context) error) error {
	if err := s.update(c, from, from, nil); err != nil {
		return err
	}
	var effects []func()
	if err := work(context.WithValue(ctx, transactionKey{}, &effects)); err != nil {
		return err
	}
	if err := s.update(c, from, to, effects); err != nil {
		return err
	}
	if s.down() {
		return errDatabase // though it has committed
	}
	return nil
}

func (s store) update(c offsetstore.Claim, from, to int64, effects []func()) error {
	if s.down() {
		return errDatabase
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rows[c.TopicPartition]
	if r.owner != c.Owner || r.offset != from {
		return offsetstore.ErrStale
	}
	r.offset = to
	s.rows[c.TopicPartition] = r
	for _, effect := range effects {
		effect()
	}
	return nil
}

func TestALateClaimForAnEarlierTopicDoesNotResetTheRow(t *testing.T) {
	script(t, func(_ *testing.T, s *scene) {
		cfg := s.config(nil, "b")
		cfg.OffsetStore = store{newDatabase(), func() bool { return false }}
		s.injectAll(fakedriver.Committed, fakedriver.Fault{AnswerDelay: 800 * time.Millisecond})
		late := s.start(cfg)
		time.Sleep(100 * time.Millisecond)
		s.inject(nil)
		want := s.recreate(5)
		late.Expel()
		owner := s.start(cfg)
		s.caughtUp(500*time.Millisecond, b0)
		time.Sleep(time.Second)
		owner.stop()
		s.expectNew(append(want, s.fill(b0, "newer", 1)...))
		late.stop()
	})
}
