package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/kafkatest"
)

const (
	demoPayments   = 3000
	demoPartitions = 3
)

var demoAccounts = []string{"books", "coffee", "rent", "travel"}

// demonstrate books some payments, two of them bad, and prints the balances.
func demonstrate(ctx context.Context, config *pgxpool.Config, topic, group string, out io.Writer) (err error) {
	// Stored offsets must not outlive the broker that they point into.
	schema := pgx.Identifier{"ledger_demo_" + rand.Text()}.Sanitize()
	config.ConnConfig.RuntimeParams["search_path"] = schema
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, "create schema "+schema); err != nil {
		return err
	}
	defer func() {
		_, dropErr := pool.Exec(context.WithoutCancel(ctx), "drop schema "+schema+" cascade")
		err = errors.Join(err, dropErr)
	}()

	broker, err := kafkatest.Start()
	if err != nil {
		return err
	}
	defer broker.Close()
	broker.CreateTopic(topic, demoPartitions)
	total := len(broker.Produce(topic, demoRecords()...))

	c, err := newLedger(ctx, pool, broker.Addrs(), topic, group)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	waited := make(chan error, 1)
	go func() {
		defer stop()
		waited <- awaitOffsets(running, pool, total)
	}()
	err = c.Run(running)
	stop()
	if waitErr := <-waited; err != nil || waitErr != nil {
		return errors.Join(err, waitErr)
	}

	var p payment
	rows, _ := pool.Query(ctx, "select account, cents from balances order by account")
	if _, err := pgx.ForEachRow(rows, []any{&p.Account, &p.Cents}, func() error {
		_, err := fmt.Fprintf(out, "%-8s %8d cents\n", p.Account, p.Cents)
		return err
	}); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%d records, %d dead letters\n", total, len(broker.Read(topic+"-dlt")))
	return err
}

// demoRecords returns payments of 1, 2, 3... cents to each account in turn.
func demoRecords() []kafkatest.Record {
	var records []kafkatest.Record
	for i := range demoPayments {
		value := fmt.Sprintf(`{"account": %q, "cents": %d}`, demoAccounts[i%len(demoAccounts)], i+1)
		records = append(records, kafkatest.Values(int32(i%demoPartitions), value)...)
		if i == demoPayments/2 {
			records = append(records, kafkatest.Values(0, `{"cents": 5}`, `not JSON`)...)
		}
	}
	return records
}

// awaitOffsets returns once the stored offsets have passed total records.
func awaitOffsets(ctx context.Context, pool *pgxpool.Pool, total int) error {
	for {
		var done int
		err := pool.QueryRow(ctx, "select coalesce(sum(greatest(next_offset, 0)), 0)::bigint from harken_offsets").Scan(&done)
		if err != nil || done >= total {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
