//go:build postgres

package pgstore_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

// newPgBouncer starts a PgBouncer in front of d, and returns what sends a pool
// through it. It gives up on a server that is down within a second or two.
func newPgBouncer(t *testing.T, d *database, settings string) func(*pgxpool.Config) {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer" // Debian's, which is not on every PATH
	}
	dir, err := os.MkdirTemp("", "pgbouncer") // its user cannot enter t.TempDir
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, os.RemoveAll(dir)) })
	expect.NoError(t, os.Chmod(dir, 0o777))
	if os.Getuid() == 0 {
		settings += "\nuser = nobody" // it refuses to be root
	}

	// Clients reach it through a socket in dir, so it needs no free port.
	const port = 6432
	server := d.admin.Config().ConnConfig
	file := func(name, format string, args ...any) string {
		path := filepath.Join(dir, name)
		expect.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644))
		return path
	}
	cmd := exec.Command(program, file("pgbouncer.ini", `[databases]
%s = host=%s port=%d connect_query='set search_path = %s'
[pgbouncer]
unix_socket_dir = %s
listen_port = %d
auth_type = scram-sha-256
auth_file = %s
ignore_startup_parameters = search_path
server_reset_query = deallocate all
server_login_retry = 1
client_login_timeout = 2
query_wait_timeout = 1
%s
`, server.Database, server.Host, server.Port, d.schema, dir, port, file("users", "%q %q\n", server.User, server.Password), settings))
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v: run 'apt-get install pgbouncer'", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it reports the kill
	})

	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, ".s.PGSQL."+strconv.Itoa(port)))
	}
	testbed.Eventually(t, "PgBouncer listens", func() bool {
		conn, err := dial(t.Context(), "", "")
		return err == nil && conn.Close() == nil
	})
	return func(c *pgxpool.Config) {
		c.ConnConfig.TLSConfig, c.ConnConfig.Fallbacks, c.ConnConfig.DialFunc = nil, nil, dial
		c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // transaction pooling keeps no prepared statements
	}
}

func TestARestartBehindPgBouncerIsAnOutage(t *testing.T) {
	for _, mode := range []string{"session", "transaction"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			d, server := newServer(t)
			s := serviceOn(t, d, 1)
			s.kafka.Fill(s.topic, 0, 3)
			store := &counted{Store: d.store(newPgBouncer(t, d, "pool_mode = "+mode))}
			s.config.OffsetStore = store
			var once sync.Once
			s.handle(func(ctx context.Context, r *listener.Record) (err error) {
				if r.Offset == 1 {
					once.Do(func() { err = run(ctx, "select pg_sleep(600)") })
				}
				return err
			})

			server.crash()
			s.start()
			testbed.Eventually(t, "claims have failed", func() bool { return store.claims.Load() >= 2 })
			server.restart()
			testbed.Eventually(t, "a call is in a statement", func() bool {
				return len(d.numbers("select pid from pg_stat_activity where wait_event = 'PgSleep'")) > 0
			})
			server.crash()
			testbed.Eventually(t, "moves have failed", func() bool { return store.moves.Load() >= 2 })
			server.restart()
			s.awaitRows(3)
			s.wantWrites(ids(1, 0, 3))
			s.wantCalls("[0/1]", "[1/1]", "[1/1]", "[2/1]")
		})
	}
}

func TestWhatPgBouncerReportsAndIsNoOutage(t *testing.T) {
	d := newDatabase(t)
	d.claimed()
	bounced := newPgBouncer(t, d, "pool_mode = transaction\nquery_timeout = 2")
	for want, mistake := range map[string]func(*pgxpool.Config){
		"authentication failed":         func(c *pgxpool.Config) { c.ConnConfig.Password = "wrong" },
		"no such database":              func(c *pgxpool.Config) { c.ConnConfig.Database = "missing" },
		"unsupported startup parameter": setting("work_mem", "1MB"),
	} {
		_, err := d.store(bounced, mistake).Claim(t.Context(), owner("b"), 0)
		wantFailure(t, err, want)
	}
	wantFailure(t, d.store(bounced).Move(t.Context(), owner("a"), 0, 1, func(ctx context.Context) error {
		return run(ctx, "select pg_sleep(5)")
	}), "timeout")
	d.want(0)
}
