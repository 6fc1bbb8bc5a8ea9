package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/pgstore"
)

const (
	workers  = 4
	maxCents = 1e12 // so that the sum of a batch cannot overflow
)

// The lock lets several copies start at once.
const createBalances = `
	select pg_advisory_xact_lock(hashtext('ledger'));
	create table if not exists balances (account text primary key, cents bigint not null)`

const addToBalance = `
	insert into balances values ($1, $2)
	on conflict (account) do update set cents = balances.cents + excluded.cents`

type payment struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

func (p payment) check() error {
	if p.Account == "" || len(p.Account) > 64 || strings.ContainsRune(p.Account, 0) {
		return errors.New("a payment needs an account name of 1 to 64 bytes")
	}
	if p.Cents < -maxCents || p.Cents > maxCents {
		return errors.New("the amount is out of range")
	}
	return nil
}

func newLedger(ctx context.Context, pool *pgxpool.Pool, brokers []string, topic, group string) (*container.ListenerContainer, error) {
	if _, err := pool.Exec(ctx, createBalances); err != nil {
		return nil, err
	}
	store := pgstore.New(pool)
	if err := store.Migrate(ctx); err != nil {
		return nil, err
	}
	return container.New(container.Config{
		Brokers:      brokers,
		Group:        group,
		Topics:       []string{topic},
		BatchHandler: listener.JSONBatch(book),
		Workers:      workers,
		OffsetStore:  store,
		ErrorHandler: errorhandler.Policy{Recover: errorhandler.DeadLetter{}},
		CreateTopics: true,
	})
}

// book adds a batch to the balances. It needs no check for repeats.
func book(ctx context.Context, payments []payment, _ []*listener.Record) error {
	sums := map[string]int64{}
	for i, p := range payments {
		if err := p.check(); err != nil {
			return listener.FailedAt(i, errorhandler.Permanent(err))
		}
		sums[p.Account] += p.Cents
	}
	// Workers that lock accounts in the same order cannot deadlock.
	var batch pgx.Batch
	for _, account := range slices.Sorted(maps.Keys(sums)) {
		batch.Queue(addToBalance, account, sums[account])
	}
	return pgstore.Tx(ctx).SendBatch(ctx, &batch).Close()
}
