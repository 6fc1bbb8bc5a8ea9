//go:build postgres

package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
	"github.com/harken/harken/pgstore"
)

func oneConnection(c *pgxpool.Config) { c.MaxConns = 1 }

func TestMoveCommitsWritesAndOffsetTogether(t *testing.T) {
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		t.Run(mode.String(), func(t *testing.T) {
			d := newDatabase(t)
			s := d.claimed(oneConnection, func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = mode })
			expect.NoError(t, s.Migrate(t.Context()))
			expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 5, func(ctx context.Context) error {
				expect.NoError(t, write(ctx, 1))
				d.want(0)
				return nil
			}))
			d.want(5, 1)

			declined := errors.New("declined")
			err := s.Move(t.Context(), owner("a"), 5, 6, func(ctx context.Context) error {
				expect.NoError(t, write(ctx, 2))
				return declined
			})
			if err != declined { //nolint:errorlint // it must be the very error
				t.Errorf("got %v, want the handler's error", err)
			}
			d.want(5, 1)

			expect.NoError(t, s.Move(t.Context(), owner("a"), 5, 2, func(context.Context) error { return nil }))
			wantClaim(t, s, owner("b"), 99, 2)
		})
	}
}

func TestMoveAddsTwoRoundTrips(t *testing.T) {
	d := newDatabase(t)
	p := newProxy(t, d)
	s := d.claimed(p.route, oneConnection, func(c *pgxpool.Config) {
		c.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	})
	expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, writing(1))) // prepares the statements
	before := p.writes.Load()
	expect.NoError(t, s.Move(t.Context(), owner("a"), 1, 2, writing(2)))
	if got := p.writes.Load() - before; got != 3 {
		t.Errorf("a call with one statement took %d round trips, want 3", got)
	}
}

func TestAStaleOwnerNeverRunsItsHandler(t *testing.T) {
	d := newDatabase(t)
	s := d.claimed()
	never := func(context.Context) error {
		t.Error("the handler ran")
		return nil
	}
	if err := s.Move(t.Context(), owner("a"), 1, 2, never); !errors.Is(err, offsetstore.ErrStale) {
		t.Errorf("from another offset: got %v, want ErrStale", err)
	}
	wantClaim(t, s, owner("b"), 7, 0)
	if err := s.Move(t.Context(), owner("a"), 0, 1, never); !errors.Is(err, offsetstore.ErrStale) {
		t.Errorf("by the earlier owner: got %v, want ErrStale", err)
	}
	d.want(0)

	thaw := freeze(t, s, owner("b"), writing(1))
	if err := s.Move(t.Context(), owner("a"), 0, 1, never); !errors.Is(err, offsetstore.ErrStale) {
		t.Errorf("during a call of the next owner: got %v, want ErrStale", err)
	}
	expect.NoError(t, thaw())

	d.exec("delete from harken_offsets")
	if err := s.Move(t.Context(), owner("b"), 1, 2, never); !errors.Is(err, offsetstore.ErrStale) || len(d.offsets()) > 0 {
		t.Errorf("without a row: got %v and the rows %v, want ErrStale and none", err, d.offsets())
	}
}

// freeze starts a call that writes, and then stands still as under SIGSTOP.
func freeze(t *testing.T, s *pgstore.Store, c offsetstore.Claim, work func(context.Context) error) (thaw func() error) {
	t.Helper()
	frozen, thawed, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		done <- s.Move(t.Context(), c, 0, 1, func(ctx context.Context) error {
			err := work(ctx)
			close(frozen)
			select {
			case <-thawed:
			case <-ctx.Done():
			}
			return err
		})
	}()
	select {
	case <-frozen:
	case err := <-done:
		t.Fatalf("the call did not start: %v", err)
	}
	return func() error {
		close(thawed)
		return <-done
	}
}

