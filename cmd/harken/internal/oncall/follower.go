package oncall

import (
	"context"
	"maps"
	"slices"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/driver"
)

// A Follower keeps up with the control topics of many groups. It reads each record once,
// however many groups share its topic. It is for one goroutine at a time.
type Follower struct {
	cluster *cluster.Cluster
	topics  map[string]*followed
}

type followed struct {
	id     driver.TopicID
	states map[string]*control.State // by group
	next   map[int32]int64
	err    error // why it cannot be read
}

// NewFollower returns a Follower that has read nothing.
func NewFollower(c *cluster.Cluster) *Follower { return &Follower{cluster: c} }

// Update reads what is new in the control topics, given by group, and forgets all others.
func (f *Follower) Update(ctx context.Context, topicOf map[string]string) error {
	described, err := f.cluster.Describe(ctx, slices.Compact(slices.Sorted(maps.Values(topicOf)))...)
	if err != nil {
		return err
	}
	f.choose(topicOf, described)
	spans, err := f.cluster.Spans(ctx, cluster.WithLeader(described))
	if err != nil {
		return err
	}
	var unread []cluster.Span
	for _, s := range spans {
		t := f.topics[s.Topic]
		s.First = max(s.First, t.next[s.Partition])
		if t.err == nil {
			unread = append(unread, s)
		} else {
			t.err = f.read(ctx, s)
		}
	}
	if err := f.read(ctx, unread...); err == nil || driver.ClassOf(err) == driver.Retriable {
		return err
	}
	// The cluster refuses some topic, which must not hide the others.
	for _, s := range unread {
		if err := f.read(ctx, s); err != nil {
			f.topics[s.Topic].err = err
		}
	}
	return ctx.Err()
}

// choose keeps what has been read of the topics that are still wanted and still the same.
func (f *Follower) choose(topicOf map[string]string, described map[string]driver.Topic) {
	topics := map[string]*followed{}
	for group, name := range topicOf {
		d, exists := described[name]
		if !exists {
			continue
		}
		old := f.topics[name]
		if old == nil || old.id != d.ID {
			old = &followed{next: map[int32]int64{}}
		}
		t := topics[name]
		if t == nil {
			t = &followed{id: d.ID, states: map[string]*control.State{}, next: old.next, err: old.err}
			topics[name] = t
		}
		if d.Err != nil {
			t.err = d.Err
		}
		if t.states[group] = old.states[group]; t.states[group] == nil {
			t.states[group] = control.NewState(group)
			clear(t.next) // the other groups' states pass over what they have seen
		}
	}
	f.topics = topics
}

func (f *Follower) read(ctx context.Context, spans ...cluster.Span) error {
	err := f.cluster.ReadAll(ctx, spans, func(m driver.Message) error {
		for _, state := range f.topics[m.Topic].states {
			_ = state.Apply(recordOf(m)) // Topic.Warnings tells of such records before an order is given
		}
		return nil
	})
	for i := 0; err == nil && i < len(spans); i++ {
		f.topics[spans[i].Topic].next[spans[i].Partition] = spans[i].End
	}
	return err
}

// Contents returns what a group's control topic held at the last Update. ok is false if the topic does not exist.
func (f *Follower) Contents(group, topic string) (c Contents, ok bool, err error) {
	t := f.topics[topic]
	if t == nil || t.states[group] == nil {
		return c, false, nil
	}
	return ContentsOf(t.states[group]), true, t.err
}
