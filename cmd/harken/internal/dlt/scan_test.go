package dlt

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

var wanted = Query{Selection: Selection{Topic: "dead", Filter: deadletter.Filter{Group: "wanted"}}}

// readStep makes a step through a partition in which the query wanted selects the offsets from first up to end.
func readStep(s *scan, first, end int64) []cluster.Span {
	spans := s.next()
	for _, span := range spans {
		for offset := max(span.First, first); offset < min(span.End, end); offset++ {
			s.add(driver.Message{Offset: offset, Headers: listener.Headers{{Key: "kafka_dlt-original-consumer-group", Value: []byte("wanted")}}})
		}
	}
	return spans
}

func TestOldLettersShowLongBeforeTheCountReachesThem(t *testing.T) {
	const offsets = 500_000
	for name, c := range map[string]struct {
		first, end int64
		lead       map[listener.TopicPartition]int64
		within     int64
	}{
		"the latest":         {offsets - 1, offsets, nil, 2_100},
		"a recent one":       {offsets - 9_000, offsets - 8_999, nil, 12_100},
		"the oldest":         {0, 1, nil, 4_100},
		"some in the middle": {249_000, 251_000, nil, 14_100},
		"one with a lead":    {123_456, 123_457, map[listener.TopicPartition]int64{{}: 123_457}, 4_100},
		"a false lead":       {0, 1, map[listener.TopicPartition]int64{{}: driver.None}, 14_100},
	} {
		s := newScan(wanted, &deadletter.History{}, []cluster.Span{{End: offsets}}, c.lead)
		for s.findings().Letters == 0 && !s.findings().Complete() {
			readStep(s, c.first, c.end)
		}
		if read := s.findings().Read; read > c.within {
			t.Errorf("%s: found after %d offsets, want at most %d", name, read, c.within)
		}
		for !s.findings().Complete() {
			readStep(s, c.first, c.end)
		}
		expect.Equal(t, name+": the letters", int64(s.findings().Letters), c.end-c.first)
	}
}

func TestAScanReadsEachOffsetOnceWhileItsPartitionChanges(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := cluster.Span{First: random.Int64N(100)}
		b.End = b.First + random.Int64N(100_000)
		history, reads := &deadletter.History{}, make([]byte, 200_000)
		s := newScan(wanted, history, []cluster.Span{b}, map[listener.TopicPartition]int64{{}: random.Int64N(110_000)})
		for step := 0; !s.findings().Complete(); step++ {
			for _, span := range readStep(s, 0, 0) {
				for offset := span.First; offset < span.End; offset++ {
					reads[offset]++
				}
			}
			if step < 8 && random.IntN(2) == 0 {
				b.First, b.End = min(b.First+random.Int64N(2)*random.Int64N(3_000), b.End), b.End+random.Int64N(5_000)
				if !s.extend(history, []cluster.Span{b}) {
					clear(reads)
					s = newScan(wanted, history, []cluster.Span{b}, nil)
				}
			}
		}
		for offset, n := range reads {
			if held := b.First <= int64(offset) && int64(offset) < b.End; held && n != 1 || !held && n != 0 {
				t.Fatalf("seed %d: offset %d of %+v was counted %d times", seed, offset, b, n)
			}
		}
	}
}

func TestALeadIsTheEndOfTheQueryOrOfItsCauses(t *testing.T) {
	s := NewSearcher(nil, 0)
	defer s.Close()
	tally := func(text string, pending int, last int64) deadletter.Tally {
		return deadletter.Tally{Cause: deadletter.Cause{Group: "g", Error: text}, Pending: pending, Last: time.UnixMilli(last)}
	}
	s.searches.Add("all", &search{query: wanted, findings: Findings{Causes: []deadletter.Tally{tally("timed out", 1, 90), tally("card declined", 0, 50), tally("order declined", 1, 30)}}})
	s.searches.Add("another topic", &search{findings: Findings{Causes: []deadletter.Tally{tally("declined", 1, 70)}}})
	for _, c := range []struct {
		filter  deadletter.Filter
		pending bool
		want    time.Time
	}{
		{deadletter.Filter{}, false, time.Time{}},
		{deadletter.Filter{Error: "unheard of"}, false, time.Time{}},
		{deadletter.Filter{Error: "DECLINED"}, false, time.UnixMilli(51)},
		{deadletter.Filter{Error: "declined"}, true, time.UnixMilli(31)},
		{deadletter.Filter{Group: "g"}, false, time.UnixMilli(91)},
		{deadletter.Filter{Group: "g", Until: time.UnixMilli(40)}, false, time.UnixMilli(40)},
		{deadletter.Filter{Until: time.UnixMilli(95)}, false, time.UnixMilli(95)},
	} {
		if got := s.leadOf(Query{Selection: Selection{Topic: wanted.Topic, Filter: c.filter}, Pending: c.pending}); !got.Equal(c.want) {
			t.Errorf("%+v has the lead %v, want %v", c, got, c.want)
		}
	}
}
