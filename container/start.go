package container

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/member"
)

// leastInitTimeout allows for a cluster that has yet to create its transaction
// log, or to abort what an earlier holder of the id left open.
const leastInitTimeout = 30 * time.Second

// start connects every member and checks the topics. It returns either members
// that are ready to run, or an error and nothing left open.
func (s *settings) start(ctx context.Context, sender delivery.Sender) ([]*member.Member, []string, error) {
	configs := s.memberConfigs(sender)
	sources, err := s.connectAll(ctx, configs)
	if err != nil {
		var wg sync.WaitGroup
		for _, mc := range configs {
			wg.Go(func() { disconnect(mc) })
		}
		waitUntil(s.stopDeadline(), wg.Wait)
		return nil, nil, err
	}
	if len(sources) == 0 {
		s.Logger.Warn("no topic matches TopicPattern yet; waiting for one", "pattern", s.TopicPattern)
	}
	members := make([]*member.Member, len(configs))
	for i, mc := range configs {
		members[i] = member.New(ctx, *mc)
	}
	return members, sources, nil
}

func (s *settings) connectAll(ctx context.Context, configs []*member.Config) ([]string, error) {
	// The first goes alone, so that a wrong password is tried and reported once.
	if err := s.connect(ctx, configs[0], 0); err != nil {
		return nil, err
	}
	sources, err := s.resolveTopics(ctx, configs[0].Consumer)
	if err != nil {
		return nil, err
	}
	var wg sync.WaitGroup
	errs := make([]error, len(configs))
	for i := 1; i < len(configs); i++ {
		wg.Go(func() { errs[i] = s.connect(ctx, configs[i], i%s.Concurrency) })
	}
	wg.Wait()
	return sources, errors.Join(errs...)
}

// connect gives member number i of its group its clients.
func (s *settings) connect(ctx context.Context, mc *member.Config, i int) (err error) {
	ps := map[string]string{}
	maps.Copy(ps, s.Properties)
	for _, name := range []string{"client.id", "group.instance.id"} {
		if ps[name] != "" {
			ps[name] += "-" + strconv.Itoa(i)
		}
	}
	if mc.Level != nil {
		delete(ps, "auto.offset.reset")
	}
	consumer, err := s.driver.NewConsumer(s.client(ps), mc.Group)
	if err != nil {
		return err
	}
	mc.Consumer, mc.Telemetry = consumer, mc.Telemetry.ForClient(ps["client.id"])
	if err := within(ctx, s.StartTimeout, consumer.Connect); err != nil || s.TransactionalID == "" {
		return err
	}
	instance := ps["group.instance.id"]
	if instance == "" {
		instance = rand.Text()
	}
	mc.Transactions = s.driver.NewTransactor(s.client(ps), s.TransactionalID+"-"+mc.Group+"-"+instance)
	if err := within(ctx, max(s.StartTimeout, leastInitTimeout), mc.Transactions.Init); err != nil {
		return fmt.Errorf("starting transactions: %w", err)
	}
	return nil
}

func within(ctx context.Context, d time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return f(ctx)
}

func disconnect(mc *member.Config) {
	if mc.Transactions != nil {
		mc.Transactions.Close()
	}
	if mc.Consumer != nil {
		_ = mc.Consumer.Close(context.Background()) // it never joined, and the error that matters is the start's
	}
}

func (s *settings) client(properties map[string]string) driver.Settings {
	cs := driver.Settings{Brokers: s.Brokers, Properties: properties, Logger: s.Logger}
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

// followPattern subscribes to the topics that come to match, until ctx ends.
// Harken matches them itself, so that the syntax is the same under every
// protocol and a new topic's retry topics exist before it is read.
func (s *settings) followPattern(ctx context.Context, members []*member.Member, sources []string) {
	tick := time.NewTicker(s.millis("topic.metadata.refresh.interval.ms", 10*time.Second))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		found, err := s.resolveTopics(ctx, members[0].Cluster())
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
