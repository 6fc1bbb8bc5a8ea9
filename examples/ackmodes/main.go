// Ackmodes runs the same records through each ack mode on an embedded broker.
// It prints the deliveries and commits in order, and how many records a crash
// at the worst moment would have repeated.
//
//	go run ./examples/ackmodes
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

const (
	topic    = "orders"
	records  = 10
	pollSize = 4
	work     = 40 * time.Millisecond // for each record
	interval = 190 * time.Millisecond
)

var demos = []struct {
	about  string
	config container.Config
}{
	{"after each record", container.Config{AckMode: ackmode.Record}},
	{"after each poll (the default)", container.Config{AckMode: ackmode.Batch}},
	{"every 3 records, in mid-poll too", container.Config{AckMode: ackmode.Count, AckCount: 3}},
	{"between calls, once 190ms have passed", container.Config{AckMode: ackmode.Time, AckTime: interval}},
	{"every 3 records or 190ms, whichever comes first", container.Config{AckMode: ackmode.CountTime, AckCount: 3, AckTime: interval}},
	{"after each poll, what was acked; this handler acks in pairs", container.Config{AckMode: ackmode.Manual}},
	{"inside the ack; this handler acks in pairs", container.Config{AckMode: ackmode.ManualImmediate}},
	{"in the background, every 190ms", container.Config{AckMode: ackmode.Auto, AckTime: interval}},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ackmodes:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w io.Writer) error {
	b, err := kafkatest.Start()
	if err != nil {
		return err
	}
	defer b.Close()
	b.CreateTopic(topic, 1)
	b.Produce(topic, make([]kafkatest.Record, records)...)

	fmt.Fprintf(w, "%d records of %v each, in polls of %d. 3 is the delivery of offset 3, [4] a commit of 4, the next to read.\n", records, work, pollSize)
	for _, d := range demos {
		t, err := consume(ctx, b, d.config)
		if err != nil || ctx.Err() != nil {
			return err
		}
		fmt.Fprintf(w, "\n%v commits %s\n  %s\n  a crash could repeat %d\n", d.config.AckMode, d.about, t, t.exposed)
	}
	return nil
}

// consume reads the topic as a new group, and stops at the last record.
func consume(ctx context.Context, b *kafkatest.Broker, cfg container.Config) (*timeline, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var t timeline
	manual := cfg.AckMode == ackmode.Manual || cfg.AckMode == ackmode.ManualImmediate

	cfg.Brokers, cfg.Properties = b.Addrs(), kafkatest.Properties(kafkatest.Eager)
	cfg.Group, cfg.Topics, cfg.MaxPollRecords = cfg.AckMode.String(), []string{topic}, pollSize
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	cfg.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
		t.deliver(r.Offset)
		time.Sleep(work)
		if r.Offset == records-1 {
			defer stop() // a stop commits what has finished, in every mode
		}
		if manual && r.Offset%2 == 1 {
			return r.AckThrough()
		}
		return nil
	})
	cfg.Hooks.OnCommit = func(offsets []container.Offset, err error) {
		if err == nil {
			t.commit(offsets[0].Offset)
		}
	}
	c, err := container.New(cfg)
	if err != nil {
		return nil, err
	}
	return &t, c.Run(ctx)
}
