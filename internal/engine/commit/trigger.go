package commit

import (
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/engine/clock"
)

// A Rule says which moments make finished offsets fall due. It is all that the
// engine knows of an ack mode.
type Rule struct {
	OnCall     bool // a call has finished records
	OnCycle    bool // the cycle has ended
	OnCount    bool // AckCount records have finished, or the member is idle
	OnTime     bool // AckTime has passed
	OnAck      bool
	Manual     bool // only an ack finishes a record that was handled
	Background bool // no worker waits for a commit
}

// RuleOf returns the rule of an ack mode.
func RuleOf(m ackmode.Mode) Rule {
	return map[ackmode.Mode]Rule{
		ackmode.Record:          {OnCall: true, OnCycle: true},
		ackmode.Batch:           {OnCycle: true},
		ackmode.Time:            {OnTime: true},
		ackmode.Count:           {OnCount: true},
		ackmode.CountTime:       {OnCount: true, OnTime: true},
		ackmode.Manual:          {OnCycle: true, Manual: true},
		ackmode.ManualImmediate: {OnCall: true, OnCycle: true, OnAck: true, Manual: true},
		ackmode.Auto:            {OnTime: true, Background: true},
	}[m]
}

// Due is a Trigger's answer to an event.
type Due uint8

// The answers, from the weakest to the strongest.
const (
	NotDue       Due = iota
	DueIfChanged     // commit what has changed; if nothing has, do not wait for an earlier request
	DueNow           // commit what has changed, and wait until all that is finished is committed
)

// TriggerConfig is what a Trigger needs to know of a container's settings.
type TriggerConfig struct {
	Rule
	AckCount  int
	AckTime   time.Duration
	IdleAfter time.Duration
	MaxPoll   int
	Batch     bool // each call is a cycle of its own
}

// A Trigger follows a member's calls, and says when its Rule makes a commit due.
//
// A cycle is one poll as a handler sees it: the records that were ready when it
// began, up to MaxPoll. The member reads ahead underneath.
type Trigger struct {
	cfg            TriggerConfig
	leftInCycle    int  // 0 between cycles
	commitWhenIdle bool // something has finished since a call last started
	count          int  // records finished since the count last started
	timeAt         clock.Time
	idleAt         clock.Time
}

// NewTrigger returns a trigger whose idle clock has not started.
func NewTrigger(cfg TriggerConfig) *Trigger { return &Trigger{cfg: cfg, idleAt: clock.Never} }

// Restart starts the count and the clocks again.
func (t *Trigger) Restart(now clock.Time) {
	t.restartPeriod(now)
	t.NotIdle(now)
}

func (t *Trigger) restartPeriod(now clock.Time) {
	t.count, t.timeAt = 0, clock.After(now, t.cfg.AckTime)
}

// NotIdle starts the idle clock again.
func (t *Trigger) NotIdle(now clock.Time) { t.idleAt = clock.After(now, t.cfg.IdleAfter) }

// InCycle reports whether a cycle has begun and not ended.
func (t *Trigger) InCycle() bool { return t.leftInCycle > 0 }

// BeginCycle begins a cycle with so many records ready.
func (t *Trigger) BeginCycle(ready int) { t.leftInCycle = min(ready, t.cfg.MaxPoll) }

// EndCycle ends the cycle, if there is one.
func (t *Trigger) EndCycle() Due {
	if t.leftInCycle = 0; t.cfg.OnCycle {
		return DueIfChanged
	}
	return NotDue
}

// CallStarted notes that a call has started, whose end will ask again.
func (t *Trigger) CallStarted() { t.commitWhenIdle = false }

// BeforeCommit returns how many records can finish, and until when, before one makes a
// commit due or ends the cycle.
func (t *Trigger) BeforeCommit() (records int, until clock.Time) {
	if records, until = t.leftInCycle-1, clock.Never; t.cfg.OnTime {
		until = t.timeAt
	}
	switch {
	case t.cfg.OnCall:
		records = 0
	case t.cfg.OnCount:
		records = min(records, t.cfg.AckCount-t.count-1)
	}
	return records, until
}

// CallEnded notes the end of a call that left so many records in no need of
// another call, and finished so many of them. urgent makes a commit due in any mode.
func (t *Trigger) CallEnded(settled, finished int, urgent bool, now clock.Time) (due Due) {
	t.commitWhenIdle = true
	t.count += finished
	if settled > 0 {
		t.NotIdle(now)
	}
	// A call that ends between two cycles waits for no commit.
	if t.cfg.Batch || t.InCycle() && t.leftInCycle <= settled {
		due = t.EndCycle()
	} else if t.InCycle() {
		t.leftInCycle -= settled
	}
	if r := &t.cfg; urgent || r.OnCall && finished > 0 || r.OnCount && t.count >= r.AckCount || r.OnTime && now >= t.timeAt {
		t.restartPeriod(now)
		due = DueNow
	}
	return due
}

// FinishedOutsideCall notes progress that no call's end will carry to a commit.
func (t *Trigger) FinishedOutsideCall() { t.commitWhenIdle = true }

// NothingToStart notes that a worker is free and has no record, which ends the cycle.
func (t *Trigger) NothingToStart() Due {
	if !t.commitWhenIdle {
		return NotDue
	}
	t.commitWhenIdle = false
	return t.EndCycle()
}

// Wake acts on the passing of AckTime and of IdleAfter. As in Spring, they are
// looked at between calls, so it takes a free worker.
func (t *Trigger) Wake(freeWorker, hasChanges bool, now clock.Time) (due Due, idle bool) {
	if t.cfg.OnTime && now >= t.timeAt && (t.cfg.Background || freeWorker) {
		t.restartPeriod(now)
		due = DueNow
	}
	if now < t.idleAt || !freeWorker {
		return due, false
	}
	t.NotIdle(now)
	if (t.cfg.OnCount || t.cfg.OnCycle) && hasChanges {
		t.count, due = 0, DueNow
	}
	return due, true
}

// Deadline returns when Wake next has something to do.
func (t *Trigger) Deadline(freeWorker, hasChanges bool) clock.Time {
	at := clock.Never
	if freeWorker {
		at = t.idleAt
	}
	if t.cfg.OnTime && hasChanges && (freeWorker || t.cfg.Background) {
		at = min(at, t.timeAt)
	}
	return at
}
