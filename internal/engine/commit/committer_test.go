package commit_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

func TestWhatFinishesBehindARequestIsMergedIntoTheNext(t *testing.T) {
	f := newFixture(t, commit.Config{})
	a, b := f.assign("a", 0), f.assign("b", 0)
	first := f.AckWaits(f.finish(a, 0), a.Partition, f.now)
	f.take("a@1")
	second := f.AckWaits(f.finish(a, 1), a.Partition, f.now)
	f.finish(b, 0)
	f.finish(a, 2)
	f.take("")

	f.Done(nil, f.now)
	expect.List(t, "the acks", []error{resultOf(first), resultOf(second)}, nil, errWaiting)
	f.answer("a@3 b@1", nil)
	expect.NoError(t, resultOf(second))
	expect.Equal(t, "the committed offset", a.Committed(), 3)
	expect.Equal(t, "uncommitted", a.Uncommitted(), false)
	expect.Equal(t, "the deadline", f.Deadline(), clock.Never)
}

func TestNothingIsSentThatKafkaHasUnlessItIsForced(t *testing.T) {
	f := newFixture(t, commit.Config{TopicIDs: true})
	a := f.assign("a", 5)
	expect.Equal(t, "the request to wait for", f.finish(a, 7), 0)
	f.take("")
	f.Force(a.Partition)
	f.Request(f.now)
	expect.Equal(t, "forced before the answer", a.Forced(), true)
	f.answer("a@5", nil)
	expect.Equal(t, "forced after it", a.Forced(), false)
}

func TestARetryWaitsAndCarriesTheNewestOffset(t *testing.T) {
	f := newFixture(t, commit.Config{})
	a := f.assign("a", 0)
	ack := f.AckWaits(f.finish(a, 0), a.Partition, f.now)
	f.answer("a@1", errLost)
	f.finish(a, 1)
	f.after(retryDelay)
	f.answer("a@2", errLost)
	expect.Is(t, resultOf(ack), errWaiting)
	expect.Equal(t, "notes of one cause", len(f.notes), 1)
	f.after(retryDelay)
	f.answer("a@2", nil)
	expect.NoError(t, resultOf(ack))
}

func TestAsyncRequestsArePacedButTheLastIsNot(t *testing.T) {
	f := newFixture(t, commit.Config{Async: true})
	a := f.assign("a", 0)
	f.finish(a, 0)
	f.answer("a@1", nil)
	f.finish(a, 1)
	f.after(20 * time.Millisecond)
	f.answer("a@2", nil)
	f.finish(a, 2)
	f.RequestLast([]*commit.Partition{a.Partition}, true, f.now)
	f.take("a@3")
}

func TestOnlyASeekLetsACommitGoBackwards(t *testing.T) {
	f := newFixture(t, commit.Config{})
	a := f.assign("a", 5)
	f.finish(a, 5)
	f.answer("a@6", errLost) // the broker may have stored it
	a.readFrom(2)
	f.after(retryDelay)
	f.answer("a@6", nil)

	a.AllowSeek()
	a.readFrom(2)
	f.finish(a)
	f.take("a@2")
}

func TestWhateverTheAnswersOffsetsRiseAndEndCommitted(t *testing.T) {
	for seed := range uint64(500) {
		rng, f := rand.New(rand.NewPCG(seed, 0)), newFixture(t, commit.Config{Async: seed%2 == 0, Marks: seed%3 == 0})
		ps := map[string]*partition{"a": f.assign("a", 0), "b": f.assign("b", 0)}
		sent := map[string]int64{}
		var request *commit.Request
		step := func(answers ...error) {
			f.now += time.Duration(rng.IntN(2000)) * time.Millisecond
			if request != nil {
				f.Done(answers[rng.IntN(len(answers))], f.now)
			}
			f.Wake(f.now)
			if request = f.Take(); request == nil {
				return
			}
			for _, o := range request.Offsets {
				if safe := ps[o.Topic].ledger.Safe().Offset; o.Offset < sent[o.Topic] || o.Offset > safe {
					t.Fatalf("seed %d: %s@%d follows %d, with %d finished", seed, o.Topic, o.Offset, sent[o.Topic], safe)
				}
				sent[o.Topic] = o.Offset
			}
		}
		for _, i := range rng.Perm(20) {
			f.finish(ps[string(rune('a'+i%2))], int64(i/2))
			step(nil, errLost, refusal(driver.RebalanceInProgress), refusal(driver.TopicAuthorizationFailed), refusalOf(ps["a"], driver.UnknownTopicID))
		}
		for range 100 {
			step(nil)
		}
		if a, b := ps["a"].Committed(), ps["b"].Committed(); a != 10 || b != 10 {
			t.Fatalf("seed %d: %d and %d of 10 are committed", seed, a, b)
		}
	}
}

