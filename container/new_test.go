package container_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	config = container.Config
	props  = map[string]string
)

var batches = listener.BatchHandlerFunc(func(context.Context, []*listener.Record) error { return nil })

// valid is never run, so nothing connects to its broker.
func valid() config {
	return config{
		Brokers: []string{"localhost:9092"}, Group: "billing", Topics: []string{"orders"},
		Handler: listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil }),
	}
}

func noGroup(c *config) *config {
	c.Group, c.GroupType = "", container.NoGroup
	return c
}

func partition(topic string, n int32) []container.TopicPartition {
	return []container.TopicPartition{{Topic: topic, Partition: n}}
}

type someStore struct{ container.OffsetStore }

func TestNewNamesAMistakeAndItsCure(t *testing.T) {
	deadLetters := errorhandler.Policy{Recover: errorhandler.DeadLetter{}}
	type retries = errorhandler.RetryTopics
	second := []time.Duration{time.Second}
	for _, c := range []struct {
		cause, cure string
		spoil       func(*config)
	}{
		{"Brokers is empty", "localhost:9092", func(c *config) { c.Brokers = nil }},
		{"Brokers has an empty entry", "host:port", func(c *config) { c.Brokers = []string{" "} }},
		{"Group is empty", "name the consumer group", func(c *config) { c.Group = " " }},
		{"Topics is empty", "TopicPattern", func(c *config) { c.Topics = nil }},
		{"Name is blank", "remove it", func(c *config) { c.Name = " " }},
		{`container "prices": Handler is nil`, "set it", func(c *config) { c.Name, c.Handler = "prices", nil }},
		{"GroupType is", "NoGroup", func(c *config) { c.GroupType = 9 }},
		{"Group is set", "use ConsumerGroup", func(c *config) { c.GroupType = container.NoGroup }},
		{"RetryTopics is set", "remove it", func(c *config) { noGroup(c).ErrorHandler.RetryTopics.Delays = second }},
		{"TransactionalID is set", "remove it", func(c *config) { noGroup(c).TransactionalID = "tx" }},
		{"OffsetStore is set", "remove it", func(c *config) { noGroup(c).OffsetStore = someStore{} }},
		{"AckMode TIME is set", "remove it", func(c *config) { noGroup(c).AckMode = ackmode.Time }},
		{"StartAt is offset -1", "Beginning or End", func(c *config) { c.StartAt = container.AtOffset(-1) }},
		{"Partitions is set together", "keep one", func(c *config) { c.Partitions = partition("a", 0) }},
		{"Partitions has number -1", "from 0", func(c *config) { c.Topics, c.Partitions = nil, partition("a", -1) }},
		{`Partitions has the topic ""`, "249", func(c *config) { c.Topics, c.Partitions = nil, partition("", 0) }},
		{"TransactionalID with Partitions", "use Topics", func(c *config) { c.Topics, c.Partitions, c.TransactionalID = nil, partition("a", 0), "tx" }},
		{"Topics and TopicPattern", "keep one", func(c *config) { c.TopicPattern = "a" }},
		{`"orders.*"`, "use TopicPattern", func(c *config) { c.Topics = []string{"orders.*"} }},
		{"too long", "249", func(c *config) { c.Topics, c.ErrorHandler = []string{strings.Repeat("a", 249)}, deadLetters }},
		{`"orders-dlt"`, "another container", func(c *config) { c.Topics, c.ErrorHandler = []string{"orders", "orders-dlt"}, deadLetters }},
		{"TopicPattern", "Go's syntax", func(c *config) { c.Topics, c.TopicPattern = nil, "(" }},
		{"own retry or dead-letter topics", "narrow it", func(c *config) { c.Topics, c.TopicPattern, c.ErrorHandler = nil, "orders.*", deadLetters }},
		{"Handler is nil", "BatchHandler", func(c *config) { c.Handler = nil }},
		{"Handler and BatchHandler", "keep one", func(c *config) { c.BatchHandler = batches }},
		{"nil HandlerFunc", "give it a function", func(c *config) { c.Handler = listener.HandlerFunc(nil) }},
		{"nil BatchHandlerFunc", "give it a function", func(c *config) { c.Handler, c.BatchHandler = nil, listener.BatchHandlerFunc(nil) }},
		{"AckMode is", "package ackmode", func(c *config) { c.AckMode = 99 }},
		{"RECORD", "use ackmode.Batch", func(c *config) { c.Handler, c.BatchHandler, c.AckMode = nil, batches, ackmode.Record }},
		{"AckCount is set", "ackmode.Count", func(c *config) { c.AckCount = 5 }},
		{"AckTime is set", "ackmode.Time", func(c *config) { c.AckTime = time.Second }},
		{"BatchWait is set", "remove it", func(c *config) { c.BatchWait = time.Second }},
		{"MaxPollRecords is -1", "0 for the default", func(c *config) { c.MaxPollRecords = -1 }},
		{"DrainTimeout is -1s", "0 for the default", func(c *config) { c.DrainTimeout = -time.Second }},
		{"CommitTimeout is 500ns", "500 * time.Millisecond", func(c *config) { c.CommitTimeout = 500 }},
		{"Concurrency is 1001", "Workers", func(c *config) { c.Concurrency = 1001 }},
		{"Workers is 100001", "100000", func(c *config) { c.Workers = 100_001 }},
		{"Ordering is", "ByKey", func(c *config) { c.Ordering = 7 }},
		{"OrderKey is set", "container.ByKey", func(c *config) { c.OrderKey = func(*listener.Record) []byte { return nil } }},
		{"Attempts is -2", "errorhandler.Forever", func(c *config) { c.ErrorHandler.Attempts = -2 }},
		{"Attempts is Forever", "set a number", func(c *config) {
			c.ErrorHandler.Attempts, c.ErrorHandler.RetryTopics.Delays = errorhandler.Forever, []time.Duration{time.Second}
		}},
		{"delay below 1 ms", "time.Second", func(c *config) { c.ErrorHandler.RetryTopics.Delays = []time.Duration{30} }},
		{"nil RecovererFunc", "give it a function", func(c *config) { c.ErrorHandler.Recover = errorhandler.RecovererFunc(nil) }},
		{"DeadLetter.Topic", "letters, digits", func(c *config) { c.ErrorHandler.Recover = errorhandler.DeadLetter{Topic: "a b"} }},
		{"DeadLetter.Suffix is", "letters, digits", func(c *config) { c.ErrorHandler.Recover = errorhandler.DeadLetter{Suffix: "/dead"} }},
		{"Topic and DeadLetter.Suffix", "keep one", func(c *config) { c.ErrorHandler.Recover = errorhandler.DeadLetter{Topic: "a", Suffix: "b"} }},
		{"RetryTopics.Suffix is", "letters, digits", func(c *config) { c.ErrorHandler.RetryTopics = retries{Delays: second, Suffix: " again"} }},
		{"Timeout is 30ns", "time.Minute", func(c *config) { c.ErrorHandler.RetryTopics = retries{Delays: second, Timeout: 30} }},
		{"no Delays", "add Delays", func(c *config) { c.ErrorHandler.RetryTopics.ByIndex = true }},
		{`end in "-dlt"`, "change DeadLetter.Suffix", func(c *config) {
			c.ErrorHandler = deadLetters
			c.ErrorHandler.RetryTopics = retries{Delays: second, Suffix: "-dlt"}
		}},
		{`SendsTo has ""`, "letters, digits", func(c *config) { c.SendsTo = []string{""} }},
		{"TransactionalID and OffsetStore", "keep one", func(c *config) { c.TransactionalID, c.OffsetStore = "t", someStore{} }},
		{"TransactionalID with AckMode MANUAL", "another mode", func(c *config) { c.TransactionalID, c.AckMode = "t", ackmode.Manual }},
		{"read_uncommitted", "remove the property", func(c *config) {
			c.TransactionalID, c.Properties = "t", props{"isolation.level": "read_uncommitted"}
		}},
		{"OffsetStore with AckMode MANUAL", "another mode", func(c *config) { c.OffsetStore, c.AckMode = someStore{}, ackmode.Manual }},
		{"OffsetStore with Ordering ByKey", "use ByPartition", func(c *config) { c.OffsetStore, c.Ordering = someStore{}, container.ByKey }},
		{"sesion.timeout.ms", "session.timeout.ms", func(c *config) { c.Properties = props{"sesion.timeout.ms": "6000"} }},
		{"group.id", "remove one", func(c *config) { c.Properties = props{"group.id": "other"} }},
		{"enable.auto.commit", "remove one", func(c *config) { c.AckMode, c.Properties = ackmode.Manual, props{"enable.auto.commit": "true"} }},
		{"max.poll.records", "whole number", func(c *config) { c.Properties = props{"max.poll.records": "many"} }},
	} {
		cfg := valid()
		c.spoil(&cfg)
		got, err := container.New(cfg)
		if got != nil || err == nil || !strings.Contains(err.Error(), c.cause) || !strings.Contains(err.Error(), c.cure) {
			t.Errorf("got %v, want an error with %q and %q", err, c.cause, c.cure)
		} else if strings.Contains(err.Error(), "\n") {
			t.Errorf("one mistake made several errors:\n%v", err)
		}
	}
}

