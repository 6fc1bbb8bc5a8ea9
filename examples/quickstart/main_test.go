package main

import (
	"context"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEmbeddedBroker(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, "", "orders", "quickstart"); err != nil || ctx.Err() != nil {
		t.Fatalf("run: %v, context: %v", err, ctx.Err())
	}
	const want = `produced 5 orders to topic orders on an embedded broker
handled   orders-0@0: order 1, "tea", 350 cents
handled   orders-0@1: order 2, "scone", 420 cents
handled   orders-0@2: order 3, "jam", 180 cents
committed [orders-0@3]
handled   orders-0@3: order 4, "coffee", 390 cents
handled   orders-0@4: order 5, "cake", 510 cents
committed [orders-0@5]
stopped cleanly
`
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}

func TestGivenBrokersAreReadUntilInterrupted(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic, group := b.Topic(1), b.Name()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out strings.Builder
	done := make(chan error, 1)
	go func() { done <- run(ctx, &out, strings.Join(b.Addrs(), ","), topic, group) }()

	b.Produce(topic, kafkatest.Values(0, "no order")...)
	b.WaitCommit(group, topic, 0, 1)
	b.Produce(topic, kafkatest.Values(0, `{"id": 9, "item": "\u001b[2J", "cents": 1}`)...)
	b.WaitCommit(group, topic, 0, 2)
	interrupt()
	if err := testbed.Receive(t, "the stop", done); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`-0@1: order 9, "\x1b[2J", 1 cents`, "committed [" + topic + "-0@2]", "stopped cleanly"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func TestBadTopicName(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), &out, "", "no spaces", "quickstart"); err == nil || !strings.Contains(err.Error(), "a topic's name") {
		t.Errorf("got %v, want the rule for a topic's name", err)
	}
}