// refusalOf is the answer of a broker that stores every offset but p's.
func refusalOf(p *partition, code driver.Code) error {
	err := refusal(code)
	return &driver.CommitError{Refused: map[listener.TopicPartition]error{p.name: err}, Err: err}
}

func TestARefusedPartitionIsTriedAloneEverMoreSlowly(t *testing.T) {
	f := newFixture(t, commit.Config{})
	a, b := f.assign("a", 0), f.assign("b", 0)
	a.ledger.Finish(0)
	f.Changed(a.Partition)
	seq := f.finish(b, 0)
	ofA, ofB := f.AckWaits(seq, a.Partition, f.now), f.AckWaits(seq, b.Partition, f.now)
	gone := refusalOf(a, driver.UnknownTopicOrPartition)
	f.answer("a@1 b@1", gone)
	expect.Equal(t, "the answer to a's ack", driver.CodeOf(resultOf(ofA)), driver.UnknownTopicOrPartition)
	expect.NoError(t, resultOf(ofB))
	expect.List(t, "gone, and uncommitted", []bool{a.TopicGone(), a.Uncommitted()}, true, false)

	f.finish(a, 1)
	f.finish(b, 1)
	f.answer("b@2", nil)
	for i := range 9 {
		f.after(min(100*time.Millisecond<<i, 10*time.Second))
		f.answer("a@2", gone)
	}
	f.after(10 * time.Second)
	f.answer("a@2", nil)
	expect.NoError(t, a.Refused())
	f.finish(a, 2)
	f.take("a@3")
}

func TestTopicsThatAreRefusedAsAWholeAreToldApartAtOnce(t *testing.T) {
	f := newFixture(t, commit.Config{Aborts: true})
	a, b := f.assign("a", 0), f.assign("b", 0)
	a.ledger.Finish(0)
	f.Changed(a.Partition)
	f.finish(b, 0)
	forbidden := refusal(driver.TopicAuthorizationFailed)
	f.answer("a@1 b@1", forbidden)
	f.answer("a@1", forbidden)
	f.answer("b@1", nil)
	expect.List(t, "refusals", []error{a.Refused(), b.Refused()}, forbidden, nil)
}

func TestMetadataShrinksToNothingBeforeItsSizeIsFatal(t *testing.T) {
	f := newFixture(t, commit.Config{Marks: true, TopicIDs: true})
	a := f.assign("a", 0)
	f.finish(a, 0, 2, 3)
	metadata := f.take("a@1").Offsets[0].Metadata
	expect.List(t, "marks", marks.Decode(1, metadata), marks.Range{From: 2, To: 4})
	expect.Equal(t, "the topic", marks.TopicOf(1, metadata).ID, driver.TopicID{1}.String())

	tooLarge := refusal(driver.OffsetMetadataTooLarge)
	for tries := 0; metadata != "" && tries < 20; tries++ {
		expect.NoError(t, f.Done(tooLarge, f.now).Fatal)
		metadata = f.take("a@1").Offsets[0].Metadata
	}
	expect.Error(t, f.Done(tooLarge, f.now).Fatal, "CommitMetadata")
}

func TestAFailedClientEndsEveryWait(t *testing.T) {
	f := newFixture(t, commit.Config{})
	a := f.assign("a", 0)
	f.finish(a, 0)
	f.take("a@1")
	behind, dead := f.AckWaits(f.finish(a, 1), a.Partition, f.now), driver.WithClass(driver.ClientFailed, errLost)
	expect.Is(t, f.Done(dead, f.now).Fatal, dead)
	expect.Is(t, resultOf(behind), dead)
}

func TestARemovedPartitionIsNotSentOrRetried(t *testing.T) {
	f := newFixture(t, commit.Config{})
	a, b := f.assign("a", 0), f.assign("b", 0)
	ack := f.AckWaits(f.finish(a, 0), a.Partition, f.now)
	f.Remove([]*commit.Partition{a.Partition}, f.now)
	expect.Is(t, resultOf(ack), listener.ErrRevoked)
	f.take("")

	f.finish(b, 0)
	f.take("b@1")
	f.Remove([]*commit.Partition{b.Partition}, f.now)
	expect.Equal(t, "sending what was removed", f.SendingRemoved(), true)
	f.Done(errLost, f.now)
	f.now += retryDelay
	f.take("")
}

