package producer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
)

func Example() {
	broker, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()
	broker.CreateTopic("orders", 3)

	p, err := producer.New(producer.Config{Brokers: broker.Addrs()})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer p.Close()

	err = p.Send(context.Background(),
		listener.Message{Topic: "orders", Key: []byte("order-7"), Value: []byte("placed")},
		listener.Message{Topic: "orders", Key: []byte("order-7"), Value: []byte("paid")},
	)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, r := range broker.Read("orders") {
		fmt.Printf("%s %s\n", r.Key, r.Value)
	}
	// Output:
	// order-7 placed
	// order-7 paid
}
