package kafkatest_test

import (
	"fmt"
	"log"

	"github.com/harken/harken/kafkatest"
)

func ExampleStart() {
	b, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	b.CreateTopic("orders", 1)
	b.Produce("orders", kafkatest.Values(0, "tea")...)
	tx := b.Begin()
	tx.Produce("orders", kafkatest.Values(0, "cake")...)
	tx.Abort()
	b.Produce("orders", kafkatest.Values(0, "milk")...)

	for _, r := range b.Read("orders") {
		fmt.Println(r.Offset, string(r.Value))
	}
	// Output:
	// 0 tea
	// 3 milk
}
