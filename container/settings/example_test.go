package settings_test

import (
	"fmt"
	"log"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings"
)

func Example() {
	prices := container.Config{Name: "prices", Topics: []string{"prices"}, GroupType: container.NoGroup}
	orders := container.Config{Name: "orders", Topics: []string{"orders"}, Workers: 8}

	s, err := settings.Load("testdata/application.yml")
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Apply(&prices, &orders); err != nil {
		log.Fatal(err)
	}

	fmt.Printf("%v %q\n", prices.Brokers, prices.Group)
	fmt.Printf("%v %q %d %v\n", orders.Brokers, orders.Group, orders.Workers, orders.ErrorHandler.RetryTopics.Delays)
	// Output:
	// [one:9092 two:9092] ""
	// [one:9092 two:9092] "billing" 32 [500ms 1s 2s]
}
