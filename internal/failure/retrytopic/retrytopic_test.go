package retrytopic_test

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

const (
	s = time.Second

	attemptsKey = "retry_topic-attempts"
	groupKey    = "kafka_dlt-original-consumer-group"
)

var now = time.UnixMilli(1700000000000).Add(time.Microsecond)

type source delivery.Chain

func (source) Ack(int64, delivery.AckKind) error { return nil }
func (s source) Chain() delivery.Chain           { return delivery.Chain(s) }

func failure(r *listener.Record) errorhandler.Failure {
	return errorhandler.Failure{Record: r, Err: errors.New("boom"), Group: "g"}
}

func waits(delays []time.Duration) errorhandler.RetryTopics {
	return errorhandler.RetryTopics{Delays: delays}
}

func fromSource(hs listener.Headers) *listener.Record {
	r := &listener.Record{Topic: "t", Partition: 2, Offset: 7, Key: []byte("k"), Value: []byte("v"), Headers: hs, Attempt: 1}
	delivery.TicketOf(r).Source = source{Retries: true}
	return r
}

// arrive reads out from its retry topic, as a container would.
func arrive(t *testing.T, out delivery.Outgoing, delays []time.Duration) (*listener.Record, retrytopic.Arrival) {
	t.Helper()
	levels := retrytopic.Levels(waits(delays))
	i := slices.IndexFunc(levels, func(l retrytopic.Level) bool { return "t"+l.Suffix == out.Topic })
	if i < 0 {
		t.Fatalf("forwarded to %s, which none of %v reads", out.Topic, levels)
	}
	r := &listener.Record{Topic: out.Topic, Offset: 100, Key: out.Key, Value: out.Value}
	for _, h := range out.Headers {
		r.Headers = append(r.Headers, listener.Header(h))
	}
	delivery.TicketOf(r).Source = source{Retries: true, SourceTopic: "t", Hops: levels[i].Hops}
	a := retrytopic.Inspect(r.Topic, r.Headers, "g", &levels[i])
	r.Attempt = a.Deliveries + 1
	return r, a
}

func TestLevels(t *testing.T) {
	for _, tt := range []struct {
		delays []time.Duration
		want   []retrytopic.Level
	}{
		{nil, nil},
		{[]time.Duration{s}, []retrytopic.Level{{Suffix: "-retry", Stem: "-retry", Delay: s, Hops: 1}}},
		{[]time.Duration{s, s}, []retrytopic.Level{{Suffix: "-retry", Stem: "-retry", Delay: s, Hops: 1}}},
		{[]time.Duration{s, s + 1}, []retrytopic.Level{{Suffix: "-retry", Stem: "-retry", Delay: s + 1, Hops: 1}}},
		{[]time.Duration{s, 2 * s, 2 * s}, []retrytopic.Level{{Suffix: "-retry-1000", Stem: "-retry", Delay: s, Hops: 1}, {Suffix: "-retry-2000", Stem: "-retry", Delay: 2 * s, Hops: 2}}},
		{[]time.Duration{2 * s, 2 * s, s, 2 * s}, []retrytopic.Level{{Suffix: "-retry-2000", Stem: "-retry", Delay: 2 * s, Hops: 1}, {Suffix: "-retry-1000", Stem: "-retry", Delay: s, Hops: 3}}},
	} {
		if got := retrytopic.Levels(waits(tt.delays)); !slices.Equal(got, tt.want) {
			t.Errorf("Levels(%v) = %v; want %v", tt.delays, got, tt.want)
		}
	}
}

func TestSpringsOtherNames(t *testing.T) {
	type rt = errorhandler.RetryTopics
	for _, tt := range []struct {
		rt      rt
		seconds []time.Duration
		want    string
	}{
		{rt{Suffix: ".again"}, []time.Duration{1, 1}, ".again"},
		{rt{Suffix: ".again"}, []time.Duration{1, 2}, ".again-1000 .again-2000"},
		{rt{ByIndex: true}, []time.Duration{1}, "-retry"},
		{rt{ByIndex: true}, []time.Duration{1, 1, 1}, "-retry"},
		{rt{ByIndex: true}, []time.Duration{1, 2, 4, 4, 4}, "-retry-0 -retry-1 -retry-2"},
		{rt{ByIndex: true}, []time.Duration{2, 1, 2}, "-retry-0 -retry-1 -retry-2"},
		{rt{Unshared: true}, []time.Duration{1}, "-retry-1000"},
		{rt{Unshared: true}, []time.Duration{1, 1}, "-retry-0 -retry-1"},
		{rt{Unshared: true}, []time.Duration{1, 2, 2}, "-retry-1000 -retry-2000-0 -retry-2000-1"},
		{rt{Unshared: true, ByIndex: true}, []time.Duration{1}, "-retry-0"},
		{rt{Unshared: true, ByIndex: true, Suffix: "_r"}, []time.Duration{1, 2, 2}, "_r-0 _r-1 _r-2"},
	} {
		for _, n := range tt.seconds {
			tt.rt.Delays = append(tt.rt.Delays, n*s)
		}
		levels := retrytopic.Levels(tt.rt)
		var got []string
		for _, l := range levels {
			got = append(got, l.Suffix)
			own := listener.Headers{{Key: groupKey, Value: []byte("g" + l.Suffix)}}
			if retrytopic.Inspect("t"+levels[0].Suffix, own, "g", &levels[0]).PassOver {
				t.Errorf("%+v: passed over a record of its own group g%s", tt.rt, l.Suffix)
			}
		}
		if strings.Join(got, " ") != tt.want {
			t.Errorf("%+v: %v; want %s", tt.rt, got, tt.want)
		}
	}
}

