package container

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/share"
	"github.com/harken/harken/internal/share/engine"
)

// shareGroup starts the members of a [ShareGroup].
type shareGroup struct {
	settings  *settings
	catchUp   *share.CatchUp
	sender    delivery.Sender
	consumers []driver.ShareConsumer // nil where none has been made
	group     share.Group
}

func (g *shareGroup) connect(ctx context.Context, sender delivery.Sender) (driver.Cluster, error) {
	g.sender, g.consumers = sender, make([]driver.ShareConsumer, g.settings.Concurrency)
	err := g.connectMember(ctx, 0)
	return g.consumers[0], err
}

func (g *shareGroup) connectMember(ctx context.Context, i int) (err error) {
	s := g.settings
	ps := maps.Clone(s.Properties)
	if ps["client.id"] != "" {
		ps["client.id"] += "-" + strconv.Itoa(i)
	}
	if g.consumers[i], err = s.driver.(driver.Sharing).NewShareConsumer(s.client(ps), s.Group); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	return g.consumers[i].Connect(ctx)
}

func (g *shareGroup) prepare(ctx context.Context, _ []string) (err error) {
	s := g.settings
	defaults := share.Defaults{OffsetReset: cmp.Or(s.reset, "earliest"), IsolationLevel: cmp.Or(s.Properties["isolation.level"], "read_committed")}
	switch s.StartAt {
	case Beginning():
		defaults.OffsetReset = "earliest"
	case End():
		defaults.OffsetReset = "latest"
	}
	preparing, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	if g.group, err = share.PrepareGroup(preparing, g.consumers[0], s.Group, defaults, s.groupLog()); err != nil {
		return err
	}
	return inParallel(1, len(g.consumers), func(i int) error { return g.connectMember(ctx, i) })
}

func (g *shareGroup) members(ctx context.Context) (members []groupMember) {
	s := g.settings
	cfg := share.Config{
		Engine: engine.Config{
			Mode: s.AckMode, Async: s.AsyncCommits,
			Batch: s.BatchHandler != nil, MaxPoll: s.MaxPollRecords, BatchWait: s.BatchWait, Workers: s.Workers,
			MaxInFlight: s.MaxInFlight, MaxInFlightBytes: s.MaxInFlightBytes, IdleWait: s.millis("fetch.wait.max.ms", 250*time.Millisecond),
			CommitTimeout: s.CommitTimeout, DrainTimeout: s.DrainTimeout,
		},
		Group:   g.group,
		Handler: s.Handler, BatchHandler: s.BatchHandler, HandlerTimeout: s.HandlerTimeout,
		Plan: s.plan, Delay: s.Delay, Pacer: s.controls.pacer, Sender: g.sender,
		OnIdle: s.Hooks.OnIdle, IdleAfter: s.IdleAfter, StuckAfter: s.StuckAfter,
		CatchUp: g.catchUp, SkipChanged: s.controls.changed.Raise,
		Logger: s.Logger, ClientLog: s.clientLog, Telemetry: s.telemetry(s.Group).ForClient(s.Properties["client.id"]),
	}
	for _, m := range share.NewMembers(ctx, cfg, g.consumers) {
		members = append(members, m)
	}
	return members
}

func (g *shareGroup) close(ctx context.Context) {
	for _, c := range g.consumers {
		if c != nil {
			_ = c.Close(ctx) // it has no group to leave
		}
	}
}

func (g *shareGroup) noTopics() { g.catchUp.NoTopics() }

func (g *shareGroup) waitCaughtUp(ctx context.Context) bool { return g.catchUp.Wait(ctx) }

func (g *shareGroup) check(p *problems) {
	s := g.settings
	_, sharing := s.driver.(driver.Sharing)
	p.need(sharing, "GroupType is ShareGroup, which librdkafka does not have; set Driver to franz.Driver() from package container/franz, or build without cgo")
	const (
		noOrder      = "delivers records in no order"
		noOffsets    = "acknowledges each record, and commits no offsets"
		noPartitions = "gives no member a partition of its own"
	)
	hooks := s.Hooks
	for _, f := range []struct {
		name string
		set  bool
		why  string
	}{
		{"Ordering ByKey", s.Ordering == ByKey, noOrder},
		{"ErrorHandler.RetryTopics", len(s.ErrorHandler.RetryTopics.Delays) > 0, "retries a record in place without holding up others"},
		{"TransactionalID", s.TransactionalID != "", "cannot acknowledge a record in a transaction"},
		{"OffsetStore", s.OffsetStore != nil, noOffsets},
		{"CommitMetadata", s.CommitMetadata != nil, noOffsets},
		{"Hooks.OnCommit", hooks.OnCommit != nil, noOffsets},
		{fmt.Sprintf("AckMode %v", s.AckMode), !slices.Contains([]ackmode.Mode{ackmode.Batch, ackmode.Record, ackmode.Manual, ackmode.ManualImmediate}, s.AckMode), noOffsets},
		{"Partitions", len(s.Partitions) > 0, noPartitions},
		{"Hooks.OnAssigned", hooks.OnAssigned != nil, noPartitions},
		{"Hooks.OnRevoked", hooks.OnRevoked != nil, noPartitions},
		{"Hooks.OnLost", hooks.OnLost != nil, noPartitions},
	} {
		p.need(!f.set, "%s is set, but a ShareGroup %s; remove it, or use ConsumerGroup", f.name, f.why)
	}
	p.need(slices.Contains([]Position{{}, Beginning(), End()}, s.StartAt),
		"StartAt is %v, but the broker starts a ShareGroup; use Beginning or End, or the property auto.offset.reset=by_duration:PT1H", s.StartAt)
	p.need(s.reset != "error" || s.StartAt != Position{}, "Properties: auto.offset.reset is error, but a ShareGroup always starts somewhere; use earliest or latest")
}

func (g *shareGroup) warn() {
	if s := g.settings; !s.plan.Keeps() {
		s.Logger.Warn("the broker archives a record of a share group that stays unfinished through several stops or crashes; " +
			"set ErrorHandler.Recover to errorhandler.DeadLetter{}, which takes it first")
	}
}
