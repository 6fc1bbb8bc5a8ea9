package cli_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestOnCallForAShareGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Produce(g.topic, kafkatest.Values(0, "a", "poison", "b", "c")...)
	cfg := g.config()
	cfg.Brokers, cfg.GroupType, cfg.Driver, cfg.Concurrency = g.Addrs(), container.ShareGroup, franz.Driver(), 2
	cfg.Logger, cfg.StartTimeout = slog.New(slog.DiscardHandler), testbed.Patience
	cfg.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error { return refusePoison(string(r.Value)) })
	c, err := container.New(cfg)
	expect.NoError(t, err)
	defer g.Run(c.Run)()

	testbed.Eventually(t, "a parked record", func() bool { return len(g.status().Holds) == 1 })
	expect.Equal(t, "the held-up offset", g.status().Holds[0].Offset, 1)
	lagIs := func(lag int64) func() bool {
		return func() bool {
			rows := objects[lagRow](g.run("lag --json").exits(0))
			return rows[0].Lag != nil && *rows[0].Lag == lag && rows[0].Owner == "2 members" && (lag > 0 || *rows[0].Committed == 4)
		}
	}
	testbed.Eventually(t, "a lag that counts only the parked record", lagIs(1))
	expect.Text(t, start(t, g.Broker, "lag --topic "+g.topic).exits(0).table(), g.group)
	expect.Equal(t, "members", g.status().Members, 2)

	g.skip(0, 1, "--execute").exits(0, "carried out by")
	testbed.Eventually(t, "no lag", lagIs(0))
	g.run("pause --execute").exits(0, "carried out by")
	expect.Equal(t, "paused", c.Status().Partitions[0].Paused, true)
	g.run("offsets reset --topic %s --to earliest", g.topic).exits(1, "is a share group", "kafka-share-groups.sh")
}