func TestClaimSeesTheCommitItWaitedFor(t *testing.T) {
	for _, level := range []string{"read committed", "serializable"} {
		t.Run(level, func(t *testing.T) {
			d := newDatabase(t)
			s := d.claimed(setting("default_transaction_isolation", level))
			thaw := freeze(t, s, owner("a"), writing(1))
			claimed := make(chan int64, 1)
			go func() {
				offset, err := s.Claim(t.Context(), owner("b"), 0)
				if err != nil {
					t.Error(err)
				}
				claimed <- offset
			}()
			testbed.Eventually(t, "the claim waits", func() bool { return len(claimed) > 0 || d.waitsForLock() })
			// On a slow machine the claim may have lost patience.
			want, writes := int64(1), []int64{1}
			if thaw() != nil {
				want, writes = 0, nil
			}
			if got := <-claimed; got != want {
				t.Errorf("claimed offset %d, want %d", got, want)
			}
			d.want(want, writes...)
		})
	}
}

func TestAFrozenOwnerBlocksNobody(t *testing.T) {
	d := newDatabase(t)
	d.store()
	d.exec("insert into writes values (100)")
	role := d.role("")
	old, next := d.claimed(role), d.store(role, setting("statement_timeout", "900ms"))
	add := func(ctx context.Context) error {
		_, err := pgstore.Tx(ctx).Exec(ctx, "update writes set n = n + 1 where n >= 100")
		return err
	}
	other := owner("a")
	other.Partition = 1
	wantClaim(t, old, other, 0, 0)
	thawOther := freeze(t, old, other, writing(7))
	thaw := freeze(t, old, owner("a"), add)

	wantClaim(t, next, owner("b"), 0, 0)
	expect.NoError(t, next.Move(t.Context(), owner("b"), 0, 1, add))
	if err := thaw(); !errors.Is(err, offsetstore.ErrStale) {
		t.Errorf("the thawed owner got %v, want ErrStale", err)
	}
	expect.NoError(t, thawOther()) // nobody claimed its partition
	d.exec("delete from harken_offsets where partition = 1")
	d.want(1, 7, 101)
}

func TestAFrozenOwnerOfAnotherRoleIsAnOutageThatNamesTheCure(t *testing.T) {
	d := newDatabase(t)
	d.store()
	old, powerless, granted := d.claimed(d.role("")), d.store(d.role("")), d.store(d.role("in role pg_signal_backend"))
	thaw := freeze(t, old, owner("a"), writing(1))

	_, err := powerless.Claim(t.Context(), owner("b"), 0)
	wantNack(t, err)
	expect.Error(t, err, "grant pg_signal_backend")
	wantClaim(t, granted, owner("c"), 0, 0)
	if thaw() == nil {
		t.Error("the thawed owner committed")
	}
	d.want(0)
}

func TestAHandlerCannotEndTheTransaction(t *testing.T) {
	ignoring := func(statements ...string) func(context.Context, pgx.Tx) error {
		return func(ctx context.Context, tx pgx.Tx) error {
			for _, sql := range statements {
				_, _ = tx.Exec(ctx, sql)
			}
			return nil
		}
	}
	for name, c := range map[string]struct {
		misuse func(context.Context, pgx.Tx) error
		want   string
	}{
		"Commit":   {func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }, "only the container"},
		"Rollback": {func(ctx context.Context, tx pgx.Tx) error { _ = tx.Rollback(ctx); return nil }, "handler ended"},
		"BeginFunc on the connection": {func(ctx context.Context, tx pgx.Tx) error {
			return pgx.BeginFunc(ctx, tx.Conn(), func(pgx.Tx) error { return nil })
		}, "only the container"},
		"COMMIT":                  {ignoring("commit"), "handler ended"},
		"ROLLBACK, then a write":  {ignoring("rollback", "insert into writes values (2)"), "handler ended"},
		"ROLLBACK and a new one":  {ignoring("rollback; begin", "insert into writes values (2)"), "handler ended"},
		"a swallowed error":       {ignoring("select 1/0"), "savepoint"},
		"rows that were not read": {func(ctx context.Context, tx pgx.Tx) error { _, err := tx.Query(ctx, "select 1"); return err }, "close all Rows"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t)
			s := d.claimed(oneConnection)
			wantFailure(t, s.Move(t.Context(), owner("a"), 0, 1, func(ctx context.Context) error {
				expect.NoError(t, write(ctx, 1))
				return c.misuse(ctx, pgstore.Tx(ctx))
			}), c.want)
			d.want(0)
			expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, writing(3)))
			d.want(1, 3)
		})
	}
}

