// Quickstart consumes orders, and shows each one handled and each commit.
//
// With no arguments it starts an embedded broker, produces some orders, and
// exits when they are committed:
//
//	go run ./examples/quickstart
//
// With -brokers it consumes a real topic until it is interrupted:
//
//	go run ./examples/quickstart -brokers localhost:9092 -topic orders -group billing
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// An Order is a record's value, in JSON.
type Order struct {
	ID    int    `json:"id"`
	Item  string `json:"item"`
	Cents int    `json:"cents"`
}

func main() {
	brokers := flag.String("brokers", "", "comma-separated host:port `list`; without it, an embedded broker is used")
	topic := flag.String("topic", "orders", "the topic to read")
	group := flag.String("group", "quickstart", "the consumer group")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "quickstart takes only flags, not %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, *brokers, *topic, *group)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w io.Writer, brokers, topic, group string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	out := log.New(w, "", 0)
	end := int64(-1) // the offset at which to stop; a real topic has none

	cfg := container.Config{
		Brokers: strings.Split(brokers, ","),
		Group:   group,
		Topics:  []string{topic},
		Handler: listener.JSON(func(_ context.Context, o Order, r *listener.Record) error {
			out.Printf("handled   %v@%d: order %d, %q, %d cents", r.TopicPartition(), r.Offset, o.ID, o.Item, o.Cents)
			return nil
		}),
		// A record that is no order is logged and passed over. A service would use errorhandler.DeadLetter.
		ErrorHandler:   errorhandler.Policy{Recover: errorhandler.Skip()},
		MaxPollRecords: 3, // few, to show the commit that follows each poll
		Hooks: container.Hooks{OnCommit: func(offsets []container.Offset, err error) {
			if err != nil {
				return // the container logs it and tries again
			}
			out.Printf("committed %v", offsets)
			if offsets[0].Offset == end {
				stop()
			}
		}},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	if brokers == "" {
		b, err := kafkatest.Start()
		if err != nil {
			return err
		}
		defer b.Close()
		cfg.Brokers, cfg.Properties = b.Addrs(), kafkatest.Properties(kafkatest.Eager)
		if _, err := container.New(cfg); err != nil { // before a bad name reaches the broker
			return err
		}
		end = produceOrders(b, topic)
		out.Printf("produced %d orders to topic %s on an embedded broker", end, topic)
	} else {
		out.Printf("reading topic %s as group %s; press Ctrl-C to stop", topic, group)
	}

	c, err := container.New(cfg)
	if err != nil {
		return err
	}
	if err := c.Run(ctx); err != nil {
		return err
	}
	out.Print("stopped cleanly")
	return nil
}

// produceOrders creates the topic, fills it and returns its end offset.
func produceOrders(b *kafkatest.Broker, topic string) int64 {
	b.CreateTopic(topic, 1)
	return int64(len(b.Produce(topic, kafkatest.Values(0,
		`{"id": 1, "item": "tea", "cents": 350}`,
		`{"id": 2, "item": "scone", "cents": 420}`,
		`{"id": 3, "item": "jam", "cents": 180}`,
		`{"id": 4, "item": "coffee", "cents": 390}`,
		`{"id": 5, "item": "cake", "cents": 510}`,
	)...)))
}
