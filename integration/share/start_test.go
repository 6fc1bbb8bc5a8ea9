package share

import (
	"context"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func plainConfig(brokers ...string) container.Config {
	return container.Config{
		Brokers: brokers, Group: "jobs", GroupType: container.ShareGroup, Driver: franz.Driver(), Topics: []string{"t"},
		Handler: listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil }),
		Logger:  slog.New(slog.DiscardHandler), StartTimeout: testbed.Patience,
	}
}

func TestNewRefusesWhatHasNoMeaning(t *testing.T) {
	hook := func(context.Context, []container.TopicPartition) error { return nil }
	for name, change := range map[string]func(*container.Config){
		"Ordering ByKey":  func(c *container.Config) { c.Ordering = container.ByKey },
		"TransactionalID": func(c *container.Config) { c.TransactionalID = "x" },
		"ErrorHandler.RetryTopics": func(c *container.Config) {
			c.ErrorHandler.RetryTopics.Delays = append(c.ErrorHandler.RetryTopics.Delays, lock)
		},
		"AckMode COUNT": func(c *container.Config) { c.AckMode = ackmode.Count },
		"CommitMetadata": func(c *container.Config) {
			c.CommitMetadata = func(container.TopicPartition, int64) string { return "" }
		},
		"Partitions":        func(c *container.Config) { c.Topics, c.Partitions = nil, []container.TopicPartition{{Topic: "t"}} },
		"Hooks.OnAssigned":  func(c *container.Config) { c.Hooks.OnAssigned = hook },
		"Hooks.OnRevoked":   func(c *container.Config) { c.Hooks.OnRevoked = hook },
		"StartAt is 7":      func(c *container.Config) { c.StartAt = container.AtOffset(7) },
		"auto.offset.reset": func(c *container.Config) { c.Properties = map[string]string{"auto.offset.reset": "none"} },
	} {
		cfg := plainConfig("127.0.0.1:1")
		change(&cfg)
		_, err := container.New(cfg)
		expect.Error(t, err, name, "ShareGroup")
	}
}

func newBroker(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	broker, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))...)
	expect.NoError(t, err)
	t.Cleanup(broker.Close)
	return broker
}

// runOn returns the error with which a container ends.
func runOn(t *testing.T, broker *kfake.Cluster) error {
	t.Helper()
	c, err := container.New(plainConfig(broker.ListenAddrs()...))
	expect.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	return c.Run(ctx)
}

func TestABrokerWithoutShareGroups(t *testing.T) {
	t.Parallel()
	for _, release := range []*kversion.Versions{kversion.V3_9_0(), kversion.V4_1_0()} {
		expect.Error(t, runOn(t, newBroker(t, kfake.MaxVersions(release))), "does not offer share groups", "Kafka 4.2")
	}
}

func TestAMissingRightNamesTheCommandToRun(t *testing.T) {
	t.Parallel()
	const command = "kafka-configs.sh --bootstrap-server BROKER --alter --entity-type groups --entity-name jobs " +
		"--add-config share.auto.offset.reset=earliest,share.isolation.level=read_committed"
	forbidden := kerr.GroupAuthorizationFailed.Code // kfake checks no right on a group's settings
	for right, refusal := range map[string]kmsg.Response{
		"DescribeConfigs": &kmsg.DescribeConfigsResponse{Resources: []kmsg.DescribeConfigsResponseResource{{ErrorCode: forbidden}}},
		"AlterConfigs":    &kmsg.IncrementalAlterConfigsResponse{Resources: []kmsg.IncrementalAlterConfigsResponseResource{{ErrorCode: forbidden}}},
	} {
		broker := newBroker(t)
		broker.ControlKey(refusal.Key(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			refusal.SetVersion(req.GetVersion())
			return refusal, nil, true
		})
		expect.Error(t, runOn(t, broker), command, "--group jobs --operation "+right)
	}
}

func TestAGroupKeepsItsOwnSettings(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	cfg := config(r, nil)
	first := r.Start(cfg)
	first.WaitAssigned(1)
	first.Stop()
	expect.Equal(t, "lines", len(r.Log.Lines("settings given", "share.auto.offset.reset=earliest,share.isolation.level=read_committed")), 1)

	other := r.Topic(1)
	r.Fill(other, 0, 1)
	cfg.Topics, cfg.StartAt = []string{other}, container.End()
	r.Start(cfg)
	r.WaitDelivered(1)
	r.WaitLog("a setting of its own", "value=earliest")
}

func TestAConsumerGroupsNameIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	cfg := r.Config()
	cfg.Handler = r.Handler(nil)
	r.Start(cfg).WaitAssigned(1)
	expect.Error(t, r.Start(config(r, nil)).Wait(), "is not a share group")
}
