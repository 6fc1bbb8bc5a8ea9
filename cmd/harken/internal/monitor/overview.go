package monitor

import (
	"slices"
	"time"

	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/listener"
)

// A group's history covers historyLength, in at most maxPoints points.
const (
	historyLength = 30 * time.Minute
	maxPoints     = 1_000
)

// An Overview is what a Monitor last saw. It is never changed.
type Overview struct {
	// Groups are in order, the worst first. They were seen At a time, which is zero before the first look.
	Groups []Group
	At     time.Time
	// Err says why the latest look at the groups failed, and Unreachable that no broker answered.
	Err         error
	Unreachable bool

	Topics Topics
}

// Topics is what was last seen of the topics.
type Topics struct {
	// Listed is false before the first look.
	Listed bool
	Dead   []DeadLetterTopic // by name
	// Err says why the latest look at the list or at the dead-letter topics failed.
	Err error
}

// A DeadLetterTopic is a topic whose name says that it is one.
type DeadLetterTopic struct {
	Name       string
	Partitions int
	// Offsets counts its records, and with them any transaction markers.
	Offsets int64
}

// A Group is all that is known of one group.
type Group struct {
	lag.Group
	Total   lag.Total
	History []Point // oldest first
	Control Control
	Status  oncall.Status // zero unless Control.Found
	Stalled map[listener.TopicPartition]bool
	Health  Health
}

// A Point is a group's lag at one time.
type Point struct {
	At  time.Time
	Lag int64
}

// Control is what is known of a group's control topic.
type Control struct {
	// Topic is its name, which is empty until it has been looked for. Found says that it exists.
	Topic string
	Found bool
	// Err says why it could not be read of late.
	Err      error
	contents oncall.Contents
}

// Group returns the group of a name.
func (o *Overview) Group(name string) (Group, bool) {
	i := slices.IndexFunc(o.Groups, func(g Group) bool { return g.Name == name })
	if i < 0 {
		return Group{}, false
	}
	return o.Groups[i], true
}

// withSurvey returns the groups of a survey, each with the history that it had before and one more point.
func withSurvey(before []Group, survey []lag.Group, now time.Time) []Group {
	histories := make(map[string][]Point, len(before))
	for _, g := range before {
		histories[g.Name] = g.History
	}
	groups := make([]Group, len(survey))
	for i, g := range survey {
		groups[i] = Group{Group: g, Total: lag.Sum(g.Rows), History: histories[g.Name]}
		if g.Err == nil {
			groups[i].History = extended(groups[i].History, Point{now, groups[i].Total.Lag})
		}
	}
	return groups
}

// extended writes only beyond the end of history, which earlier overviews still hold.
func extended(history []Point, p Point) []Point {
	for len(history) >= maxPoints || len(history) > 0 && p.At.Sub(history[0].At) > historyLength {
		history = history[1:]
	}
	return append(history, p)
}

// judged returns a copy of groups, with what their control topics say and their health, the worst first.
func judged(groups []Group, controls map[string]Control, now time.Time) []Group {
	groups = slices.Clone(groups)
	for i := range groups {
		g := &groups[i]
		if g.Control, g.Status = controls[g.Name], (oncall.Status{}); g.Control.Found {
			g.Status = g.Control.contents.Status(oncall.Progress{Committed: commitsOf(g.Rows), Share: g.Share}, now)
		}
		g.Stalled = stalledPartitions(*g)
		g.Health = healthOf(*g)
	}
	slices.SortFunc(groups, worstFirst)
	return groups
}

func commitsOf(rows []lag.Row) map[listener.TopicPartition]int64 {
	commits := make(map[listener.TopicPartition]int64, len(rows))
	for _, r := range rows {
		if r.Committed != nil {
			commits[listener.TopicPartition{Topic: r.Topic, Partition: r.Partition}] = *r.Committed
		}
	}
	return commits
}
