//go:build postgres

package pgstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
	"github.com/harken/harken/pgstore"
)

const patience = time.Minute

// A database is a schema of one test's own, with a table for its handlers.
type database struct {
	t           testing.TB
	url, schema string
	admin       *pgxpool.Pool // for the test's own statements
}

func newDatabase(t testing.TB) *database {
	t.Helper()
	url := os.Getenv("HARKEN_TEST_POSTGRES")
	if url == "" {
		t.Fatal("set HARKEN_TEST_POSTGRES to the URL that `scripts/postgres start DIR` prints")
	}
	return newDatabaseAt(t, url)
}

func newDatabaseAt(t testing.TB, url string) *database {
	t.Helper()
	d := &database{t: t, url: url, schema: uniqueName()}
	d.admin = d.pool()
	d.exec("create schema " + d.schema + "; create table writes (n bigint not null)")
	t.Cleanup(func() { d.exec("drop schema " + d.schema + " cascade") })
	return d
}

// A server is a PostgreSQL of one test's own.
type server struct {
	t     *testing.T
	dir   string
	admin *pgxpool.Pool
}

func newServer(t *testing.T) (*database, *server) {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgstore") // the server's user cannot enter t.TempDir
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, os.RemoveAll(dir)) })
	s := &server{t: t, dir: dir}
	url := s.script("start")
	t.Cleanup(func() { s.script("stop") })
	d := newDatabaseAt(t, url)
	s.admin = d.admin
	return d, s
}

func (s *server) crash() { s.script("crash") }

func (s *server) restart() {
	s.script("restart")
	s.admin.Reset()
}

func (s *server) script(verb string) string {
	var stderr strings.Builder
	cmd := exec.Command("../scripts/postgres", verb, s.dir)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("scripts/postgres %s: %v: %s", verb, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func uniqueName() string { return "t_" + strings.ToLower(rand.Text()) }

func (d *database) pool(changes ...func(*pgxpool.Config)) *pgxpool.Pool {
	d.t.Helper()
	config, err := pgxpool.ParseConfig(d.url)
	expect.NoError(d.t, err)
	config.ConnConfig.RuntimeParams["search_path"] = d.schema
	config.ConnConfig.RuntimeParams["application_name"] = d.schema
	for _, change := range changes {
		change(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	expect.NoError(d.t, err)
	d.t.Cleanup(pool.Close)
	return pool
}

func setting(name, value string) func(*pgxpool.Config) {
	return func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams[name] = value }
}

// role makes a role that may use the schema's tables and no more.
func (d *database) role(options string) func(*pgxpool.Config) {
	name := uniqueName()
	d.exec("create role " + name + " login password 'secret' " + options +
		"; grant usage on schema " + d.schema + " to " + name +
		"; grant select, insert, update on all tables in schema " + d.schema + " to " + name)
	d.t.Cleanup(func() { d.exec("drop owned by " + name + "; drop role " + name) })
	return func(c *pgxpool.Config) { c.ConnConfig.User, c.ConnConfig.Password = name, "secret" }
}

// store returns a migrated Store on a pool of its own.
func (d *database) store(changes ...func(*pgxpool.Config)) *pgstore.Store {
	d.t.Helper()
	expect.NoError(d.t, pgstore.New(d.admin).Migrate(d.t.Context()))
	return pgstore.New(d.pool(changes...))
}

// claimed returns a Store whose row belongs to owner "a", at offset 0.
func (d *database) claimed(changes ...func(*pgxpool.Config)) *pgstore.Store {
	d.t.Helper()
	s := d.store(changes...)
	wantClaim(d.t, s, owner("a"), 0, 0)
	return s
}

func (d *database) exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.admin.Exec(context.Background(), sql, args...)
	expect.NoError(d.t, err)
}

func (d *database) numbers(sql string, args ...any) []int64 {
	d.t.Helper()
	rows, _ := d.admin.Query(context.Background(), sql, args...)
	ns, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	expect.NoError(d.t, err)
	return ns
}

func (d *database) writes() []int64 { return d.numbers("select n from writes order by n") }

func (d *database) offsets() []int64 {
	return d.numbers("select next_offset from harken_offsets order by group_id, topic, partition")
}

// want checks the offset of the only row, and all that handlers have written.
func (d *database) want(offset int64, writes ...int64) {
	d.t.Helper()
	if got := d.offsets(); !slices.Equal(got, []int64{offset}) {
		d.t.Errorf("offsets are %v, want [%d]", got, offset)
	}
	if got := d.writes(); !slices.Equal(got, writes) {
		d.t.Errorf("writes are %v, want %v", got, writes)
	}
}

// waitsForLock reports whether one of the test's sessions waits for a transaction.
func (d *database) waitsForLock() bool {
	return len(d.numbers("select pid from pg_stat_activity where application_name = $1 and wait_event = 'transactionid'", d.schema)) > 0
}

func owner(name string) offsetstore.Claim {
	return offsetstore.Claim{Group: "billing", TopicPartition: listener.TopicPartition{Topic: "orders"}, Owner: name}
}

func write(ctx context.Context, n int64) error {
	_, err := pgstore.Tx(ctx).Exec(ctx, "insert into writes values ($1)", n)
	return err
}

func writing(n int64) func(context.Context) error {
	return func(ctx context.Context) error { return write(ctx, n) }
}

func wantClaim(t testing.TB, s *pgstore.Store, c offsetstore.Claim, initial, want int64) {
	t.Helper()
	if got, err := s.Claim(t.Context(), c, initial); err != nil || got != want {
		t.Fatalf("Claim = %d, %v; want %d", got, err, want)
	}
}

func isNack(err error) bool {
	_, ok := errors.AsType[*listener.NackError](err)
	return ok
}

func wantNack(t *testing.T, err error) {
	t.Helper()
	if !isNack(err) {
		t.Errorf("got %v, want a Nack", err)
	}
}

// wantFailure checks that err would use an attempt.
func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	expect.Error(t, err, text)
	if isNack(err) || errors.Is(err, offsetstore.ErrStale) {
		t.Errorf("%v would use no attempt", err)
	}
}
