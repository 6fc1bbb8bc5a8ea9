package drivertest

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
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
		"Ping":           c.Ping,
		"CreateTopic":    func(ctx context.Context) error { return c.CreateTopic(ctx, "new", 1, nil) },
		"Members":        func(ctx context.Context) error { _, err := c.Members(ctx, f.Group); return err },
		"DescribeTopics": func(ctx context.Context) error { _, err := c.DescribeTopics(ctx, f.Topic); return err },
		"Topics":         func(ctx context.Context) error { _, err := c.Topics(ctx); return err },
		"Committed":      func(ctx context.Context) error { _, err := c.Committed(ctx, f.Only(0)); return err },
		"OffsetsAt":      func(ctx context.Context) error { _, err := c.OffsetsAt(ctx, driver.Latest, f.Only(0)); return err },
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

func (s suite) TestDescribeTopics(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	forbidden := f.otherTopic("forbidden")
	defer c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: forbidden, Err: kerr.TopicAuthorizationFailed, Count: -1}).Remove()
	consumer := f.Consumer(kafkatest.Eager, nil)
	for range 2 {
		got, err := consumer.DescribeTopics(f.Ctx, f.Topic, forbidden, "absent")
		expect.NoError(t, err)
		if topic := got[f.Topic]; len(got) != 2 || topic.Err != nil || topic.Partitions != 1 || topic.ID != c.TopicInfo(f.Topic).TopicID {
			t.Errorf("got %+v", got)
		}
		WantError(t, got[forbidden].Err, driver.Rejected, driver.TopicAuthorizationFailed, forbidden)
		f.recreate(1)
	}
}

func (s suite) TestTopicConfig(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	c := f.Consumer(kafkatest.Eager, nil)
	made := f.Topic + "-dlt"
	defer f.DeleteTopic(made)
	_, err := c.TopicConfig(f.Ctx, made)
	WantError(t, err, driver.Rejected, driver.UnknownTopicOrPartition, made)
	expect.NoError(t, c.CreateTopic(f.Ctx, made, 1, map[string]string{"max.message.bytes": "3000000"}))
	config, err := c.TopicConfig(f.Ctx, made)
	expect.NoError(t, err)
	expect.Equal(t, "its own setting", config["max.message.bytes"], "3000000")
	expect.Equal(t, "the broker's setting", config["retention.ms"], "604800000")
}

func (s suite) TestOnlyHighWatermarksPassAnOpenTransaction(t *testing.T) {
	f := NewFixture(t, s.Driver, 2)
	f.Fill(1, 2)
	tx := f.Begin()
	defer tx.Abort()
	tx.Produce(f.Topic, kafkatest.Values(1, "open")...)
	c, ps := f.Consumer(kafkatest.Eager, nil), append(f.Only(1), f.Partition(0))
	ends, err := c.OffsetsAt(f.Ctx, driver.Latest, ps)
	expect.NoError(t, err)
	expect.List(t, "ends", ends, 2, 0)
	ends, err = c.HighWatermarks(f.Ctx, ps)
	expect.NoError(t, err)
	expect.List(t, "high watermarks", ends, 3, 0)
}

func (s suite) TestGroupAdmin(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 1)
		admin := f.Consumer(p, nil)
		members, err := admin.Members(f.Ctx, f.Group)
		offsets, err2 := admin.GroupOffsets(f.Ctx, f.Group)
		if err := errors.Join(err, err2); err != nil || len(members)+len(offsets) > 0 {
			t.Fatalf("a group that does not exist has %v and %v: %v", members, offsets, err)
		}

		o := f.At(0, 5)
		o.Metadata = "marks"
		expect.NoError(t, admin.SetGroupOffsets(f.Ctx, f.Group, []driver.Offset{o}))
		offsets, err = admin.GroupOffsets(f.Ctx, f.Group)
		expect.NoError(t, err)
		expect.List(t, "offsets", offsets, o)

		m := f.Join(p, map[string]string{"group.instance.id": "pod"})
		partitions := f.Only(0)
		if p == kafkatest.Consumer && os.Getenv(testbed.BrokersEnv) == "" {
			partitions = nil // the in-process broker gives only their topic's id
		}
		m.Await(func() bool {
			members, err = admin.Members(f.Ctx, f.Group)
			expect.NoError(t, err)
			return len(m.Next) == 1 && len(members) == 1 && len(members[0].Partitions) >= len(partitions)
		})
		if got := members[0]; got.ID == "" || got.Host == "" || got.InstanceID != "pod" || got.ClientID != shared.DefaultClientID() || !slices.Equal(got.Partitions[:len(partitions)], partitions) {
			t.Errorf("the member is %+v", got)
		}
		groups, err := admin.Groups(f.Ctx)
		if err != nil || !slices.Contains(groups, f.Group) || !slices.IsSorted(groups) {
			t.Errorf("groups %v: %v", groups, err)
		}
		WantError(t, admin.SetGroupOffsets(f.Ctx, f.Group, offsets), driver.Rejected, driver.UnknownMemberID, f.Group)
	})
}

func (s suite) TestACoordinatorMayBeFoundAfterAQueryHasGivenUp(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	consumer, found := f.Consumer(kafkatest.Eager, nil), testbed.NewGate(t)
	c.ControlKey(kmsg.FindCoordinator.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		HoldRequest(c, found.Opened)
		return nil, nil, false
	})
	brief, cancel := context.WithTimeout(f.Ctx, 200*time.Millisecond)
	defer cancel()
	_, err := consumer.Members(brief, "other")
	expect.Is(t, err, context.DeadlineExceeded)
	found.Open()
	_, err = consumer.Members(f.Ctx, "other")
	expect.NoError(t, err)
}
