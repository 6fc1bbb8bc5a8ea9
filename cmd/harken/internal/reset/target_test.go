package reset

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/harken/harken/cmd/harken/internal/cluster"
)

func TestARelativeTargetIsTheNearestOffsetToTheSum(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 1))
	for range 5000 {
		s := cluster.Span{First: random.Int64N(10)}
		s.End = s.First + random.Int64N(10)
		committed := random.Int64N(25)
		n := []int64{random.Int64N(41) - 20, math.MaxInt64 - random.Int64N(25), math.MinInt64 + random.Int64N(25)}[random.IntN(3)]

		sum := new(big.Int).Add(big.NewInt(committed), big.NewInt(n))
		want := s.End
		if sum.IsInt64() {
			want = min(max(sum.Int64(), s.First), s.End)
		}
		got, note := By(n).in(s, committed, 0)
		if exact := sum.Cmp(big.NewInt(want)) == 0; got != want || exact != (note == "") {
			t.Fatalf("%d%+d in %d to %d: got %d with the note %q, want %d", committed, n, s.First, s.End, got, note, want)
		}
	}
}
