package monitor

import (
	"errors"
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/failure/topics"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// A course is a partition's owner, and its commit and end at two looks a minute apart.
type course struct {
	owner                           string
	committed, end, later, laterEnd int64
}

func surveyed(members int, courses ...course) lag.Group {
	var trend lag.Trend
	g := lag.Group{Name: "g", Members: members, Rows: make([]lag.Row, len(courses))}
	for i, c := range courses {
		g.Rows[i] = lag.Row{Time: time.Unix(0, 0), Topic: "t", Partition: int32(i), Owner: c.owner, Committed: &c.committed, End: &c.end}
	}
	trend.Observe(g.Rows)
	for i, c := range courses {
		g.Rows[i].Time, g.Rows[i].Committed, g.Rows[i].End = time.Unix(60, 0), &c.later, &c.laterEnd
	}
	trend.Observe(g.Rows)
	return g
}

func TestHealth(t *testing.T) {
	stuck, steady, draining := course{"a", 5, 50, 5, 90}, course{"a", 0, 500, 6000, 6500}, course{"a", 0, 9000, 3000, 9000}
	saying := func(key, value []byte) Control {
		state := control.NewState("g")
		expect.NoError(t, state.Apply(&listener.Record{Key: key, Value: value}))
		return Control{Found: true, contents: oncall.ContentsOf(state)}
	}
	now := time.Now()
	pause := func(partition int32) Control {
		return saying(control.Key{Group: "g", Kind: control.Pause, Topic: "t", Partition: &partition}.Encode(), control.Order{ID: "1"}.Encode())
	}
	reporting := func(r control.Report) Control {
		r.At = now
		return saying(control.ReportKey("g", "pod"), r.Encode())
	}
	for why, c := range map[string]struct {
		group   lag.Group
		control Control
		want    Health
	}{
		"a pod reports a hold":            {surveyed(1, stuck), reporting(control.Report{Holds: []control.Hold{{Topic: "t", Offset: 5}}}), HeldUp},
		"the commit has passed that":      {surveyed(1, steady), reporting(control.Report{Holds: []control.Hold{{Topic: "t", Offset: 5}}}), KeepingUp},
		"a breaker is open":               {surveyed(1, stuck), reporting(control.Report{BreakerOpen: true}), BreakerOpen},
		"one partition stands still":      {surveyed(1, steady, stuck), Control{}, Stalled},
		"its owner is busy with another":  {surveyed(1, draining, stuck), Control{}, CatchingUp},
		"only another owner is":           {surveyed(2, draining, course{"b", 5, 50, 5, 90}), Control{}, Stalled},
		"it is paused":                    {surveyed(1, steady, stuck), pause(1), Paused},
		"another is paused":               {surveyed(1, steady, stuck), pause(0), Stalled},
		"the lag grows":                   {surveyed(1, course{"a", 0, 500, 600, 2000}), Control{}, FallingBehind},
		"a few records wait":              {surveyed(1, course{"a", 0, 5, 6, 60}), Control{}, KeepingUp},
		"a marker is left":                {surveyed(1, course{"a", 5, 6, 5, 6}), Control{}, KeepingUp},
		"nobody reads":                    {surveyed(0, course{"", 5, 50, 5, 90}), Control{}, Stopped},
		"nobody needs to":                 {surveyed(0, course{"", 5, 6, 5, 6}), Control{}, Idle},
		"it commits without joining":      {surveyed(0, course{"", 0, 9000, 3000, 9000}), Control{}, CatchingUp},
		"it has never committed":          {lag.Group{Name: "g", Members: 1, Rows: []lag.Row{{Owner: "a"}}}, Control{}, NoCommits},
		"it has been seen only once":      {lag.Group{Name: "g", Members: 1, Rows: []lag.Row{{Committed: new(int64(0)), Lag: new(int64(900))}}}, Control{}, Measuring},
		"the cluster will not tell of it": {lag.Group{Name: "g", Err: errors.New("forbidden")}, Control{}, Unreadable},
	} {
		got := judged(withSurvey(nil, []lag.Group{c.group}, now), map[string]Control{"g": c.control}, now)[0].Health
		expect.Equal(t, why, got.String(), c.want.String())
	}
}

func TestHistoryIsBoundedInTimeAndInPoints(t *testing.T) {
	for interval, want := range map[time.Duration]int{time.Minute: 31, time.Millisecond: maxPoints} {
		var groups []Group
		for i := range 2 * maxPoints {
			groups = withSurvey(groups, []lag.Group{{Name: "g"}}, time.Unix(0, 0).Add(time.Duration(i)*interval))
		}
		expect.Equal(t, "the points", len(groups[0].History), want)
	}
}

func FuzzAControlTopicIsALegalName(f *testing.F) {
	for _, seed := range []string{"", "t", "g=t", "a=b=t", "g=", "=t", "a b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var c ControlTopics
		if c.Add(text) != nil {
			return
		}
		for group, topic := range c.byGroup {
			expect.Equal(t, "the flag", group+"="+c.of(group, func(string) bool { return true }), text)
			expect.Equal(t, "its topic is legal", topics.Legal(topic), true)
		}
		if c.byGroup == nil {
			expect.Equal(t, "the shared topic", c.of("g", func(string) bool { return false }), text)
		}
	})
}
