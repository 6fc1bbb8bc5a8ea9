// Pod is a service that is built on both releases, and so uses only the API of
// the first. It prints a line for each delivery, and stops cleanly on SIGTERM.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/pgstore"
)

var (
	name     = flag.String("name", "", "the first word of each line")
	brokers  = flag.String("brokers", "", "comma-separated addresses")
	group    = flag.String("group", "", "the consumer group")
	topic    = flag.String("topic", "", "the topic to read")
	postgres = flag.String("postgres", "", "a database for the offsets, whose table lines gets each line too")
	workers  = flag.Int("workers", 0, "so many workers, in order by key")
	work     = flag.Duration("work", 0, "how long a delivery takes")
	hold     = flag.String("hold", "", "the `key/attempt,...` to nack for ever, with no line")
	fail     = flag.Bool("fail", false, "fail every delivery: two attempts on each topic, then a dead letter")
	retry    = flag.Bool("retry", false, "use two retry topics")
)

func handle(ctx context.Context, r *listener.Record) error {
	if slices.Contains(strings.Split(*hold, ","), fmt.Sprintf("%s/%d", r.Key, r.Attempt)) {
		return listener.Nack(time.Hour, errors.New("held up"))
	}
	time.Sleep(*work)
	origin, offset := r.Origin()
	line := fmt.Sprintln(*name, origin.Partition, offset, string(r.Key), r.Attempt)
	fmt.Print(line)
	switch {
	case *fail:
		return fmt.Errorf("no stock of %s", r.Key)
	case *postgres != "":
		_, err := pgstore.Tx(ctx).Exec(ctx, "insert into lines (line) values ($1)", line)
		return err
	}
	return nil
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	cfg := container.Config{Brokers: strings.Split(*brokers, ","), Group: *group, Topics: []string{*topic}, Handler: listener.HandlerFunc(handle)}
	if *workers > 0 {
		cfg.Workers, cfg.Ordering = *workers, container.ByKey
	}
	if *fail {
		cfg.ErrorHandler, cfg.CreateTopics = errorhandler.Policy{Attempts: 2, Recover: errorhandler.DeadLetter{}}, true
	}
	if *retry {
		cfg.ErrorHandler.RetryTopics.Delays = []time.Duration{100 * time.Millisecond, 200 * time.Millisecond}
	}
	if *postgres != "" {
		pool, err := pgxpool.New(ctx, *postgres)
		check(err)
		defer pool.Close()
		store := pgstore.New(pool)
		check(store.Migrate(ctx))
		cfg.OffsetStore = store
	}
	c, err := container.New(cfg)
	check(err)
	check(c.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
