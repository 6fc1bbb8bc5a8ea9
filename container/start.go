package container

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure/topics"
	"github.com/harken/harken/internal/member"
)

// start connects every member, checks the topics and reads the operator's orders. It
// returns either members that are ready to run, or an error and no member's client open.
func (s *settings) start(ctx context.Context, sender delivery.Sender, orders *controlTopic) ([]*member.Supervisor, []string, error) {
	configs := s.memberConfigs(sender)
	clients := make([]member.Clients, len(configs))
	sources, err := s.connectAll(ctx, configs, clients)
	var counts map[string]int
	if err == nil {
		counts, err = s.countPartitions(ctx, clients[0].Consumer, sources)
	}
	if err == nil {
		err = orders.open(ctx, clients[0].Consumer)
	}
	if err != nil {
		ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), s.stopDeadline())
		defer cancel()
		var wg sync.WaitGroup
		for _, c := range clients {
			wg.Go(func() { c.Close(ctx) })
		}
		wg.Wait()
		return nil, nil, err
	}
	if len(sources) == 0 {
		s.Logger.Warn("no topic matches TopicPattern yet; waiting for one", "pattern", s.TopicPattern)
		s.catchUp.NoTopics()
	}
	members := make([]*member.Supervisor, len(configs))
	for i, mc := range configs {
		if mc.Level == nil {
			mc.StartAt = s.starts(counts)
		}
		members[i] = member.NewSupervisor(ctx, mc, clients[i])
	}
	return members, sources, nil
}

// connectAll fills in the clients of each of configs, and returns the source topics.
func (s *settings) connectAll(ctx context.Context, configs []member.Config, clients []member.Clients) ([]string, error) {
	connect := func(i int) (err error) {
		if clients[i], err = configs[i].Connect(ctx); err != nil {
			return err
		}
		return clients[i].InitTransactions(ctx, s.StartTimeout)
	}
	// The first goes alone, so that a wrong password is tried and reported once.
	if err := connect(0); err != nil {
		return nil, err
	}
	sources, err := s.resolveTopics(ctx, clients[0].Consumer)
	if err != nil {
		return nil, err
	}
	if err := s.checkSendsTo(ctx, clients[0].Consumer); err != nil {
		return nil, err
	}
	var wg sync.WaitGroup
	errs := make([]error, len(configs))
	for i := 1; i < len(configs); i++ {
		wg.Go(func() { errs[i] = connect(i) })
	}
	wg.Wait()
	return sources, errors.Join(errs...)
}

func (s *settings) client(properties map[string]string) driver.Settings {
	cs := driver.Settings{Brokers: s.Brokers, Properties: properties, Logger: s.clientLog}
	if s.OAuthToken != nil {
		cs.Token = func(ctx context.Context) (driver.Token, error) {
			t, err := s.OAuthToken(ctx)
			return driver.Token(t), err
		}
	}
	return cs
}

func (s *settings) resolveTopics(ctx context.Context, c driver.Cluster) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	return s.topics.Resolve(ctx, c)
}

func (s *settings) checkSendsTo(ctx context.Context, c driver.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	return topics.CheckSendsTo(ctx, c, s.SendsTo)
}

// followPattern subscribes to the topics that come to match, until ctx ends.
// Harken matches them itself, so that the syntax is the same under every
// protocol and a new topic's retry topics exist before it is read.
func (s *settings) followPattern(ctx context.Context, members []*member.Supervisor, sources []string) {
	tick := time.NewTicker(s.millis("topic.metadata.refresh.interval.ms", 10*time.Second))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		cluster := members[0].Cluster()
		if cluster == nil {
			continue
		}
		found, err := s.resolveTopics(ctx, cluster)
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			s.Logger.Error("cannot read every topic that matches TopicPattern; trying again", "error", err)
			found = slices.Compact(slices.Sorted(slices.Values(append(found, sources...)))) // give none up on doubtful news
		}
		if !slices.Equal(found, sources) {
			sources = found
			for _, m := range members {
				m.Subscribe(sources)
			}
		}
	}
}
