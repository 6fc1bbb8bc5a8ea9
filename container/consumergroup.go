package container

import (
	"context"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/member"
)

// consumerGroup starts the members that read by offset: those of [ConsumerGroup] and [NoGroup].
type consumerGroup struct {
	settings *settings
	catchUp  *member.CatchUp
	configs  []member.Config
	clients  []member.Clients // one for each of configs
	counts   map[string]int   // of partitions, if the container assigns them
}

func (g *consumerGroup) connect(ctx context.Context, sender delivery.Sender) (driver.Cluster, error) {
	g.configs = g.settings.memberConfigs(sender)
	g.clients = make([]member.Clients, len(g.configs))
	err := g.connectMember(ctx, 0)
	return g.clients[0].Consumer, err
}

func (g *consumerGroup) connectMember(ctx context.Context, i int) (err error) {
	if g.clients[i], err = g.configs[i].Connect(ctx); err != nil {
		return err
	}
	return g.clients[i].InitTransactions(ctx, g.settings.StartTimeout)
}

func (g *consumerGroup) prepare(ctx context.Context, sources []string) error {
	err := inParallel(1, len(g.configs), func(i int) error { return g.connectMember(ctx, i) })
	if err == nil {
		g.counts, err = g.settings.countPartitions(ctx, g.clients[0].Consumer, sources)
	}
	return err
}

func (g *consumerGroup) members(ctx context.Context) []groupMember {
	members := make([]groupMember, len(g.configs))
	for i, mc := range g.configs {
		if mc.Level == nil {
			mc.StartAt, mc.CatchUp = g.settings.starts(g.counts), g.catchUp
		}
		members[i] = member.NewSupervisor(ctx, mc, g.clients[i])
	}
	g.clients = nil // a client that is replaced must not be kept
	return members
}

func (g *consumerGroup) close(ctx context.Context) {
	_ = inParallel(0, len(g.clients), func(i int) error { g.clients[i].Close(ctx); return nil })
}

func (g *consumerGroup) noTopics() { g.catchUp.NoTopics() }

func (g *consumerGroup) waitCaughtUp(ctx context.Context) bool { return g.catchUp.Wait(ctx) }
