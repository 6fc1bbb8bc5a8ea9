//go:build postgres

package pgstore_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/pgstore"
)

func TestIsOutage(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	want := func(outage bool, what string, err error) {
		t.Helper()
		if err == nil || pgstore.IsOutage(fmt.Errorf("charging: %w", err)) != outage {
			t.Errorf("%s: %v; want an error for which IsOutage is %t", what, err, outage)
		}
	}
	exec := func(ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) error {
		_, err := pool.Exec(ctx, sql, args...)
		return err
	}
	ctx := t.Context()
	want(false, "a constraint", exec(ctx, d.admin, "insert into writes values (null)"))
	want(false, "an unknown user", exec(ctx, d.pool(func(c *pgxpool.Config) { c.ConnConfig.User = uniqueName() }), "select 1"))
	want(false, "a truncated payload", io.ErrUnexpectedEOF)
	want(false, "another service's connection", &net.OpError{Op: "read", Err: syscall.ECONNRESET})
	want(true, "a shutdown", exec(ctx, d.pool(), "select pg_terminate_backend(pg_backend_pid())"))
	want(true, "a standby", exec(ctx, d.pool(setting("default_transaction_read_only", "on")), "insert into writes values (1)"))
	expect.Equal(t, "IsOutage(nil)", pgstore.IsOutage(nil), false)

	slow, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	want(false, "a slow statement", exec(slow, d.admin, "select pg_sleep(2)"))

	p := newProxy(t, d)
	pool := d.pool(p.route)
	var conns []*pgxpool.Conn
	for range 2 {
		conn, err := pool.Acquire(ctx)
		expect.NoError(t, err)
		defer conn.Release()
		conns = append(conns, conn)
	}
	p.setDown(true)
	_, err := conns[0].Exec(ctx, "select 1")
	want(true, "a cut connection", err)
	_, err = conns[0].Exec(ctx, "select 1")
	want(true, "a closed connection", err)
	_, err = conns[1].Begin(ctx)
	want(true, "a cut begin", err)
	want(true, "no new connection", exec(ctx, pool, "select 1"))
}
