package main

import (
	"context"
	"slices"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
)

func TestBadOrdersAreDeadLettered(t *testing.T) {
	b := kafkatest.New(t)
	b.CreateTopic("orders", 1)
	b.Produce("orders", kafkatest.Values(0,
		`{"id": "a", "cents": 250}`, `not JSON`, `{"id": "b", "cents": -1}`, `{"id": "c", "cents": 90}`)...)

	var charged []string
	c, err := container.New(config(b.Addrs(), func(_ context.Context, o order) error {
		charged = append(charged, o.ID)
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	stop := b.Run(c.Run)
	b.WaitCommit("billing", "orders", 0, 4)
	stop()

	if !slices.Equal(charged, []string{"a", "c"}) {
		t.Errorf("charged %q, want a and c", charged)
	}
	if dead := b.Read("orders-dlt"); len(dead) != 2 {
		t.Errorf("%d dead letters, want 2", len(dead))
	}
}
