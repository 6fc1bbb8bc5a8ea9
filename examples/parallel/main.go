// Parallel handles one partition with a slow handler, first with one worker and
// then with many, on an embedded broker. Each account's records stay in order.
//
//	go run ./examples/parallel
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

const (
	records  = 400
	accounts = 100
	latency  = 5 * time.Millisecond // of the database that the handler pretends to call
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "parallel:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	broker, err := kafkatest.Start()
	if err != nil {
		return err
	}
	defer broker.Close()
	broker.CreateTopic("payments", 1)
	payments := make([]kafkatest.Record, records)
	for i := range payments {
		payments[i] = kafkatest.Record{Key: fmt.Appendf(nil, "account-%d", i%accounts), Value: []byte("{}")}
	}
	broker.Produce("payments", payments...)

	var alone time.Duration
	for _, workers := range []int{1, 8, 64} {
		books, err := consume(ctx, broker.Addrs(), workers)
		if err != nil {
			return err
		}
		took := books.ended.Sub(books.began)
		if workers == 1 {
			alone = took
		}
		fmt.Fprintf(out, "Workers: %2d  %d records, %d out of order, in %4d ms: %4.1f times the speed\n",
			workers, books.handled, books.outOfOrder, took.Milliseconds(), float64(alone)/float64(took))
	}
	return nil
}

// consume reads the whole topic in a new group.
func consume(ctx context.Context, brokers []string, workers int) (*books, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	books := &books{latest: map[string]int64{}, complete: stop}
	c, err := container.New(container.Config{
		Brokers:  brokers,
		Group:    fmt.Sprint("books-", workers),
		Topics:   []string{"payments"},
		Handler:  books,
		Workers:  workers,
		Ordering: container.ByKey,
	})
	if err != nil {
		return nil, err
	}
	if err := c.Run(running); err != nil {
		return nil, err
	}
	return books, ctx.Err()
}

// books is a handler that notes the order in which records finish. Workers call
// it at the same time, so it needs a lock.
type books struct {
	complete func()

	mu                  sync.Mutex
	latest              map[string]int64 // offset, by account
	handled, outOfOrder int
	began, ended        time.Time
}

func (b *books) Handle(_ context.Context, r *listener.Record) error {
	began := time.Now()
	time.Sleep(latency)

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.handled == 0 {
		b.began = began
	}
	if r.Offset < b.latest[string(r.Key)] {
		b.outOfOrder++
	}
	b.latest[string(r.Key)] = r.Offset
	if b.handled++; b.handled == records {
		b.ended = time.Now()
		b.complete()
	}
	return nil
}
