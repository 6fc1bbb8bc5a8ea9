package ui_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestAShareGroupIsShownAndFreed(t *testing.T) {
	t.Parallel()
	b := shop(t)
	b.CreateTopic("queue-control", 1)
	pod, err := container.New(container.Config{
		Brokers: b.Addrs(), Group: "queue", GroupType: container.ShareGroup, Driver: franz.Driver(), Topics: []string{"orders"},
		ControlTopic: "queue-control", StartTimeout: testbed.Patience, Logger: slog.New(slog.DiscardHandler),
		ErrorHandler: errorhandler.Policy{Attempts: 1, Recover: errorhandler.Park()},
		Handler: listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			if string(r.Value) == "b" {
				return errors.New("unknown currency")
			}
			return nil
		}),
	})
	expect.NoError(t, err)
	b.Run(pod.Run)
	c := open(t, b, "--allow-changes")
	c.await("/groups/queue", "Lag 1 ", "parked orders-0 offset 1")
	report(b, "queue-control", "queue", parkedAt(2)) // from another pod, in the same partition
	both := c.await("/groups/queue", "parked orders-0 offset 1", "parked orders-0 offset 2")
	expect.Text(t, harken(t, 0, "status", "--brokers", b.Addrs()[0], "--timeout", "1m", "--group", "queue", "--json"), `"offset":1,`, `"offset":2,`)
	both.follow("Skip…").confirm().becomes("Done")
	c.await("/groups/queue", "Keeping up", "Lag 0 ")
}
