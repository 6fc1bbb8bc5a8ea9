package container_test

import (
	"context"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// The manual quotes this test. Package integration has the rest.
func TestAFailedCommitRepeatsNoRecord(t *testing.T) {
	b := kafkatest.New(t)
	b.CreateTopic("orders", 1)
	b.Produce("orders", kafkatest.Values(0, "tea", "scone")...)
	b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Code: kafkatest.RebalanceInProgress})

	calls := 0
	c, err := container.New(container.Config{
		Brokers: b.Addrs(),
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.HandlerFunc(func(context.Context, *listener.Record) error {
			calls++
			return nil
		}),
		Properties: kafkatest.Properties(kafkatest.Cooperative),
	})
	if err != nil {
		t.Fatal(err)
	}
	stop := b.Run(c.Run)
	b.WaitCommit("billing", "orders", 0, 2)
	stop()
	if calls != 2 {
		t.Errorf("%d calls, want 2", calls)
	}
	if commits := b.Commits("billing"); len(commits) != 2 || commits[0].Accepted() {
		t.Errorf("got %+v, want a refused commit and its retry", commits)
	}
}
