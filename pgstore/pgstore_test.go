package pgstore_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/offsetstore"
	"github.com/harken/harken/pgstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestBadArgumentsAreReportedByEveryMethod(t *testing.T) {
	pool := new(pgxpool.Pool) // never used
	for want, s := range map[string]*pgstore.Store{
		"no pool":            pgstore.New(nil, nil),
		"make it with New":   {},
		"needs a table name": pgstore.New(pool, pgstore.WithTable("app", "")),
		"at most 55":         pgstore.New(pool, pgstore.WithTable("", strings.Repeat("t", 56))),
		"at most 63":         pgstore.New(pool, pgstore.WithTable(strings.Repeat("s", 64), "t")),
		"zero byte":          pgstore.New(pool, pgstore.WithTable("", "a\x00b")),
		"UTF-8":              pgstore.New(pool, pgstore.WithTable("\xff", "t")),
	} {
		expect.Error(t, s.Migrate(t.Context()), want)
		_, err := s.Claim(t.Context(), offsetstore.Claim{}, 0)
		expect.Error(t, err, want)
		expect.Error(t, s.Move(t.Context(), offsetstore.Claim{}, 0, 1, func(context.Context) error { return nil }), want)
	}
}

// everyStatement tries each way of using tx, and returns the errors.
func everyStatement(ctx context.Context, tx pgx.Tx) []error {
	_, exec := tx.Exec(ctx, "select 1")
	rows, query := tx.Query(ctx, "select 1")
	rows.Close()
	_, begin := tx.Begin(ctx)
	_, prepare := tx.Prepare(ctx, "one", "select 1")
	_, copyFrom := tx.CopyFrom(ctx, pgx.Identifier{"t"}, nil, pgx.CopyFromRows(nil))
	return []error{
		exec, query, rows.Err(), begin, prepare, copyFrom, tx.Commit(ctx), tx.Rollback(ctx),
		tx.QueryRow(ctx, "select 1").Scan(new(int)), tx.SendBatch(ctx, &pgx.Batch{}).Close(),
	}
}

func TestTxOutsideACallSaysWhatIsMissing(t *testing.T) {
	tx := pgstore.Tx(t.Context())
	for _, err := range everyStatement(t.Context(), tx) {
		expect.Error(t, err, "OffsetStore")
	}
	objects := tx.LargeObjects()
	_, err := objects.Create(t.Context(), 0)
	expect.Error(t, err, "closed")
}
