package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/harken/harken/integration/chaos/internal/check"
)

// printTable writes text, with tabs between its cells, in one piece.
func printTable(text string) {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, text)
	_ = w.Flush()
	fmt.Fprint(os.Stdout, "\n"+out.String())
}

// A tally sums up endings.
type tally struct {
	count, repeats, most int
	nearest              check.Ending // to its bound
}

func (t *tally) add(e check.Ending) {
	if t.count == 0 || e.Repeats*t.nearest.Bound > t.nearest.Repeats*e.Bound {
		t.nearest = e
	}
	t.count, t.repeats, t.most = t.count+1, t.repeats+e.Repeats, max(t.most, e.Repeats)
}

func (t tally) row(name string) string {
	if t.count == 0 {
		return ""
	}
	return fmt.Sprintf("  %s\t%d\t%d\t%d\t%d of %d\n", name, t.count, t.repeats, t.most, t.nearest.Repeats, t.nearest.Bound)
}

// tallyOf sums up the endings with a cause, in the outcomes that match.
func tallyOf(outcomes []outcome, cause check.Cause, match func(check.Settings) bool) (t tally) {
	for _, o := range outcomes {
		for _, e := range o.report.Endings {
			if e.Cause == cause && match(o.spec.Settings) {
				t.add(e)
			}
		}
	}
	return t
}

func anySettings(check.Settings) bool { return true }

func summariseKills(outcomes []outcome, faults *injector, took time.Duration) (err error) {
	var sum check.Report
	var judged, kills, bounded, freezes, stops, failures int
	for _, o := range outcomes {
		err = errors.Join(err, o.err)
		if r := o.report; r.Records > 0 {
			judged, kills, freezes, stops = judged+1, kills+o.kills, freezes+o.freezes, stops+o.stops
			failures += o.failures
			if len(r.Endings) > 0 {
				bounded += o.kills
			}
			sum.Records, sum.DeadLetters, sum.Repeated = sum.Records+r.Records, sum.DeadLetters+r.DeadLetters, sum.Repeated+r.Repeated
			sum.Lost, sum.OutOfOrder = sum.Lost+r.Lost, sum.OutOfOrder+r.OutOfOrder
		}
	}
	text := fmt.Sprintf("kills: %d of %d groups checked in %v\n", judged, len(outcomes), took)
	text += fmt.Sprintf("  consumers: %d kills, %d freezes, %d stops\n", kills, freezes, stops)
	text += fmt.Sprintf("  Run returned an error: %d times; only a stop's last commit may fail\n", failures)
	text += fmt.Sprintf("  cluster: %d brokers killed, %d restarted cleanly, %d moves of all coordinators, %d cuts, %d slowdowns\n",
		faults.crashes.Load(), faults.restarts.Load(), faults.moves.Load(), faults.cuts.Load(), faults.slowdowns.Load())
	text += fmt.Sprintf("  %d records, %d of them dead-lettered: %d lost, %d out of order, %d repeated\n\n",
		sum.Records, sum.DeadLetters, sum.Lost, sum.OutOfOrder, sum.Repeated)
	text += "  repeats after\tcases\trepeats\tmost\tnearest to its bound\n"
	for _, mode := range modes {
		for _, shape := range []string{"one worker", "workers", "async"} {
			match := func(s check.Settings) bool { return s.AckMode == mode && shapeOf(s) == shape }
			text += tallyOf(outcomes, check.Kill, match).row(fmt.Sprintf("kill, %v, %s", mode, shape))
		}
	}
	for _, cause := range []check.Cause{check.TroubledKill, check.Trouble, check.Handover} {
		text += tallyOf(outcomes, cause, anySettings).row(string(cause))
	}
	printTable(text)

	if t := tallyOf(outcomes, check.Kill, anySettings); t.count < bounded/2 || t.repeats == 0 {
		err = errors.Join(err, errors.New("too few kills hit a consumer that was working and committing for the bounds to be tested"))
	}
	return err
}

func shapeOf(s check.Settings) string {
	switch {
	case s.AsyncCommits:
		return "async"
	case s.Workers > 1:
		return "workers"
	}
	return "one worker"
}
