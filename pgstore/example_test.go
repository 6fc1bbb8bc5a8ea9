package pgstore_test

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/pgstore"
)

type payment struct {
	Account string
	Cents   int64
}

// book adds each payment to its account's balance, once, until ctx ends.
func book(ctx context.Context, pool *pgxpool.Pool, brokers []string) error {
	store := pgstore.New(pool)
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	c, err := container.New(container.Config{
		Brokers:     brokers,
		Group:       "ledger",
		Topics:      []string{"payments"},
		OffsetStore: store,
		Handler: listener.JSON(func(ctx context.Context, p payment, _ *listener.Record) error {
			_, err := pgstore.Tx(ctx).Exec(ctx, "update balances set cents = cents + $1 where account = $2", p.Cents, p.Account)
			return err
		}),
	})
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

// This example needs a database with the table balances, at DATABASE_URL.
func Example() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	b, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer b.Close()
	b.CreateTopic("payments", 1)
	b.Produce("payments", kafkatest.Values(0, `{"Account": "a", "Cents": 250}`, `{"Account": "a", "Cents": -70}`)...)

	stop := b.Run(func(ctx context.Context) error { return book(ctx, pool, b.Addrs()) })
	defer stop()
	fmt.Println("booked", b.WaitCommit("ledger", "payments", 0, 2).Offset)
}
