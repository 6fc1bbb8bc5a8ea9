package pgstore_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/container"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/pgstore"
)

// This example needs a broker and a database. examples/ledger is one that runs
// with a database alone.
func Example() {
	type payment struct {
		Account string
		Cents   int64
	}
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store := pgstore.New(pool)
	if err := store.Migrate(ctx); err != nil {
		log.Fatal(err)
	}
	c, err := container.New(container.Config{
		Brokers:     []string{"localhost:9092"},
		Group:       "ledger",
		Topics:      []string{"payments"},
		OffsetStore: store,
		Handler: listener.JSON(func(ctx context.Context, p payment, _ *listener.Record) error {
			_, err := pgstore.Tx(ctx).Exec(ctx, "update balances set cents = cents + $1 where account = $2", p.Cents, p.Account)
			return err
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
