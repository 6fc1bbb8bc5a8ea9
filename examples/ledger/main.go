// Ledger adds payments from Kafka to account balances in PostgreSQL, each
// exactly once: a batch's writes and its offset commit in one transaction.
//
//	go run ./examples/ledger -postgres "$(scripts/postgres start /tmp/harken-postgres)"
//
// That runs a demonstration on an embedded broker, in a schema that it drops
// afterwards. With -brokers it reads a real topic until it is interrupted. A
// payment is JSON: {"account": "ada", "cents": 1250}.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "ledger:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("ledger", flag.ContinueOnError)
	url := flags.String("postgres", "", "the database's `URL` (required)")
	brokers := flags.String("brokers", "", "comma-separated `addresses`; without them, a demonstration on an embedded broker")
	topic := flags.String("topic", "payments", "the topic to read")
	group := flags.String("group", "ledger", "the consumer group")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *url == "" {
		return errors.New("-postgres is required: `scripts/postgres start DIR` starts a server and prints its URL")
	}
	config, err := pgxpool.ParseConfig(*url)
	if err != nil {
		return err
	}
	config.MaxConns = max(config.MaxConns, workers+1)
	if *brokers == "" {
		return demonstrate(ctx, config, *topic, *group, out)
	}

	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()
	c, err := newLedger(ctx, pool, strings.Split(*brokers, ","), *topic, *group)
	if err != nil {
		return err
	}
	return c.Run(ctx)
}