func TestSavepointsAndTheRestOfTxWork(t *testing.T) {
	d := newDatabase(t)
	var kept []pgx.Tx
	s := d.claimed(oneConnection)
	expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, func(ctx context.Context) error {
		tx := pgstore.Tx(ctx)
		kept = append(kept, tx)
		expect.Error(t, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "insert into writes values (9); select 1/0")
			return err
		}), "division by zero")
		expect.NoError(t, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			kept = append(kept, tx)
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"writes"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}}))
			return err
		}))
		_, err := tx.Prepare(ctx, "next", "insert into writes select max(n) + 1 from writes returning n")
		expect.NoError(t, err)
		var b pgx.Batch
		b.Queue("next")
		expect.NoError(t, tx.SendBatch(ctx, &b).Close())
		objects := tx.LargeObjects()
		id, err := objects.Create(ctx, 0)
		expect.NoError(t, err)
		expect.NoError(t, objects.Unlink(ctx, id))
		return tx.QueryRow(ctx, "next").Scan(new(int64))
	}))
	d.want(1, 1, 2, 3)

	// The connection is now in another call's transaction.
	expect.NoError(t, s.Move(t.Context(), owner("a"), 1, 2, func(ctx context.Context) error {
		for _, tx := range kept {
			for _, err := range everyStatement(ctx, tx) {
				expect.Error(t, err, "has returned")
			}
			if tx.Conn() != nil {
				t.Error("a kept transaction gave out its connection")
			}
		}
		return nil
	}))
}

func run(ctx context.Context, sql string) error {
	_, err := pgstore.Tx(ctx).Exec(ctx, sql)
	return err
}

func TestWhatCountsAsAnOutage(t *testing.T) {
	const die = "select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"
	raise := func(code string) func(context.Context) error {
		return func(ctx context.Context) error {
			return fmt.Errorf("charge: %w", run(ctx, "do $$ begin raise sqlstate '"+code+"'; end $$"))
		}
	}
	slow := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		for { // until the deadline falls inside a statement
			if err := run(ctx, "select pg_sleep(0.5)"); err != nil {
				return err
			}
		}
	}
	for name, c := range map[string]struct {
		work   func(context.Context) error
		outage bool
	}{
		"serialization failure":          {raise("40001"), true},
		"deadlock":                       {raise("40P01"), true},
		"disk full":                      {raise("53100"), true},
		"demoted to a standby":           {raise("25006"), true},
		"session ended":                  {func(ctx context.Context) error { return run(ctx, die) }, true},
		"session ended, error swallowed": {func(ctx context.Context) error { _ = run(ctx, die); return nil }, true},
		"session ended, error replaced":  {func(ctx context.Context) error { _ = run(ctx, die); return errors.New("no") }, true},
		"session ended, record blamed":   {func(ctx context.Context) error { return listener.FailedAt(1, run(ctx, die)) }, true},
		"session ended, then a batch": {func(ctx context.Context) error {
			_ = run(ctx, die)
			var b pgx.Batch
			b.Queue("select 1")
			return pgstore.Tx(ctx).SendBatch(ctx, &b).Close()
		}, true},

		"session ended, stop asked for": {func(ctx context.Context) error { return errorhandler.Stop(run(ctx, die)) }, false},
		"protocol violation":            {raise("08P01"), false},
		"unique violation":              {raise("23505"), false},
		"statement timeout":             {raise("57014"), false},
		"handler timeout":               {slow, false},
		"timeout, error replaced":       {func(ctx context.Context) error { _ = slow(ctx); return errors.New("no") }, false},
		"timeout, error swallowed":      {func(ctx context.Context) error { _ = slow(ctx); return nil }, false},
		"another service is down":       {func(context.Context) error { return &net.OpError{Op: "read", Err: io.EOF} }, false},
		"a batch that cannot be encoded": {func(ctx context.Context) error {
			var b pgx.Batch
			b.Queue("insert into writes values ($1)", 1)
			b.Queue("insert into writes values ($1)", uint64(1<<63))
			return pgstore.Tx(ctx).SendBatch(ctx, &b).Close()
		}, false},
		"a deferred constraint": {func(ctx context.Context) error {
			return run(ctx, "create table once (n int unique deferrable initially deferred); insert into once values (1), (1)")
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t)
			s := d.claimed()
			err := s.Move(t.Context(), owner("a"), 0, 1, func(ctx context.Context) error {
				expect.NoError(t, write(ctx, 1))
				return c.work(ctx)
			})
			if err == nil || isNack(err) != c.outage {
				t.Errorf("got %v, want an error with outage=%t", err, c.outage)
			}
			if _, ok := errors.AsType[*listener.BatchError](err); ok {
				t.Errorf("%v still blames a record", err)
			}
			d.want(0)
			expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, writing(2)))
			d.want(1, 2)
		})
	}
}