func TestNewReportsEveryMistakeAtOnce(t *testing.T) {
	_, err := container.New(config{AckCount: 1, Workers: -1, Properties: props{"no.such": "secret"}})
	if err == nil {
		t.Fatal("no error")
	}
	want := []string{"no.such", "Brokers", "Group", "Topics", "Handler", "Workers", "AckCount"}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(want) || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got:\n%v\nwant a line for each of %q, without the property's value", err, want)
	}
	for i, line := range lines {
		if !strings.HasPrefix(line, "container: ") || !strings.Contains(line, want[i]) {
			t.Errorf("line %d is %q, want one about %s", i, line, want[i])
		}
	}
}

func TestPropertiesCanStandInForFields(t *testing.T) {
	cfg := valid()
	cfg.Brokers, cfg.Group, cfg.AckTime = nil, "", time.Second // which only a timed mode accepts
	cfg.Properties = props{"bootstrap.servers": "localhost:9092", "group.id": "billing", "enable.auto.commit": "true"}
	if _, err := container.New(cfg); err != nil {
		t.Error(err)
	}
	if len(cfg.Properties) != 3 {
		t.Errorf("New changed the caller's map to %v", cfg.Properties)
	}
}

func TestNewWarnsIfARevokeCouldOutlastThePollInterval(t *testing.T) {
	for drain, want := range map[time.Duration]bool{0: false, 290 * time.Second: true} {
		var log strings.Builder
		cfg := valid()
		cfg.DrainTimeout, cfg.Logger = drain, slog.New(slog.NewTextHandler(&log, nil))
		if _, err := container.New(cfg); err != nil || strings.Contains(log.String(), "max.poll.interval.ms") != want {
			t.Errorf("DrainTimeout %v: error %v, log %q", drain, err, &log)
		}
	}
}

func TestNewWarnsOfStaticMembersUnderCooperativeSticky(t *testing.T) {
	for strategy, want := range map[string]bool{"cooperative-sticky": true, "range": false} {
		var log strings.Builder
		cfg := valid()
		cfg.Properties = map[string]string{"group.instance.id": "pod-1", "partition.assignment.strategy": strategy}
		cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
		if _, err := container.New(cfg); err != nil || strings.Contains(log.String(), "without an owner") != want {
			t.Errorf("%s: error %v, log %q", strategy, err, &log)
		}
	}
}
