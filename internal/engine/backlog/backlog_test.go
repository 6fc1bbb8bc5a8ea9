package backlog_test

import (
	"errors"
	"testing"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/backlog"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

var (
	a0, a1       = listener.TopicPartition{Topic: "a"}, listener.TopicPartition{Topic: "a", Partition: 1}
	oldID, newID = driver.TopicID{1}, driver.TopicID{2}
)

func all(listener.TopicPartition) bool { return true }

func TestWhatEmptiesABacklog(t *testing.T) {
	type progress = backlog.Progress
	for name, c := range map[string]struct {
		first int64
		ends  []int64
		at    progress
		want  bool
	}{
		"the end is reached":               {0, []int64{5}, progress{Next: 5}, true},
		"a record is left":                 {0, []int64{5}, progress{Next: 4}, false},
		"a later record is unfinished":     {0, []int64{5, 9}, progress{Next: 6, Busy: true}, true},
		"the end is unknown":               {0, nil, progress{Next: 5}, false},
		"the log is empty":                 {0, []int64{0}, progress{Next: driver.None}, true},
		"the position is yet to be found":  {0, []int64{0}, progress{Unsettled: true}, false},
		"the records are deleted":          {5, []int64{5}, progress{Next: 2}, true},
		"a deleted record is unfinished":   {5, []int64{5}, progress{Next: 2, Busy: true}, false},
		"the log is truncated":             {0, []int64{5, 3}, progress{Next: 3}, true},
		"the progress is of another topic": {0, []int64{5}, progress{Next: 5, TopicID: newID}, false},
	} {
		b := backlog.New([]string{"a"}, all)
		b.Described(map[string]driver.Topic{"a": {ID: oldID, Partitions: 1}})
		b.FirstFound(a0, c.first)
		for _, end := range c.ends {
			b.EndFound(a0, end)
		}
		c.at.TopicPartition = a0
		b.Advance(c.at)
		expect.Equal(t, name, b.Empty(), c.want)
	}
}

func TestABacklogFollowsItsTopics(t *testing.T) {
	b := backlog.New([]string{"a", "b"}, all)
	describe := func(a driver.Topic) []listener.TopicPartition {
		return b.Described(map[string]driver.Topic{"a": a, "b": {Err: errors.New("forbidden")}})
	}
	expect.List(t, "without a leader", describe(driver.Topic{ID: oldID, Partitions: 2, Leaderless: []int32{1}}), a0)
	b.EndFound(a0, 1)
	b.Advance(backlog.Progress{TopicPartition: a0, Next: 1})
	expect.List(t, "grown", describe(driver.Topic{ID: oldID, Partitions: 3}), a1)
	expect.List(t, "created again", describe(driver.Topic{ID: newID, Partitions: 1}), a0)
	expect.List(t, "topics", b.Topics(), "a", "b")
	b.Keep([]string{"a"})
	expect.List(t, "topics that are kept", b.Topics(), "a")
}
