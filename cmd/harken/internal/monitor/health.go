package monitor

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/listener"
)

const (
	// stalledAfter is how long a commit stands still, with records waiting, before that is trouble.
	stalledAfter = 30 * time.Second
	// A group is behind if its lag is more than this many records, and more than so many seconds' work.
	behindRecords = 100
	behindSeconds = 10
)

// A Health is the worst that can be said of a group. The values are in order, the worst first.
type Health int

// The healths.
const (
	HeldUp Health = iota
	BreakerOpen
	Stalled
	FallingBehind
	Paused
	Stopped
	Unreadable
	CatchingUp
	Measuring
	NoCommits
	KeepingUp
	Idle
)

func (h Health) String() string {
	return [...]string{
		"Held up", "Breaker open", "Stalled", "Falling behind", "Paused", "Stopped", "Unreadable",
		"Catching up", "Measuring", "No commits", "Keeping up", "Idle",
	}[h]
}

// Troubled reports whether somebody should look at the group.
func (h Health) Troubled() bool { return h <= Unreadable }

// healthOf takes a group that is complete but for its Health.
func healthOf(g Group) Health {
	total := g.Total
	moving := total.Rate != nil && *total.Rate > 0
	switch {
	case g.Err != nil:
		return Unreadable
	case len(g.Status.Holds) > 0:
		return HeldUp
	case len(g.OpenBreakers()) > 0:
		return BreakerOpen
	case len(g.Stalled) > 0:
		return Stalled
	case len(g.Pauses()) > 0:
		return Paused
	// A consumer that assigns its own partitions commits without being a member.
	case g.Members == 0 && !moving && slices.ContainsFunc(g.Rows, waiting):
		return Stopped
	case g.Members == 0 && !moving:
		return Idle
	case !slices.ContainsFunc(g.Rows, func(r lag.Row) bool { return r.Committed != nil }):
		return NoCommits
	case total.Lag <= behindRecords:
		return KeepingUp
	case total.Rate == nil:
		return Measuring
	case Slight(total.Lag, *total.Rate):
		return KeepingUp
	case total.Growth < 0:
		return CatchingUp
	}
	return FallingBehind
}

// waiting reports whether a partition has more lag than a transaction's marker would cause.
func waiting(r lag.Row) bool { return r.Lag != nil && *r.Lag > 1 }

// Slight reports whether a lag is so few seconds' work that it may be only the time between two commits.
func Slight(lag int64, rate float64) bool { return float64(lag) <= rate*behindSeconds }

// stalledPartitions returns those whose commit stands still with no cause in sight. A pause is a
// cause, and so is an owner that is busy: a consumer may work through its partitions one at a time.
func stalledPartitions(g Group) map[listener.TopicPartition]bool {
	busy := map[string]bool{}
	for _, r := range g.Rows {
		if r.Rate != nil && *r.Rate > 0 && r.Unmoved < stalledAfter && (!Slight(*r.Lag, *r.Rate) || r.Growth <= -1) {
			busy[r.Owner] = true
		}
	}
	stalled := map[listener.TopicPartition]bool{}
	for _, r := range g.Rows {
		if r.Unmoved >= stalledAfter && r.Owner != "" && !busy[r.Owner] && !g.Paused(oncall.Scope{Topic: r.Topic, Partition: &r.Partition}) {
			stalled[listener.TopicPartition{Topic: r.Topic, Partition: r.Partition}] = true
		}
	}
	return stalled
}

// CaughtUp reports whether the group has no lag worth a forecast.
func (g Group) CaughtUp() bool { return g.Total.Lag == 0 || g.Health == KeepingUp || g.Health == Idle }

// Pauses returns what the pauses in force cover.
func (g Group) Pauses() (scopes []oncall.Scope) {
	for _, o := range g.Status.Orders {
		if o.Key.Kind == control.Pause {
			scopes = append(scopes, oncall.ScopeOf(o.Key))
		}
	}
	return scopes
}

// Paused reports whether one order pauses all of a scope.
func (g Group) Paused(s oncall.Scope) bool {
	return slices.ContainsFunc(g.Pauses(), func(pause oncall.Scope) bool { return pause.Includes(s) })
}

// OpenBreakers returns the pods whose breaker is open.
func (g Group) OpenBreakers() (pods []string) {
	for _, r := range g.Status.Pods {
		if r.BreakerOpen {
			pods = append(pods, r.Pod)
		}
	}
	return pods
}

// worstFirst orders troubled groups by the digits in their lag, and not by the lag itself,
// so that they seldom change places while somebody is reading.
func worstFirst(a, b Group) int {
	size := func(g Group) int {
		if !g.Health.Troubled() {
			return 0
		}
		return len(strconv.FormatInt(g.Total.Lag, 10))
	}
	return cmp.Or(cmp.Compare(a.Health, b.Health), size(b)-size(a), cmp.Compare(a.Name, b.Name))
}
