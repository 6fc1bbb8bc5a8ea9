package container

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/ackmode"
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

func (g *consumerGroup) check(p *problems) {
	if s := g.settings; s.GroupType == NoGroup {
		s.checkNoGroup(p)
	} else if len(s.Partitions) > 0 {
		p.need(s.TransactionalID == "", "TransactionalID with Partitions cannot be exactly once, since no group fences a second process; use Topics")
	}
}

func (s *settings) checkNoGroup(p *problems) {
	for _, f := range []struct {
		name string
		set  bool
	}{
		{"Group", s.Group != ""},
		{"ErrorHandler.RetryTopics", len(s.ErrorHandler.RetryTopics.Delays) > 0},
		{"TransactionalID", s.TransactionalID != ""},
		{"OffsetStore", s.OffsetStore != nil},
		{"ControlTopic", s.ControlTopic != ""},
		{"AsyncCommits", s.AsyncCommits},
		{"CommitMetadata", s.CommitMetadata != nil},
		{"Hooks.OnCommit", s.Hooks.OnCommit != nil},
		{fmt.Sprintf("AckMode %v", s.AckMode), !slices.Contains([]ackmode.Mode{ackmode.Batch, ackmode.Manual, ackmode.ManualImmediate}, s.AckMode)},
	} {
		p.need(!f.set, "%s is set, but NoGroup joins no group and commits nothing; remove it, or use ConsumerGroup", f.name)
	}
}

func (g *consumerGroup) warn() {
	s := g.settings
	if limit, revoke := s.millis("max.poll.interval.ms", 5*time.Minute), s.DrainTimeout+s.CommitTimeout; revoke >= limit {
		s.Logger.Warn("DrainTimeout plus CommitTimeout is not below max.poll.interval.ms, so a slow revoke can cost "+
			"the member its place in the group; lower them or raise the property", "sum", revoke.String(), "limit", limit.String())
	}
	if !s.assigns() && s.Properties["group.instance.id"] != "" && strings.Contains(s.Properties["partition.assignment.strategy"], "cooperative") {
		s.Logger.Warn("with group.instance.id and cooperative-sticky, a crash during a rebalance can leave partitions " +
			"without an owner until the next one; use group.protocol=consumer, or the default strategy")
	}
}