func TestASerializationFailureAtCommitIsAnOutage(t *testing.T) {
	d := newDatabase(t)
	s := d.claimed(setting("default_transaction_isolation", "serializable"))
	other := owner("a")
	other.Partition = 1
	wantClaim(t, s, other, 0, 0)
	count := func(ctx context.Context) error { return run(ctx, "insert into writes select count(*) from writes") }

	thaw := freeze(t, s, other, count)
	expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, count))
	err := thaw()
	wantNack(t, err)
	if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != "40001" {
		t.Errorf("got %v, want a serialization failure", err)
	}
}

func TestPartitionsDoNotConflictUnderSerializable(t *testing.T) {
	const partitions, rounds = 8, 100
	d := newDatabase(t)
	s := d.store(setting("default_transaction_isolation", "serializable"), func(c *pgxpool.Config) { c.MaxConns = partitions })
	claims := make([]offsetstore.Claim, partitions)
	for p := range claims {
		claims[p] = owner("a")
		claims[p].Partition = int32(p)
		wantClaim(t, s, claims[p], 0, 0)
	}
	d.exec("vacuum analyze harken_offsets") // the planner now prefers to scan so small a table
	// An old snapshot, such as a backup's, fills the pages, and updates then write to the index too.
	backup, err := d.admin.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	expect.NoError(t, err)
	defer func() { expect.NoError(t, backup.Rollback(t.Context())) }()
	_, err = backup.Exec(t.Context(), "select 1")
	expect.NoError(t, err)

	// Each call runs inside the one before it, so that all are open at once.
	var move func(p int, from int64) error
	move = func(p int, from int64) error {
		if p == partitions {
			return nil
		}
		return s.Move(t.Context(), claims[p], from, from+1, func(ctx context.Context) error {
			return errors.Join(write(ctx, from), move(p+1, from))
		})
	}
	for from := range int64(rounds) {
		expect.NoError(t, move(0, from))
	}
	if got := len(d.writes()); got != partitions*rounds {
		t.Errorf("%d writes, want %d", got, partitions*rounds)
	}
}

func TestAHandlerHasItsOwnLockTimeout(t *testing.T) {
	s := newDatabase(t).claimed(func(c *pgxpool.Config) {
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "set lock_timeout = '7min'")
			return err
		}
	})
	var got string
	expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, func(ctx context.Context) error {
		return pgstore.Tx(ctx).QueryRow(ctx, "show lock_timeout").Scan(&got)
	}))
	if got != "7min" {
		t.Errorf("lock_timeout is %s, want 7min", got)
	}
}