func TestAWorkerWaitsNoLongerThanTheTimeout(t *testing.T) {
	f := newFixture(t, commit.Config{})
	result := errWaiting
	f.WorkerWaits(f.finish(f.assign("a", 0), 0), func(err error, _ clock.Time) { result = err }, f.now)
	f.answer("a@1", errLost)
	f.after(retryDelay)
	f.take("a@1")
	expect.Equal(t, "waiting workers", f.WaitingWorkers(), 1)
	f.after(timeout - retryDelay)
	f.take("") // the request is still outstanding
	expect.Equal(t, "waiting workers", f.WaitingWorkers(), 0)
	expect.Is(t, result, context.DeadlineExceeded)
	expect.Is(t, result, errLost)
}

func TestAWaitLastsUntilOnCommitReturnsUnlessItBeganDuringOnCommit(t *testing.T) {
	f := newFixture(t, commit.Config{Reports: true})
	a := f.assign("a", 0)
	before := f.AckWaits(f.finish(a, 0), a.Partition, f.now)
	f.answer("a@1", nil)
	during := f.AckWaits(f.finish(a, 1), a.Partition, f.now)
	f.answer("a@2", nil)
	expect.List(t, "the acks", []error{resultOf(before), resultOf(during)}, errWaiting, nil)
	f.Reported(f.now)
	f.Reported(f.now)
	expect.NoError(t, resultOf(before))
}

func TestARebalanceEndsAnAcksWaitThenARevokesButNotAStops(t *testing.T) {
	f := newFixture(t, commit.Config{})
	a := f.assign("a", 0)
	ack := f.AckWaits(f.finish(a, 0), a.Partition, f.now)
	revoke, stop := f.RequestLast(nil, false, f.now), f.RequestLast(nil, true, f.now)
	rebalancing := refusal(driver.RebalanceInProgress)
	for try := 1; try <= 5; try++ {
		f.answer("a@1", rebalancing)
		if try == 1 {
			expect.Is(t, resultOf(ack), rebalancing)
		}
		revoked, _ := revoke.Answer()
		stopped, _ := stop.Answer()
		expect.List(t, "the revoke and the stop are answered", []bool{revoked, stopped}, try >= 3, false)
		f.after(retryDelay)
	}
}

// send has the call for some records of p send one record, and finishes them.
func (f *fixture) send(p *partition, value string, offsets ...int64) {
	p.AddSends(offsets, nil, []delivery.Outgoing{{Value: []byte(value)}})
	for _, o := range offsets {
		p.ledger.Finish(o)
	}
	f.Changed(p.Partition)
}

// transact makes a commit due, takes it and returns the values of its records.
func (f *fixture) transact(want string) (values []string) {
	f.t.Helper()
	f.Request(f.now)
	for _, m := range f.take(want).Records {
		values = append(values, string(m.Value))
	}
	return values
}

func TestATransactionDividesNoCall(t *testing.T) {
	f := newFixture(t, commit.Config{Aborts: true})
	a := f.assign("a", 0)
	f.send(a, "first", 0)
	f.send(a, "around a gap", 1, 3)
	expect.List(t, "records", f.transact("a@1"), "first")
	f.Done(nil, f.now)
	held, bytes := a.Sends()
	expect.List(t, "records and bytes held", []int{held, bytes}, 1, len("around a gap"))

	f.send(a, "the gap", 2)
	expect.List(t, "records", f.transact("a@4"), "around a gap", "the gap")
}

func TestARefusedRecordDropsItsCallAndTheLaterOnes(t *testing.T) {
	f := newFixture(t, commit.Config{Aborts: true})
	a := f.assign("a", 0)
	f.send(a, "good", 0)
	f.send(a, "bad", 1, 2)
	f.send(a, "later", 3)
	f.transact("a@4")
	refused := f.Done(&driver.RefusedError{Index: 1, Err: errLost}, f.now).Refusal
	expect.List(t, "the call's offsets", refused.Offsets, 1, 2)
	a.readFrom(refused.From.Offset)
	expect.List(t, "records", f.transact("a@1"), "good")
}

func TestASeekKeepsTheSendsThatWereReadyUnlessOneIsRefused(t *testing.T) {
	f := newFixture(t, commit.Config{Aborts: true})
	a := f.assign("a", 0)
	f.send(a, "ready", 0)
	f.send(a, "beyond a gap", 2)
	a.AllowSeek()
	a.readFrom(50)
	f.send(a, "after the seek", 50)
	expect.List(t, "records", f.transact("a@51"), "ready", "after the seek")

	refused := f.Done(&driver.RefusedError{Index: 0, Err: errLost}, f.now).Refusal
	if held, _ := a.Sends(); !refused.UndoesSeek || refused.From.Offset != 0 || held != 0 {
		t.Errorf("got %+v, with %d records held", refused, held)
	}
}
