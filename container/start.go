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
	"github.com/harken/harken/internal/telemetry"
)

// start connects every member, checks the topics and reads the operator's orders. It
// returns either members that are ready to run, or an error and no member's client open.
func (s *settings) start(ctx context.Context, sender delivery.Sender, orders *controlTopic) (_ []groupMember, sources []string, err error) {
	defer func() {
		if err != nil {
			ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), s.stopDeadline())
			defer cancel()
			s.kind.close(ctx)
		}
	}()
	// The first goes alone, so that a wrong password is tried and reported once.
	cluster, err := s.kind.connect(ctx, sender)
	if err != nil {
		return nil, nil, err
	}
	if sources, err = s.resolveTopics(ctx, cluster); err != nil {
		return nil, nil, err
	}
	if err := s.checkSendsTo(ctx, cluster); err != nil {
		return nil, nil, err
	}
	if err := s.kind.prepare(ctx, sources); err != nil {
		return nil, nil, err
	}
	if err := orders.open(ctx, cluster); err != nil {
		return nil, nil, err
	}
	if len(sources) == 0 {
		s.Logger.Warn("no topic matches TopicPattern yet; waiting for one", "pattern", s.TopicPattern)
		s.kind.noTopics()
	}
	return s.kind.members(ctx), sources, nil
}

// inParallel calls f for each number from first to before end, and joins the errors.
func inParallel(first, end int, f func(i int) error) error {
	var wg sync.WaitGroup
	errs := make([]error, end)
	for i := first; i < end; i++ {
		wg.Go(func() { errs[i] = f(i) })
	}
	wg.Wait()
	return errors.Join(errs...)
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

func (s *settings) telemetry(group string) *telemetry.Telemetry {
	return telemetry.New(telemetry.Config{
		TracerProvider: s.TracerProvider, MeterProvider: s.MeterProvider, Propagator: s.Propagator,
		Listener: s.Name, Group: group, Brokers: s.Brokers,
	})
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
func (s *settings) followPattern(ctx context.Context, members []groupMember, sources []string) {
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
			found = slices.Compact(slices.Sorted(slices.Values(append(found, sources...)))) // the list may be incomplete, so drop no topic
		}
		if !slices.Equal(found, sources) {
			sources = found
			for _, m := range members {
				m.Subscribe(sources)
			}
		}
	}
}
