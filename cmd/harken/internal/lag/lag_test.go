package lag_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/lag"
)

func show[T any](p *T) string {
	if p == nil {
		return "-"
	}
	return fmt.Sprint(*p)
}

func TestTrend(t *testing.T) {
	var trend lag.Trend
	for _, step := range []struct {
		why                    string
		second, committed, end int64
		want                   string // lag, rate, seconds to catch up
	}{
		{"one sample has no rate", 0, 0, 1000, "1000 - -"},
		{"producers count against it", 10, 300, 1100, "800 30 40"},
		{"a pause between commits is smoothed", 20, 300, 1100, "800 15 80"},
		{"old samples are forgotten", 80, 300, 1200, "900 0 -"},
		{"a rewind starts again", 90, 100, 1200, "1100 - -"},
		{"caught up", 100, 1200, 1200, "0 110 0"},
		{"past the end is no lag", 110, 1300, 1200, "0 60 0"},
	} {
		rows := []lag.Row{{Time: time.Unix(step.second, 0), Committed: &step.committed, End: &step.end}, {Partition: 1, End: &step.end}}
		trend.Observe(rows)
		if got := show(rows[0].Lag) + " " + show(rows[0].Rate) + " " + show(rows[0].CatchUp); got != step.want {
			t.Errorf("%s: got %s, want %s", step.why, got, step.want)
		}
		if rows[1].Lag != nil {
			t.Errorf("a partition without a commit has lag %d", *rows[1].Lag)
		}
	}
}

func TestACommitIsUnmovedOnlyWhileRecordsWait(t *testing.T) {
	var trend lag.Trend
	for _, step := range []struct {
		why                    string
		second, committed, end int64
		want                   time.Duration
	}{
		{"one sample tells nothing", 0, 5, 6, 0},
		{"one offset may be a marker", 40, 5, 6, 0},
		{"records have only just come", 50, 5, 9, 0},
		{"they wait", 60, 5, 9, 10 * time.Second},
		{"for longer than the samples are kept", 200, 5, 9, 150 * time.Second},
		{"the commit moves", 210, 6, 9, 0},
	} {
		rows := []lag.Row{{Time: time.Unix(step.second, 0), Committed: &step.committed, End: &step.end}}
		if trend.Observe(rows); rows[0].Unmoved != step.want {
			t.Errorf("%s: got %v, want %v", step.why, rows[0].Unmoved, step.want)
		}
	}
}

func TestASumSetsOnePartitionsGrowthAgainstAnothers(t *testing.T) {
	var trend lag.Trend
	observe := func(second, first, other int64) string {
		at := time.Unix(second, 0)
		rows := []lag.Row{
			{Time: at, Committed: &first, End: new(int64(1000))},
			{Time: at, Partition: 1, Committed: new(int64(0)), End: &other},
			{Time: at, Partition: 2},
		}
		trend.Observe(rows)
		total := lag.Sum(rows)
		return fmt.Sprint(total.Lag, " ", show(total.Rate), " ", show(total.CatchUp))
	}
	for _, step := range [][2]string{{observe(0, 0, 0), "1000 - -"}, {observe(10, 300, 100), "800 30 40"}, {observe(20, 300, 400), "1100 15 -"}} {
		if step[0] != step[1] {
			t.Errorf("got %s, want %s", step[0], step[1])
		}
	}
}
