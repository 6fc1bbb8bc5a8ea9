// Package monitor looks at a cluster again and again, and keeps what it last saw: each group's
// lag, orders and health, and the dead-letter topics. So any number of pages cost the cluster no more than one.
package monitor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/oncall"
)

// A Monitor may be used by any goroutine.
type Monitor struct {
	cluster       *cluster.Cluster
	interval      time.Duration
	controlTopics ControlTopics
	hurry         chan struct{}
	looked        chan struct{} // closed after the first look at everything

	trend    lag.Trend        // lookAtGroups's own
	follower *oncall.Follower // lookAtTopics's own

	mu       sync.Mutex
	overview *Overview
	controls map[string]Control // by group
}

// New returns a Monitor that waits for interval between looks.
func New(c *cluster.Cluster, interval time.Duration, controlTopics ControlTopics) *Monitor {
	return &Monitor{
		cluster: c, interval: interval, controlTopics: controlTopics, follower: oncall.NewFollower(c),
		hurry: make(chan struct{}, 1), looked: make(chan struct{}), overview: &Overview{},
	}
}

// Run looks until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var first, loops sync.WaitGroup
	repeat := func(look func(context.Context), hurry <-chan struct{}) {
		first.Add(1)
		loops.Go(func() {
			for once := sync.OnceFunc(first.Done); ; {
				look(ctx)
				once()
				select {
				case <-ctx.Done():
					return
				case <-hurry:
				case <-time.After(m.interval):
				}
			}
		})
	}
	repeat(m.lookAtGroups, nil)
	repeat(m.lookAtTopics, m.hurry)
	first.Wait()
	close(m.looked)
	loops.Wait()
}

// Overview returns what was last seen. It waits for the first look until ctx ends.
func (m *Monitor) Overview(ctx context.Context) *Overview {
	select {
	case <-m.looked:
	case <-ctx.Done():
	}
	return m.Latest()
}

// Latest is Overview without the wait.
func (m *Monitor) Latest() *Overview {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.overview
}

// Hurry has the control topics read now.
func (m *Monitor) Hurry() {
	select {
	case m.hurry <- struct{}{}:
	default:
	}
}

// update replaces the overview with a changed copy. change runs under the lock.
func (m *Monitor) update(change func(*Overview)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := *m.overview
	change(&next)
	m.overview = &next
}

func (m *Monitor) lookAtGroups(ctx context.Context) {
	if err := m.cluster.Ping(ctx); err != nil {
		m.update(func(o *Overview) { o.Err, o.Unreachable = err, true })
		return
	}
	survey, err := lag.Survey(ctx, m.cluster, lag.Selection{})
	if err != nil {
		m.update(func(o *Overview) { o.Err, o.Unreachable = err, false })
		return
	}
	// Kafka goes on listing a group for some minutes after its topics are deleted, a replay's too.
	survey = slices.DeleteFunc(survey, func(g lag.Group) bool { return g.Err == nil && g.Members == 0 && len(g.Rows) == 0 })
	m.trend.ObserveGroups(survey)
	m.update(func(o *Overview) {
		o.At, o.Err, o.Unreachable = time.Now(), nil, false
		o.Groups = judged(withSurvey(o.Groups, survey, o.At), m.controls, o.At)
	})
}

func (m *Monitor) lookAtTopics(ctx context.Context) {
	topics, err := m.cluster.Topics(ctx)
	if err != nil {
		m.update(func(o *Overview) { o.Topics.Err = err })
		return
	}
	dead, err := m.deadLetterTopics(ctx, topics)
	m.update(func(o *Overview) {
		if o.Topics.Err = err; err == nil {
			o.Topics = Topics{Listed: true, Dead: dead}
		}
	})
	groups, err := m.cluster.Groups(ctx)
	if err != nil {
		return // lookAtGroups tells of it
	}
	exists := func(topic string) bool {
		_, found := slices.BinarySearch(topics, topic)
		return found
	}
	topicOf := map[string]string{}
	for _, group := range groups {
		if topic := m.controlTopics.of(group, exists); exists(topic) {
			topicOf[group] = topic
		}
	}
	err = m.follower.Update(ctx, topicOf)
	m.update(func(o *Overview) {
		controls := make(map[string]Control, len(groups))
		for _, group := range groups {
			c := Control{Topic: m.controlTopics.of(group, exists)}
			if exists(c.Topic) && err != nil {
				c.Found, c.Err, c.contents = true, err, m.controls[group].contents
			} else if exists(c.Topic) {
				c.contents, c.Found, c.Err = m.follower.Contents(group, c.Topic)
			}
			controls[group] = c
		}
		m.controls, o.Groups = controls, judged(o.Groups, controls, time.Now())
	})
}

func (m *Monitor) deadLetterTopics(ctx context.Context, all []string) (dead []DeadLetterTopic, _ error) {
	// A group that reads dead letters has a control topic with such a name too.
	names := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !deadletter.LooksDead(name) || isControlTopic(name) })
	described, err := m.cluster.Describe(ctx, names...)
	if err != nil {
		return nil, err
	}
	spans, err := m.cluster.Spans(ctx, cluster.WithLeader(described))
	offsets := map[string]int64{}
	for _, s := range spans {
		offsets[s.Topic] += s.End - s.First
	}
	for _, name := range slices.Sorted(maps.Keys(described)) {
		dead = append(dead, DeadLetterTopic{name, described[name].Partitions, offsets[name]})
	}
	return dead, err
}
