// Sink writes records in groups and acks them by hand, on an embedded broker.
// It flushes when its buffer is full, on a timer, and before its partitions go.
//
//	go run ./examples/sink
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func main() {
	broker, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()
	broker.CreateTopic("clicks", 1)
	broker.Produce("clicks", kafkatest.Values(0, "a", "b", "c", "d", "e", "f", "g")...)

	s := &sink{size: 3, write: func(_ context.Context, rs []*listener.Record) error {
		_, err := fmt.Printf("wrote offsets %d to %d\n", rs[0].Offset, rs[len(rs)-1].Offset)
		return err
	}}
	cfg := container.Config{Brokers: broker.Addrs(), Group: "warehouse", Topics: []string{"clicks"}}
	s.configure(&cfg)
	c, err := container.New(cfg)
	if err != nil {
		panic(err)
	}

	// A service would run on. This one stops when every record is committed.
	stop := broker.Run(func(ctx context.Context) error {
		go s.flushEvery(ctx, time.Second)
		return c.Run(ctx)
	})
	defer stop()
	fmt.Println("committed", broker.WaitCommit("warehouse", "clicks", 0, 7).Offset)
}