func TestTimeoutCountsFromTheFirstTimestamp(t *testing.T) {
	rt := errorhandler.RetryTopics{Delays: []time.Duration{s, s}, Timeout: time.Minute}
	first := now.Truncate(s)
	r := fromSource(nil)
	r.Timestamp = first
	out, _ := retrytopic.Forward(failure(r), rt, first)
	retried, _ := arrive(t, out, rt.Delays)
	retried.Timestamp = first.Add(time.Minute)
	inherited := fromSource(retried.Headers)
	inherited.Timestamp = first.Add(time.Hour)
	out, _ = retrytopic.Forward(failure(fromSource(nil)), rt, first)
	undated, _ := arrive(t, out, rt.Delays)
	undated.Timestamp = first

	for _, tt := range []struct {
		name      string
		r         *listener.Record
		after     time.Duration
		forwarded bool
	}{
		{"at the limit", r, time.Minute, true},
		{"past it", r, time.Minute + 1, false},
		{"at the limit on a retry topic", retried, time.Minute, true},
		{"past it on a retry topic", retried, time.Minute + 1, false},
		{"with headers from upstream", inherited, time.Hour, true},
		{"without a timestamp", fromSource(nil), time.Hour, true},
		{"without a first timestamp", undated, time.Hour, true},
	} {
		if _, ok := retrytopic.Forward(failure(tt.r), rt, first.Add(tt.after)); ok != tt.forwarded {
			t.Errorf("%s: forwarded = %t", tt.name, ok)
		}
	}
}

func TestJourney(t *testing.T) {
	for _, tt := range []struct {
		name    string
		delays  []time.Duration
		inPlace int
		topics  []string
	}{
		{"Spring's defaults", []time.Duration{s, s}, 1, []string{"t-retry", "t-retry"}},
		{"permanent at once", nil, 1, nil},
		{"also in place", []time.Duration{s, 2 * s, s}, 3, []string{"t-retry-1000", "t-retry-2000", "t-retry-1000"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := fromSource(nil)
			r.Attempt = tt.inPlace
			for i, topic := range tt.topics {
				out, ok := retrytopic.Forward(failure(r), waits(tt.delays), now)
				if !ok || out.Topic != topic || out.Partition != r.Partition || !out.PartitionIsHint {
					t.Fatalf("forward %d = %+v, %t", i, out, ok)
				}
				var a retrytopic.Arrival
				r, a = arrive(t, out, tt.delays)
				if late := a.Due.Sub(now.Add(tt.delays[i])); a.PassOver || late < 0 || late >= time.Millisecond || a.Deliveries != (i+1)*tt.inPlace {
					t.Fatalf("arrival %d = %+v", i, a)
				}
				for _, out.Headers = range out.Leaner {
					if _, lean := arrive(t, out, tt.delays); lean != a || headers.Group(out.Headers) != "g" {
						t.Errorf("with leaner headers, arrival %d = %+v; want %+v", i, lean, a)
					}
				}
				if tp, offset := r.Origin(); tp.String() != "t-2" || offset != 7 {
					t.Errorf("Origin() = %v, %d", tp, offset)
				}
				r.Attempt += tt.inPlace - 1
			}
			if out, ok := retrytopic.Forward(failure(r), waits(tt.delays), now); ok {
				t.Fatalf("forwarded once more, to %s", out.Topic)
			}

			var rec listenertest.Recorder
			if err := (errorhandler.DeadLetter{}).Recover(rec.Context(context.Background()), failure(r)); err != nil {
				t.Fatal(err)
			}
			dead := rec.Sent()[0]
			if dead.Topic != "t"+retrytopic.DeadLetterSuffix || string(dead.Key) != "k" || string(dead.Value) != "v" {
				t.Errorf("dead letter = %+v", dead)
			}
			var attempts []uint32
			count := make(map[string]int)
			for _, h := range dead.Headers {
				if count[h.Key]++; h.Key == attemptsKey {
					attempts = append(attempts, binary.BigEndian.Uint32(h.Value))
				}
			}
			if want := []uint32{2, 3, 4, 5}[:len(tt.topics)+1]; !slices.Equal(attempts, want) {
				t.Errorf("attempts headers = %v; want %v", attempts, want)
			}
			if count["kafka_original-topic"] != 1 || count["kafka_exception-fqcn"] != 1 || count["harken_deliveries"] != min(tt.inPlace-1, 1) {
				t.Errorf("headers = %v", count)
			}
			if f := headers.Decode(dead.Headers); f.Origin.Topic != "t" || f.Origin.Offset != 7 || f.Attempts != (len(tt.topics)+1)*tt.inPlace {
				t.Errorf("facts = %+v", f)
			}
		})
	}
}

