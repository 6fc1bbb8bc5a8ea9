// Package pgstore keeps a container's offsets in PostgreSQL, in the transaction
// that holds the handler's writes, so that each record takes effect there
// exactly once.
//
// Call [Store.Migrate] at start-up, set the Store as the container's
// OffsetStore, and have the handler write through [Tx].
//
// Each running call holds one connection, so give the pool more connections
// than there are workers. Transactions have the connection's default isolation
// level; default_transaction_isolation in the connection string sets it.
//
// These count as an outage and use no attempt, also when the handler is the one
// to meet them: a connection that fails, a server that is shutting down,
// read-only or out of connections, memory or disk, a serialization failure and a
// deadlock. So does PgBouncer's word that it has no server. A timeout does not.
//
// A process that freezes in mid-transaction keeps its locks. The partition's
// next owner waits a second for it, then ends its session with
// pg_terminate_backend. PostgreSQL allows that when both log in as one role; if
// they do not, grant pg_signal_backend.
package pgstore

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/offsetstore"
)

const (
	defaultTable  = "harken_offsets"
	versionSuffix = "_version"
	maxIdentifier = 63 // bytes; PostgreSQL would silently cut a longer one
)

// A Store is an [offsetstore.Store] in one table, which any number of groups
// may share. Make one with [New]; the zero Store only returns errors. Any
// goroutine may use it.
type Store struct {
	pool    *pgxpool.Pool
	invalid error // what was wrong with the arguments of New
	sql     statements
	warning sync.Once // that the table keeps no topic ids
}

var _ offsetstore.Store = (*Store)(nil)

// An Option changes what [New] returns. A nil Option changes nothing. One may
// be given to New any number of times, from any goroutine.
type Option func(*settings)

type settings struct{ schema, table string }

// WithTable names the table, which is otherwise harken_offsets. An empty schema
// leaves it to the connection's search_path. Both names are taken literally,
// with their case and any dots. A schema has at most 63 bytes, a table 55.
func WithTable(schema, table string) Option {
	return func(s *settings) { *s = settings{schema, table} }
}

// New returns a Store on pool, which stays the caller's to close. It does no
// I/O: a bad argument is reported by [Store.Migrate] and the other methods.
func New(pool *pgxpool.Pool, options ...Option) *Store {
	s := settings{table: defaultTable}
	for _, o := range options {
		if o != nil {
			o(&s)
		}
	}
	return &Store{
		pool:    pool,
		invalid: s.check(),
		sql:     newStatements(s.quote(s.table), s.quote(s.table+versionSuffix)),
	}
}

func (s *Store) check() error {
	if s.pool == nil {
		return errors.New("pgstore: the Store has no pool: make it with New, from the result of pgxpool.New")
	}
	return s.invalid
}

func (s settings) check() error {
	if s.table == "" {
		return errors.New("pgstore: WithTable needs a table name")
	}
	return errors.Join(
		checkName("schema", s.schema, maxIdentifier),
		checkName("table", s.table, maxIdentifier-len(versionSuffix)))
}

func checkName(kind, name string, limit int) error {
	switch {
	case len(name) > limit:
		return fmt.Errorf("pgstore: the %s name has %d bytes: choose one of at most %d", kind, len(name), limit)
	case strings.ContainsRune(name, 0) || !utf8.ValidString(name):
		return fmt.Errorf("pgstore: the %s name %q must be UTF-8 without a zero byte", kind, name)
	}
	return nil
}

func (s settings) quote(table string) string {
	if s.schema == "" {
		return pgx.Identifier{table}.Sanitize()
	}
	return pgx.Identifier{s.schema, table}.Sanitize()
}
