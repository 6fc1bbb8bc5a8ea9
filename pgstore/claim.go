package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

// lockTries is how often one call waits for a row before it reports an outage.
const lockTries = 3

// errHeld is an outage: the row is locked, and its holder could not be removed.
var errHeld = errors.New("another session holds the row")

// Claim implements [offsetstore.Store]; the container calls it. It waits a
// second for a transaction of the earlier owner, and then ends that session.
func (s *Store) Claim(ctx context.Context, c offsetstore.Claim, initial int64) (int64, error) {
	if err := s.check(); err != nil {
		return 0, err
	}
	args := []any{c.Group, c.Topic, c.Partition, c.Owner, initial, c.TopicID}
	evict := query{s.sql.evictAny, args[:3]}
	offset, err := s.offsetOnceFree(ctx, query{s.sql.claim, args}, evict)
	if sqlState(err) == undefinedColumn {
		s.warnOfNoTopicIDs(ctx, err)
		offset, err = s.offsetOnceFree(ctx, query{s.sql.claimByName, args[:5]}, evict)
	}
	if err == nil {
		return offset, nil
	}
	passes := errors.Is(err, errHeld) || isOutage(err) || isTransport(err)
	err = s.explain("claim", c, err)
	if passes && ctx.Err() == nil {
		return 0, listener.Nack(0, err)
	}
	return 0, err
}

type query struct {
	sql  string
	args []any
}

// offsetOnceFree runs lock, which locks a row and returns its offset. If it is
// kept waiting, evict removes the holder, along with all its other locks.
func (s *Store) offsetOnceFree(ctx context.Context, lock, evict query) (int64, error) {
	for try := 1; ; try++ {
		var offset int64
		err := s.briefly(ctx, rowWait, lock, func(r pgx.Row) error { return r.Scan(&offset) })
		state := sqlState(err)
		switch {
		case state == serializationFailure && try < lockTries:
			continue // the holder has committed
		case state != lockNotAvailable:
			return offset, err
		case try == lockTries:
			return 0, fmt.Errorf("%w: %w", errHeld, err)
		}
		err = s.briefly(ctx, rowWait, evict, nil)
		if sqlState(err) == insufficientPrivilege {
			return 0, fmt.Errorf("%w, and this role may not end it (end it by hand, or grant pg_signal_backend): %w", errHeld, err)
		} else if err != nil {
			return 0, fmt.Errorf("%w: %w", errHeld, err)
		}
	}
}

// briefly runs q with a limit on waits for locks. The whole transaction goes
// out in one write, so the server ends it even if this process freezes.
func (s *Store) briefly(ctx context.Context, limit string, q query, scan func(pgx.Row) error) error {
	var b pgx.Batch
	b.Queue(limitLockWait, limit)
	if queued := b.Queue(q.sql, q.args...); scan != nil {
		queued.QueryRow(scan)
	}
	return s.pool.SendBatch(ctx, &b).Close()
}