func TestInspectPassesOverOtherGroups(t *testing.T) {
	level := &retrytopic.Level{Suffix: "-retry-2000", Stem: "-retry", Delay: 2 * s, Hops: 2}
	for origin, other := range map[string]bool{
		"": false, "g": false, "g-retry": false, "g-retry-1000": false, "g-retry-1000-1": false,
		"h": true, "g2": true, "g-retry-": true, "g-retry-1-": true, "g-retry-1-2-3": true, "g-retry-audit": true, "h-retry-2000": true,
	} {
		hs := listener.Headers{{Key: groupKey, Value: []byte(origin)}}
		want := retrytopic.Arrival{Deliveries: 2}
		if other {
			want = retrytopic.Arrival{PassOver: true}
		}
		if got := retrytopic.Inspect("t-retry-2000", hs, "g", level); got != want {
			t.Errorf("origin %q: %+v; want %+v", origin, got, want)
		}
	}
}

func TestOnASourceTopicOnlyItsReplayMarkCounts(t *testing.T) {
	delays := []time.Duration{s, 2 * s}
	out, _ := retrytopic.Forward(failure(fromSource(nil)), waits(delays), now)
	upstream, _ := arrive(t, out, delays)
	marked := slices.Concat(upstream.Headers, headers.Replay(listener.Headers{}, "t", "g"))
	for _, tt := range []struct {
		topic, group string
		hs           listener.Headers
		passOver     bool
	}{
		{"t", "h", upstream.Headers, false},
		{"t", "g", marked, false},
		{"t", "h", marked, true},
		{"t", "", marked, false},
		{"downstream", "h", marked, false},
	} {
		var got retrytopic.Arrival
		allocs := testing.AllocsPerRun(10, func() { got = retrytopic.Inspect(tt.topic, tt.hs, tt.group, nil) })
		if got != (retrytopic.Arrival{PassOver: tt.passOver}) || allocs != 0 {
			t.Errorf("%s in %s: %+v with %v allocations", tt.topic, tt.group, got, allocs)
		}
	}
	if out, ok := retrytopic.Forward(failure(fromSource(marked)), waits(delays), now); !ok || out.Topic != "t-retry-1000" {
		t.Errorf("inherited attempts counted: forwarded to %q", out.Topic)
	}
}

func TestForwardEndsWhereTheHeaderCannotCount(t *testing.T) {
	delays := slices.Repeat([]time.Duration{s}, 40000)
	r, _ := arrive(t, delivery.Outgoing{Topic: "t-retry", Headers: []delivery.Header{{Key: attemptsKey, Value: []byte{0, 0, 0x7f, 0xff}}}}, delays[:1])
	if _, ok := retrytopic.Forward(failure(r), waits(delays), now); ok {
		t.Error("forwarded with a count that reads as 1")
	}
}

func FuzzStrangersRecordComesToAnEnd(f *testing.F) {
	for _, b := range [][]byte{nil, {0}, {0xff}, {0, 0, 0, 1}, {0, 0, 0, 3}, {0x7f, 0xff, 0xff, 0xff}, {0x80, 0, 0, 0}} {
		f.Add(b, b, []byte("elsewhere"))
	}
	f.Fuzz(func(t *testing.T, attempts, deliveries, origin []byte) {
		delays := []time.Duration{s, 2 * s, 3 * s, 2 * s}
		out := delivery.Outgoing{Topic: "t-retry-2000", Headers: []delivery.Header{
			{Key: attemptsKey, Value: attempts},
			{Key: "harken_deliveries", Value: deliveries},
			{Key: "kafka_original-topic", Value: origin},
		}}
		for hops, ok := 2, true; ok; hops++ {
			r, a := arrive(t, out, delays)
			if hops > len(delays) || a.Deliveries < hops || a.Deliveries > headers.MaxDeliveries {
				t.Fatalf("after %d forwards: %+v", hops, a)
			}
			out, ok = retrytopic.Forward(failure(r), waits(delays), now)
		}
	})
}
