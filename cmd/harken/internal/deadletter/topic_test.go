package deadletter_test

import (
	"testing"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
)

func TestATopicLooksDeadByAWholeWord(t *testing.T) {
	for topic, want := range map[string]bool{
		"orders-dlt": true, "orders.DLT": true, "dlq.orders": true, "orders-dead-letters": true, "orders_deadletter": true, "orders-dlt-v2": true,
		"orders": false, "deadlines": false, "orders-retry": false, "sandltd": false,
	} {
		if got := deadletter.LooksDead(topic); got != want {
			t.Errorf("%s: got %v", topic, got)
		}
	}
}