func TestConnectingFails(t *testing.T) {
	d := newDatabase(t)
	d.claimed()
	p := newProxy(t, d)
	p.setDown(true)
	for _, s := range []*pgstore.Store{d.store(p.route), d.store(d.role("connection limit 0"))} {
		_, err := s.Claim(t.Context(), owner("b"), 0)
		wantNack(t, err)
		wantNack(t, s.Move(t.Context(), owner("a"), 0, 1, writing(1)))
	}
	_, err := d.store(func(c *pgxpool.Config) { c.ConnConfig.Database = "missing" }).Claim(t.Context(), owner("b"), 0)
	wantFailure(t, err, "does not exist")
	d.want(0)
}

func TestACommitWithoutAnAnswer(t *testing.T) {
	setup := func(t *testing.T, f fault) (*database, *proxy, *pgstore.Store) {
		d := newDatabase(t)
		p := newProxy(t, d)
		s := d.claimed(p.route, oneConnection)
		p.arm(f)
		t.Cleanup(func() {
			if !p.fired() {
				t.Error("the proxy saw no commit")
			}
		})
		return d, p, s
	}
	t.Run("took effect", func(t *testing.T) {
		d, _, s := setup(t, loseAnswer)
		expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, writing(1)))
		d.want(1, 1)
	})
	t.Run("is still under way", func(t *testing.T) {
		d, _, s := setup(t, loseAnswer)
		// The commit goes on only once someone waits for it.
		d.exec(`create function linger() returns trigger language plpgsql as $$ begin
				while not exists (select from pg_locks where not granted and transactionid = pg_current_xact_id()::xid) loop
					perform pg_sleep(0.005);
				end loop;
				return null;
			end $$;
			create constraint trigger linger after insert on writes initially deferred for each row execute function linger()`)
		expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, writing(1)))
		d.want(1, 1)
	})
	t.Run("never arrived", func(t *testing.T) {
		d, _, s := setup(t, loseCommit)
		wantNack(t, s.Move(t.Context(), owner("a"), 0, 1, writing(1)))
		expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, writing(2)))
		d.want(1, 2)
	})
	t.Run("cannot be looked up", func(t *testing.T) {
		d, p, s := setup(t, loseEverything)
		err := s.Move(t.Context(), owner("a"), 0, 1, writing(1))
		wantNack(t, err)
		expect.Error(t, err, "outcome is unknown")
		p.setDown(false)
		if err := s.Move(t.Context(), owner("a"), 0, 1, writing(1)); !errors.Is(err, offsetstore.ErrStale) {
			t.Errorf("the next move got %v, want ErrStale", err)
		}
		wantClaim(t, s, owner("b"), 0, 1)
		d.want(1, 1)
	})
}

func TestACrashInMidCall(t *testing.T) {
	d, server := newServer(t)
	s := d.claimed()
	thaw := freeze(t, s, owner("a"), writing(1))
	server.restart()
	wantNack(t, thaw())
	expect.NoError(t, s.Move(t.Context(), owner("a"), 0, 1, writing(2)))
	d.want(1, 2)
}

func TestAnEndedContextCommitsNothing(t *testing.T) {
	d := newDatabase(t)
	s := d.claimed()
	ctx, cancel := context.WithCancel(t.Context())
	err := s.Move(ctx, owner("a"), 0, 1, func(ctx context.Context) error {
		defer cancel()
		return write(ctx, 1)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	wantClaim(t, s, owner("b"), 0, 0)
	d.want(0)
}

func TestAServerThatAFailoverHasDemotedIsAnOutage(t *testing.T) {
	d := newDatabase(t)
	d.store()
	readOnly := setting("default_transaction_read_only", "on")
	wantWritable := func(c *pgxpool.Config) { // target_session_attrs=read-write
		c.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	for _, pool := range []*pgxpool.Pool{d.pool(readOnly), d.pool(readOnly, wantWritable)} {
		_, err := pgstore.New(pool).Claim(t.Context(), owner("a"), 0)
		wantNack(t, err)
	}
}
