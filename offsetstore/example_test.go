package offsetstore_test

import (
	"fmt"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

func ExampleClaim_String() {
	fmt.Println(offsetstore.Claim{
		Group:          "billing",
		TopicPartition: listener.TopicPartition{Topic: "orders", Partition: 3},
		Owner:          "x",
	})
	// Output: orders-3 of "billing", owner x
}
