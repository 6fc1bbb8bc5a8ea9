//go:build postgres

package topics

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/pgstore"
)

func TestRecreationsAtRandomMomentsSkipAndRepeatNoWriteOfPgstore(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) { recreateAtRandom(t, p, newTable(t)) })
}

// newTable returns a sink in a schema of the test's own.
func newTable(t *testing.T) sink {
	url := os.Getenv("HARKEN_TEST_POSTGRES")
	if url == "" {
		t.Fatal("set HARKEN_TEST_POSTGRES to the URL that `scripts/postgres start DIR` prints")
	}
	pool, err := pgxpool.New(context.Background(), url)
	expect.NoError(t, err)
	t.Cleanup(pool.Close)
	exec := func(sql string) {
		_, err := pool.Exec(context.Background(), sql)
		expect.NoError(t, err)
	}
	schema := "t_" + strings.ToLower(rand.Text())
	exec("create schema " + schema + "; create table " + schema + ".writes (n bigserial, value text)")
	t.Cleanup(func() { exec("drop schema " + schema + " cascade") })
	store := pgstore.New(pool, pgstore.WithTable(schema, "offsets"))
	expect.NoError(t, store.Migrate(t.Context()))
	return sink{
		store: store,
		write: func(ctx context.Context, value string) error {
			_, err := pgstore.Tx(ctx).Exec(ctx, "insert into "+schema+".writes (value) values ($1)", value)
			return err
		},
		values: func() []string {
			rows, _ := pool.Query(t.Context(), "select value from "+schema+".writes order by n") // CollectRows returns the error
			values, err := pgx.CollectRows(rows, pgx.RowTo[string])
			expect.NoError(t, err)
			return values
		},
	}
}
