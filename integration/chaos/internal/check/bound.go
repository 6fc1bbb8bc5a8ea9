package check

import (
	"time"

	"github.com/harken/harken/ackmode"
)

// Settings are what bounds a container's repeats, mostly fields of its Config.
type Settings struct {
	AckMode        ackmode.Mode
	AckCount       int
	AckTime        time.Duration
	AsyncCommits   bool
	CommitTimeout  time.Duration
	MaxPollRecords int
	Workers        int
	Batch          bool // a BatchHandler

	Concurrency int
	RetryTopics bool
	LateAcks    bool // in a manual mode, another goroutine acks after the call; else the call does
}

// bounded reports whether the journal can tell the bounds. It cannot tell the
// commits of one process's members apart, and late acks have no bound.
func (s Settings) bounded() bool { return s.Concurrency <= 1 && !s.RetryTopics && !s.LateAcks }

// leeway is for the scheduler, between a commit falling due and being sent.
const leeway = 100 * time.Millisecond

// call returns the most records in one call.
func (s Settings) call() int {
	if s.Batch {
		return s.MaxPollRecords
	}
	return 1
}

func (s Settings) running() int { return s.Workers * s.call() }

// killBound returns the most records that are repeated when a member is killed
// while its commits succeed. Its latest commits took up to latency, and
// handledIn gives the most that it handled in any stretch of a given length.
func (s Settings) killBound(latency time.Duration, handledIn func(time.Duration) int) int {
	// A commit that nobody waits for may queue behind one other.
	unawaited := 2*latency + leeway

	var period int // the records from one commit to the next
	switch s.AckMode {
	case ackmode.Record, ackmode.ManualImmediate:
		period = 1
	case ackmode.Batch, ackmode.Manual:
		period = s.MaxPollRecords
	case ackmode.Count, ackmode.CountTime:
		period = s.AckCount - 1 + s.call()
	case ackmode.Time, ackmode.Auto:
		if s.AckMode == ackmode.Time && s.Workers == 1 && !s.AsyncCommits {
			return handledIn(s.AckTime) + s.call()
		}
		return handledIn(s.AckTime+unawaited) + s.running()
	}
	switch {
	case s.AsyncCommits:
		return period + handledIn(unawaited) + s.running()
	case s.Workers == 1, period == 1:
		return s.Workers * period
	}
	// Each commit holds up one worker, and the others go on.
	return s.Workers*period + s.running()
}

// densest returns the most of times, which ascend, that fall within d of each other.
func densest(times []time.Time, d time.Duration) int {
	most, from := 0, 0
	for i, t := range times {
		for t.Sub(times[from]) > d {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}
