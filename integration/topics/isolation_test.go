package topics

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestATopicDeletedWhileItsCommitIsDueHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		r := rig.New(t, 1)
		r.Protocol = p
		doomed, deleted := r.Topic(1), testbed.NewGate(t)
		cfg := r.Config()
		cfg.Topics, cfg.AckMode = append(cfg.Topics, doomed), ackmode.Record
		cfg.Handler = r.Handler(func(context.Context, *listener.Record) error {
			deleted.Pass()
			return nil
		})
		fill(r, doomed, 0, "doomed", 1)
		run := r.Start(cfg)
		r.WaitDelivered(1)
		r.DeleteTopic(doomed)
		deleted.Open()
		want := fill(r, r.Source, 0, "healthy", 20)
		r.WaitOffset(0, 20)
		run.Stop()
		expect.List(t, "deliveries", delivered(r, "healthy"), want...)
	})
}

func TestOneTopicsRefusalFailsNoOthersCommit(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	refused := r.Topic(1)
	refusal := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Topic: refused, Code: kafkatest.TopicAuthorizationFailed})
	var acks testbed.List[error]
	cfg := r.Config()
	cfg.Topics, cfg.AckMode = append(cfg.Topics, refused), ackmode.ManualImmediate
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
		if err := rec.Ack(); rec.Topic == r.Source {
			acks.Add(err)
		}
		return nil
	})
	fill(r, refused, 0, "refused", 1)
	run := r.Start(cfg)
	refusal.Wait(1)
	fill(r, r.Source, 0, "healthy", 5)
	expect.List(t, "the healthy topic's acks", acks.Wait(t, "the acks", 5), nil, nil, nil, nil, nil)
	refusal.Clear()
	r.WaitCommit(r.Group, refused, 0, 1)
	run.Stop()
}

func TestDeliveriesGoOnWhileEveryCommitIsRefusedSlowly(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	refusal := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Delay: 1200 * time.Millisecond, Code: kafkatest.TopicAuthorizationFailed})
	cfg := r.Config()
	cfg.AckMode, cfg.Handler = ackmode.Record, r.Handler(nil)
	want := fill(r, r.Source, 0, "", 5)
	run := r.Start(cfg)
	waitFor(t, r, want)
	if n := refusal.Hits(); n > 2*len(want) { // a record waits for the commit under way, and for its own
		t.Errorf("%d deliveries took %d commits", len(want), n)
	}
	refusal.Clear()
	r.WaitOffset(0, 5)
	run.Stop()
	expect.List(t, "deliveries", delivered(r, ""), want...)
}

// passesOverAForbiddenTopic has a new topic match TopicPattern. forbid takes away
// the right to read it, though not to describe it.
func passesOverAForbiddenTopic(t *testing.T, r *rig.Rig, forbid func(topic string) (allow func())) {
	forbidden := r.Source + "-forbidden"
	cfg := r.Config()
	cfg.Topics, cfg.TopicPattern, cfg.Handler = nil, r.Source+".*", r.Handler(nil)
	cfg.Properties["topic.metadata.refresh.interval.ms"] = "500"
	run := r.Start(cfg)
	run.WaitAssigned(1)
	allow := forbid(forbidden)
	r.CreateTopic(forbidden, 1)
	want := fill(r, forbidden, 0, "forbidden", 3)
	r.WaitLog("error=", forbidden, "Read")
	fill(r, r.Source, 0, "healthy", 20)
	r.WaitOffset(0, 20)
	expect.List(t, "deliveries while it is forbidden", delivered(r, "forbidden"))
	allow()
	r.WaitCommit(r.Group, forbidden, 0, 3)
	run.Stop()
	expect.List(t, "deliveries", delivered(r, "forbidden"), want...)
}

func TestAForbiddenTopicIsNamedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r, broker := onOwnBroker(t, kafkatest.Eager)
	passesOverAForbiddenTopic(t, r, func(topic string) func() {
		return broker.Fault(kfake.Fault{
			Keys: []kmsg.Key{kmsg.Fetch, kmsg.OffsetCommit}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1,
		}).Remove
	})
}
