//go:build planted

package sim_test

import (
	"testing"

	"github.com/harken/harken/internal/testing/history"
)

// Each fault is a name, a file of the engine, a piece of its source, and what replaces that.
var faults = [][4]string{
	{"accept a record when it is acquired", "engine.go", "e.calls.add(record, now)", "e.calls.add(record, now)\ne.locks.accept(record)"},
	{"accept a manual record without its ack", "call.go", "case !awaitAck:", "case true:"},
	{"swallow a failed dead-letter write", "call.go", "case o.Verdict == failure.Success:", "case o.Verdict == failure.Success || c.Failure != nil:"},
	{"never renew a lock twice", "locks.go", "ls.restart(a.lock, since)", "a.until = since + ls.duration"},
	{"handle a record at its last delivery", "scheduler.go", "r.deliveries >= s.cfg.DeliveryLimit", "r.deliveries > s.cfg.DeliveryLimit"},
	{"release a record towards its last delivery", "scheduler.go", " && r.deliveries+1 < s.cfg.DeliveryLimit", ""},
	{"archive a record in silence", "engine.go", "e.cfg.Note(r.note(note.Archived, r.history.LastError()))", ""},
	{"start a record whose lock is lost", "engine.go", "e.calls.lockLost(at)", "_ = at"},
	{"take a new record for a finished one", "locks.go", "ok && u.identity == l.identity", "ok && u.forgetAt > 0"},
	{"repeat a record that was finished without its lock", "engine.go", "case wasFinished:", "case wasFinished && false:"},
	{"stop before the acks are confirmed", "stop.go", "e.locks.unconfirmed == 0 ||", "true ||"},
	{"fetch nothing beside a slow call", "fetcher.go", "if l.paced {", "if l.paced || l.records > 0 {"},
	{"ignore MaxInFlight", "fetcher.go", "f.cfg.MaxInFlight-l.records-l.asked, ", ""},
}

func TestPlantedFaultsAreCaught(t *testing.T) { history.CheckPlanted(t, "../engine", faults) }
