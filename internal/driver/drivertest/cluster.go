package drivertest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func (s suite) TestTopics(t *testing.T) {
	f := NewFixture(t, s.Driver, 3)
	c := f.Consumer(kafkatest.Eager, nil)
	made := f.Topic + "-dlt"
	defer f.DeleteTopic(made)
	check := func(want map[string]int) {
		t.Helper()
		got, err := c.Topics(f.Ctx, f.Topic, made)
		expect.NoError(t, err)
		all, err := c.Topics(f.Ctx)
		expect.NoError(t, err)
		if !maps.Equal(got, want) || all[f.Topic] != 3 || all[made] != want[made] {
			t.Errorf("got %v, and %d and %d among all; want %v", got, all[f.Topic], all[made], want)
		}
	}
	check(map[string]int{f.Topic: 3})
	expect.NoError(t, c.CreateTopic(f.Ctx, made, 2, nil))
	expect.NoError(t, c.CreateTopic(f.Ctx, made, 5, nil))
	check(map[string]int{f.Topic: 3, made: 2})
	_, err := c.Topics(f.Ctx, "no spaces")
	WantError(t, err, driver.Rejected, driver.InvalidTopic, "not a topic name")
}

func (s suite) TestOffsetsAt(t *testing.T) {
	f := NewFixture(t, s.Driver, 2)
	base := time.Now()
	for i := range 5 {
		f.Produce(f.Topic, kafkatest.Record{Timestamp: base.Add(time.Duration(i) * time.Second)})
	}
	f.DeleteRecords(f.Topic, 0, 1)
	c := f.Consumer(kafkatest.Eager, nil)
	ps := []listener.TopicPartition{f.Partition(1), f.Partition(0), f.Partition(0)}
	for at, want := range map[int64]int64{driver.Earliest: 1, driver.Latest: 5, base.UnixMilli() + 2500: 3, base.UnixMilli() + 9000: 5} {
		got, err := c.OffsetsAt(f.Ctx, at, ps)
		expect.NoError(t, err)
		if !slices.Equal(got, []int64{0, want, want}) {
			t.Errorf("at %d: got %v; want [0 %d %[3]d]", at, got, want)
		}
	}
	_, err := c.OffsetsAt(f.Ctx, driver.Latest, append(f.Only(0), f.Partition(7)))
	WantError(t, err, driver.Rejected, driver.UnknownTopicOrPartition)
}

func (s suite) TestQueriesEndWithTheirContext(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	c := f.Consumer(kafkatest.Eager, nil)
	restore := f.Outage()
	for name, call := range map[string]func(context.Context) error{
		"Ping":        c.Ping,
		"CreateTopic": func(ctx context.Context) error { return c.CreateTopic(ctx, "new", 1, nil) },
		"Topics":      func(ctx context.Context) error { _, err := c.Topics(ctx); return err },
		"Committed":   func(ctx context.Context) error { _, err := c.Committed(ctx, f.Only(0)); return err },
		"OffsetsAt":   func(ctx context.Context) error { _, err := c.OffsetsAt(ctx, driver.Latest, f.Only(0)); return err },
	} {
		ctx, cancel := context.WithCancel(f.Ctx)
		time.AfterFunc(30*time.Millisecond, cancel)
		err := call(ctx)
		if _, ok := errors.AsType[*driver.Error](err); !ok || !errors.Is(err, context.Canceled) || driver.ClassOf(err) != driver.Retriable {
			t.Errorf("%s: %v", name, err)
		}
	}
	restore()
	expect.NoError(t, c.Ping(f.Ctx))
}
