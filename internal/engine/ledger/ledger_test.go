package ledger_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/marks"
)

func TestSafeFollowsTheLastFinishedRecordOverGaps(t *testing.T) {
	l := ledger.New(ledger.Position{Offset: -1, Epoch: -1}, nil)
	for i, offset := range []int64{0, 1, 5, 9} {
		l.Add(offset, int32(i), 10, 0)
	}
	for _, step := range []struct {
		finish int64
		want   ledger.Position
	}{
		{1, ledger.Position{Offset: 0, Epoch: -1}},
		{0, ledger.Position{Offset: 2, Epoch: 1}}, // 5 would not go with epoch 1
		{9, ledger.Position{Offset: 2, Epoch: 1}},
		{5, ledger.Position{Offset: 10, Epoch: 3}},
		{5, ledger.Position{Offset: 10, Epoch: 3}},
	} {
		if l.Finish(step.finish); l.Safe() != step.want {
			t.Fatalf("after %d: Safe = %v; want %v", step.finish, l.Safe(), step.want)
		}
	}
}

// A commit of Safe and Marks must cover exactly the finished records.
func TestLedgerAgreesWithAList(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 2))
		inherited := []marks.Range{{From: 20, To: 25}, {From: 90, To: 120}}
		l := ledger.New(ledger.Position{}, inherited)
		var open, finished []int64
		for next := int64(0); next < 200 || len(open) > 0; {
			switch op := rng.IntN(10); {
			case op < 5 && next < 200:
				if in(inherited, next) != l.Inherited(next) {
					t.Fatalf("seed %d: Inherited(%d) is wrong", seed, next)
				}
				if l.Inherited(next) {
					l.Skip(ledger.Position{Offset: next + 1})
					finished = append(finished, next)
				} else {
					l.Add(next, 0, 3, 0)
					open = append(open, next)
				}
				next += 1 + rng.Int64N(2)
			case op == 5 && len(open) > 0:
				i := rng.IntN(len(open))
				l.FinishThrough(open[i])
				finished, open = append(finished, open[:i+1]...), open[i+1:]
			case len(open) > 0:
				i := rng.IntN(len(open))
				l.Finish(open[i])
				finished, open = append(finished, open[i]), slices.Delete(open, i, i+1)
			}
			safe := l.Safe().Offset
			done := marks.Decode(safe, marks.Encode(safe, l.Marks(nil), marks.MaxBytes))
			covered := func(offset int64) bool { return offset < safe || in(done, offset) }
			if next <= 119 && !covered(119) {
				t.Fatalf("seed %d: an inherited mark that is still ahead was dropped: %v", seed, done)
			}
			if l.Open() != len(open) || l.Bytes() != 3*len(open) || slices.ContainsFunc(open, covered) ||
				slices.ContainsFunc(finished, func(o int64) bool { return !covered(o) }) {
				t.Fatalf("seed %d: safe %d and marks %v, with %v open", seed, safe, done, open)
			}
		}
	}
}

func in(rs []marks.Range, offset int64) bool {
	return slices.ContainsFunc(rs, func(r marks.Range) bool { return r.From <= offset && offset < r.To })
}

func TestRecordsFinishedBehindABlockedOneTakeNoMemory(t *testing.T) {
	l := ledger.New(ledger.Position{}, nil)
	l.Add(0, 0, 1, 0)
	next := int64(1)
	if allocs := testing.AllocsPerRun(3, func() {
		for range 100_000 {
			l.Add(next, 0, 1, 0)
			l.Finish(next)
			next++
		}
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
	if got, want := l.Marks(nil), []marks.Range{{From: 1, To: next}}; !slices.Equal(got, want) {
		t.Errorf("Marks = %v; want %v", got, want)
	}
}
