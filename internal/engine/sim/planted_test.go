//go:build planted

package sim_test

import (
	"testing"

	"github.com/harken/harken/internal/testing/history"
)

// Each fault is a name, a file of the engine, a piece of its source, and what replaces that.
var faults = [][4]string{
	{"commit one too far", "commit/partition.go", "Offset: at.Offset, Epoch: at.Epoch,", "Offset: at.Offset + 1, Epoch: driver.None,"},
	{"commit what was polled", "commit/partition.go", "outputs := p.outbox.upTo(p.ledger.Safe())", "outputs := p.outbox.upTo(p.ledger.End())"},
	{"commit after a partition is lost", "partition.go", "e.commits.Remove(commits, now)", "_ = now"},
	{"forget the offsets of a failed commit", "commit/committer.go", "\t\t\tc.Changed(part.p)\n", ""},
	{"send a commit that changes nothing", "commit/partition.go", "same := p.certain &&", "same := false &&"},
	{"skip the last commit of a revoke", "handover.go", "h.lastCommit = e.commits.RequestLast(commits, e.stopping, now)", "_ = commits"},
	{"revoke without waiting for calls", "handover.go", "!slices.ContainsFunc(h.partitions, busy)", "true"},
	{"revoke without waiting for acks", "handover.go", "!slices.ContainsFunc(h.partitions, lacksAcks)", "true"},
	{"swallow a failed dead-letter write", "schedule/call.go", "if o.Verdict == failure.Success {", "if o.Verdict == failure.Success || c.Failure != nil {"},
	{"finish a manual record without its ack", "schedule/call.go", "s.cfg.Manual && c.Failure == nil, &p)", "false, &p)"},
	{"finish the failed record of FailedAt", "schedule/call.go", "s.settle(c, prefix, s.cfg", "c.Records[0].Reading.ledger.Finish(c.Records[0].Offset)\ns.settle(c, prefix, s.cfg"},
	{"recover a whole failed batch", "../failure/retries.go", "if !alone {", "if !alone && false {"},
	{"run one key twice at once", "schedule/queue.go", "\tcase ByKey:", "\tcase ByKey:\nkey += uint64(qs.seq/8) << 8"},
	{"run a returned partition beside its old call", "schedule/partition.go", "p.draining || p.behindOldCall }", "p.draining }"},
	{"accept records polled before a seek", "fetch/fetch.go", " && !p.seeking }", " }"},
	{"deliver a retry record early", "fetch/admit.go", "ad.notDue = a.Due > now &&", "ad.notDue = a.Due > now+longWait &&"},
	{"never resume a full partition", "fetch/admit.go", "c.resumeIfDrained(p)", ""},
	{"ignore MaxInFlight", "fetch/admit.go", "max(c.cfg.MaxInFlight/n, c.cfg.MaxPoll)", "1000"},
	{"read ahead without a limit", "fetch/pool.go", "max(c.cfg.MaxInFlightBytes-c.total.inFlightBytes, 0)", "1 << 30"},
	{"admit a record before the read-ahead", "fetch/admit.go", "if !p.ahead.empty() || !c.admit(", "if !c.admit("},
	{"keep the read-ahead after a seek", "fetch/fetch.go", "to, topic\n\tc.dropReadAhead(p)", "to, topic"},
	{"go on with a run after a pause", "schedule/partition.go", "s.EndRun()\n\ts.setBlock(p, &p.suspended", "s.setBlock(p, &p.suspended"},
	{"run past a commit", "calls.go", "StartRun(c, records,", "StartRun(c, records+100,"},
	{"go on without awaiting the commit", "commits.go", "return !e.cfg.Async && !e.rule.Background", "return false"},
	{"split a batch between two transactions", "commit/outbox.go", "at, again = o.before, true", "_ = o"},
	{"start a new topic at a late commit of the old one", "position.go", "if at.Overrides || marks.NewTopic", "if at.Overrides || false && marks.NewTopic"},
	{"keep the position when a topic is created again", "position.go", "at.Recreated, at.Start = true, 0", "at.Recreated = true"},
	{"fetch a new topic under the old one's position", "fetch/fetch.go", ", TopicID: p.topicID}", "}"},
	{"let one partition's refusal fail the others", "commit/committer.go", "(partial != nil || aboutTopic(err))", "false"},
	{"count a refused partition as committed", "commit/committer.go", "partial != nil && partial.Refused[part.p.name] == nil", "partial != nil"},
	{"never try a refused partition again", "commit/committer.go", "c.buildRetry(now)", "_ = now"},
	{"commit through a client that has failed", "stop.go", "e.Replace(err, now)\n\t\te.Lose(names(e.partitions), now)", "e.Replace(err, now)"},
	{"skip every record up to the one ordered", "schedule/skip.go", "r.ledger.Finish(offset)", "r.ledger.FinishThrough(offset)"},
	{"deliver a record that was skipped before its poll", "intake.go", "len(p.skips) > 0 &&", "false &&"},
	{"apply a skip again after a seek", "wanted/skip.go", "&& !s.Spent() &&", "&&"},
	{"apply a skip to a new topic", "wanted/skip.go", "|| s.TopicID == topic.String()", "|| true"},
	{"skip a record without moving an atomic sink", "schedule/skip.go", "!s.cfg.Atomic && r.ledger", "r.ledger"},
	{"leave a skipped call its context", "schedule/skip.go", "c.context.cancel(delivery.ErrSkipped)", "_ = delivery.ErrSkipped"},
	{"let calls through an open breaker", "../pace/breaker.go", "\treturn b.lastProbe\n", "\treturn now\n"},
	{"close the breaker by a call from before it opened", "../pace/breaker.go", " || number <= b.changedAt", ""},
	{"never lower the number of workers", "engine.go", "e.cfg.Workers = n", "e.cfg.Workers = max(e.cfg.Workers, n)"},
	{"mark an unfinished record as finished", "ledger/ledger.go", "from = n.offset + 1", "from = n.offset"},
}

func TestPlantedFaultsAreCaught(t *testing.T) { history.CheckPlanted(t, "..", faults) }
