package container

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/member"
)

// groupConfig returns what the members of one group have in common: the
// container's own group, or that of a retry topic.
func (s *settings) groupConfig(level *retrytopic.Level, sender delivery.Sender) member.Config {
	mc := member.Config{
		Engine:             s.engineConfig(),
		Group:              s.Group,
		Level:              level,
		Handler:            s.Handler,
		BatchHandler:       s.BatchHandler,
		HandlerTimeout:     s.HandlerTimeout,
		OrderKey:           s.OrderKey,
		Plan:               s.plan,
		CommitMetadata:     s.CommitMetadata,
		Hooks:              s.Hooks.forMember(),
		StuckAfter:         s.StuckAfter,
		Pacer:              s.controls.pacer,
		SkipChanged:        s.controls.changed.Raise,
		Store:              s.OffsetStore,
		Logger:             s.Logger,
		ClientLog:          s.clientLog,
		SessionTimeout:     s.millis("session.timeout.ms", 45*time.Second),
		TransactionTimeout: s.millis("transaction.timeout.ms", 10*time.Second),
		FetchWait:          s.millis("fetch.wait.max.ms", 0),
	}
	if s.TransactionalID == "" {
		mc.Sender = sender
	}
	if level == nil {
		mc.Delay, mc.Engine.MaxDelay = s.Delay, s.Delay
		mc.Engine.NeedOffset = s.reset == "error" && s.StartAt == Position{}
	} else {
		if !s.ErrorHandler.RetryTopics.SameGroup {
			mc.Group += level.Suffix
		}
		mc.Engine.MaxDelay = level.Delay + time.Millisecond // due times are rounded up
	}
	mc.Telemetry = s.telemetry(mc.Group)
	return mc
}

func (s *settings) engineConfig() engine.Config {
	return engine.Config{
		Mode:             s.AckMode,
		AckCount:         s.AckCount,
		AckTime:          s.AckTime,
		Async:            s.AsyncCommits,
		Batch:            s.BatchHandler != nil,
		MaxPoll:          s.MaxPollRecords,
		BatchWait:        s.BatchWait,
		Workers:          s.Workers,
		Ordering:         [...]schedule.Ordering{ByPartition: schedule.ByPartition, ByKey: schedule.ByKey, Unordered: schedule.Unordered}[s.Ordering],
		MaxInFlight:      s.MaxInFlight,
		MaxInFlightBytes: s.MaxInFlightBytes,
		CommitTimeout:    s.CommitTimeout,
		DrainTimeout:     s.DrainTimeout,
		IdleAfter:        s.IdleAfter,
	}
}

func (h Hooks) forMember() member.Hooks {
	mh := member.Hooks{OnAssigned: h.OnAssigned, OnRevoked: h.OnRevoked, OnLost: h.OnLost, OnIdle: h.OnIdle}
	if h.OnCommit != nil {
		mh.OnCommit = func(sent []driver.Offset, err error) {
			offsets := make([]Offset, len(sent))
			for i, o := range sent {
				offsets[i] = Offset{o.TopicPartition, o.Offset, o.Metadata}
			}
			h.OnCommit(offsets, err)
		}
	}
	return mh
}

// memberConfigs returns Concurrency members for the source topics, and then as
// many for each retry topic.
func (s *settings) memberConfigs(sender delivery.Sender) []member.Config {
	levels := []*retrytopic.Level{nil}
	for _, level := range s.plan.Levels() {
		levels = append(levels, &level)
	}
	var configs []member.Config
	for _, level := range levels {
		group := s.groupConfig(level, sender)
		for i := range s.Concurrency {
			configs = append(configs, s.memberConfig(group, i))
		}
	}
	return configs
}

// memberConfig gives member number i of a group its names, and the means to connect.
func (s *settings) memberConfig(mc member.Config, i int) member.Config {
	ps := map[string]string{}
	maps.Copy(ps, s.Properties)
	suffix := "-" + strconv.Itoa(i)
	if mc.Level != nil && mc.Group == s.Group { // names must be unique within a group
		suffix = mc.Level.Suffix + suffix
	}
	for _, name := range []string{"client.id", "group.instance.id"} {
		if ps[name] != "" {
			ps[name] += suffix
		}
	}
	if mc.Level != nil {
		delete(ps, "auto.offset.reset")
	} else if s.assigns() {
		mc.Reads = s.partitionsOf(i)
		delete(ps, "group.instance.id")
	}
	mc.ClientID, mc.InstanceID = ps["client.id"], ps["group.instance.id"]
	mc.Telemetry = mc.Telemetry.ForClient(mc.ClientID)
	transactionalID := s.TransactionalID + "-" + mc.Group + "-" + cmp.Or(mc.InstanceID, rand.Text())
	mc.Connect = func(ctx context.Context) (c member.Clients, err error) {
		if c.Consumer, err = s.driver.NewConsumer(s.client(ps), mc.Group); err != nil {
			return member.Clients{}, err
		}
		if s.TransactionalID != "" {
			c.Transactor = s.driver.NewTransactor(s.client(ps), transactionalID)
		}
		ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
		defer cancel()
		return c, c.Consumer.Connect(ctx)
	}
	return mc
}

// staticContainers counts the containers of this process that have a group.instance.id.
var staticContainers atomic.Int64

// nameStaticClients gives static members a client.id, unless they have one, by
// which a member that is fenced can tell a second process from a session of its own.
// A process that restarts on the same host gets the same names again.
func (s *settings) nameStaticClients() {
	if s.Properties["group.instance.id"] != "" && s.Properties["client.id"] == "" {
		s.Properties["client.id"] = fmt.Sprintf("%s.%d", shared.DefaultClientID(), staticContainers.Add(1))
	}
}
