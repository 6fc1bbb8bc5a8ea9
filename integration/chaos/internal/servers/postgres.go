package servers

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/pgstore"
)

// A Postgres is a server. Any goroutine may use it.
type Postgres struct {
	URL string

	dir string
	mu  sync.Mutex // held through a restart, and through what must not meet one
}

// StartPostgres starts a server.
func StartPostgres() (*Postgres, error) {
	dir, err := os.MkdirTemp("", "harken-chaos-postgres")
	if err != nil {
		return nil, err
	}
	url, err := script("postgres", nil, "start", dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &Postgres{URL: url, dir: dir}, nil
}

// Close stops and removes the server.
func (p *Postgres) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := script("postgres", nil, "stop", p.dir); err != nil {
		return err
	}
	return os.RemoveAll(p.dir)
}

// Restart stops the server as a crash would, and starts it again.
func (p *Postgres) Restart() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := script("postgres", nil, "restart", p.dir)
	return err
}

func (p *Postgres) with(ctx context.Context, f func(*pgxpool.Pool) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	pool, err := pgxpool.New(ctx, p.URL)
	if err != nil {
		return err
	}
	defer pool.Close()
	return f(pool)
}

// CreateLedger creates a table of accounts, and pgstore's.
func (p *Postgres) CreateLedger(ctx context.Context, table string) error {
	return p.with(ctx, func(pool *pgxpool.Pool) error {
		_, err := pool.Exec(ctx, "create table "+pgx.Identifier{table}.Sanitize()+" (account text primary key, payments int, balance bigint)")
		return errors.Join(err, pgstore.New(pool).Migrate(ctx))
	})
}

// Accounts reads a table that CreateLedger made.
func (p *Postgres) Accounts(ctx context.Context, table string) (map[string]check.Account, error) {
	accounts := map[string]check.Account{}
	return accounts, p.with(ctx, func(pool *pgxpool.Pool) error {
		var key string
		var a check.Account
		rows, _ := pool.Query(ctx, "select account, payments, balance from "+pgx.Identifier{table}.Sanitize())
		_, err := pgx.ForEachRow(rows, []any{&key, &a.Payments, &a.Balance}, func() error {
			accounts[key] = a
			return nil
		})
		return err
	})
}
