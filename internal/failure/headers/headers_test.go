package headers

import (
	"bytes"
	"encoding/hex"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

var (
	epoch = time.UnixMilli(1700000000000)
	user  = []Header{{Key: "trace", Value: []byte("abc")}}

	firstFailure = Failure{
		At:        Origin{Topic: "orders", Partition: 3, Offset: 1<<32 + 2, Timestamp: epoch},
		Group:     "billing",
		Exception: Exception{Class: "*fmt.wrapError", Cause: "*net.OpError", Message: "charge: refusé", Stack: "first\nsecond"},
	}
)

func firstRetry() Failure {
	f := firstFailure
	f.Retry = &Retry{Forwards: 1, Deliveries: 1, Due: epoch.Add(time.Second)}
	return f
}

func secondRetry() Failure {
	f := firstFailure
	f.At = Origin{Topic: "orders-retry", Partition: 1, Offset: 9, Timestamp: epoch.Add(time.Minute)}
	f.SourceTopic = "orders"
	f.Retry = &Retry{Forwards: 2, Deliveries: 4, Due: epoch.Add(2*time.Second - time.Millisecond + 1)}
	return f
}

func sample(t *testing.T, name string) []Header {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	var hs []Header
	for line := range strings.Lines(string(data)) {
		key, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if key == "#" {
			continue
		}
		value, err := hex.DecodeString(text)
		if err != nil {
			if text, err = strconv.Unquote(text); err != nil {
				t.Fatalf("%s: %s: %v", name, key, err)
			}
			value = []byte(text)
		}
		hs = append(hs, Header{Key: key, Value: value})
	}
	return hs
}

func wantHeaders(t *testing.T, what string, got, want []Header) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func size(hs []Header) (n int) {
	for _, h := range hs {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

func TestSamplesAreWrittenByteForByte(t *testing.T) {
	wantHeaders(t, "dead letter", Encode(user, firstFailure, Full), sample(t, "dead-letter"))
	wantHeaders(t, "first retry", Encode(user, firstRetry(), Full), sample(t, "first-retry"))
	wantHeaders(t, "second retry", Encode(sample(t, "first-retry"), secondRetry(), Full), sample(t, "second-retry"))
}

func TestSamplesAreReadAndReplayed(t *testing.T) {
	for name, attempts := range map[string]int{"dead-letter": 0, "first-retry": 1, "second-retry": 4} {
		hs := sample(t, name)
		want := Facts{Origin: firstFailure.At, Group: "billing", Exception: firstFailure.Exception, Attempts: attempts}
		if got := Decode(hs); got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
		wantHeaders(t, name+" replayed", Replay(hs, "orders", "billing"), sample(t, "replay"))
		wantHeaders(t, name+" replayed for all", Replay(hs, "orders", ""), user)
		wantHeaders(t, name+" afterwards", hs, sample(t, name))
	}
}

func TestFirstFailureDropsWhatWasInherited(t *testing.T) {
	inherited := slices.Concat(sample(t, "second-retry"), sample(t, "dead-letter")[1:], sample(t, "replay")[1:],
		[]Header{{Key: "kafka_key-exception-fqcn"}, {Key: "kafka_dlt-key-exception-stacktrace"}})
	for i := 1; i < len(inherited); i++ {
		inherited[i].Value = []byte("upstream")
	}
	wantHeaders(t, "dead letter", Encode(inherited, firstFailure, Full), sample(t, "dead-letter"))
	wantHeaders(t, "retry", Encode(inherited, firstRetry(), Full), sample(t, "first-retry"))
}

func TestLaterFailureCorrectsTheOrigin(t *testing.T) {
	f := secondRetry()
	f.Group = "shipping"
	if got := Decode(Encode(sample(t, "first-retry"), f, Full)); got.Group != "shipping" || got.Origin != firstFailure.At {
		t.Errorf("another group: %+v", got)
	}
	upstream := firstRetry()
	upstream.At.Topic = "baskets"
	for _, hs := range [][]Header{nil, Encode(user, upstream, Full)} {
		if got := Decode(Encode(hs, f, Full)).Origin; got != f.At {
			t.Errorf("origin = %+v; want the record's own place", got)
		}
	}
}

func TestTimestampTypes(t *testing.T) {
	f := firstRetry()
	f.LogAppendTime = true
	if got := string(last(Encode(user, f, Full), retrying.timestampType)); got != "LogAppendTime" {
		t.Errorf("type = %s", got)
	}
	f.At.Timestamp = time.Time{}
	hs := Encode(user, f, Full)
	if string(last(hs, retrying.timestampType)) != "NoTimestampType" || !Decode(hs).Origin.Timestamp.IsZero() ||
		!bytes.Equal(last(hs, retrying.timestamp), bytes.Repeat([]byte{0xff}, 8)) {
		t.Errorf("no timestamp: %q", hs)
	}
}

func TestEachDetailIsSmallerAndKeepsWhatItMust(t *testing.T) {
	f := secondRetry()
	long := strings.Repeat("é\xff", 1<<15)
	f.Exception = Exception{Class: long, Cause: long, Message: long, Stack: long}
	limit := 13 << 10
	for d := Full; d < Bare; d++ {
		hs := Encode(sample(t, "first-retry"), f, d)
		if size(hs) >= limit {
			t.Errorf("detail %d has %d bytes; want under %d", d, size(hs), limit)
		}
		limit = size(hs)
		got := Decode(hs)
		if got.Origin != firstFailure.At || got.Group != "billing" || got.Attempts != 4 || Forwards(hs) != 2 || Due(hs).IsZero() {
			t.Errorf("detail %d lost its origin or control headers: %+v", d, got.Origin)
		}
		e := got.Exception
		if (e.Stack != "") != (d == Full) || (e.Message != "") != (d <= Short) || !utf8.ValidString(e.Class+e.Message+e.Stack) {
			t.Errorf("detail %d: %.40q", d, e)
		}
	}
	wantHeaders(t, "bare", Encode(sample(t, "first-retry"), f, Bare), user)
}

func TestHeadersStayBoundedRoundAfterRound(t *testing.T) {
	hs := user
	var sizes []int
	for range 3 {
		hs = Encode(hs, firstRetry(), Full)
		for range 100 {
			hs = Encode(hs, secondRetry(), Full)
		}
		sizes = append(sizes, size(hs))
		hs = Replay(hs, "orders", "billing")
	}
	if sizes[0] > 2048 || sizes[2] != sizes[0] {
		t.Errorf("sizes after each round: %v", sizes)
	}
}

func TestDecodeWhatSpringWrites(t *testing.T) {
	text := func(key, value string) []Header { return []Header{{Key: key, Value: []byte(value)}} }

	if got := Decode(slices.Concat(sample(t, "second-retry"), text("kafka_dlt-original-topic", "later"))); got.Origin.Topic != "later" || got.Attempts != 0 {
		t.Errorf("both families: %+v", got)
	}
	if got := Decode(slices.Concat(sample(t, "dead-letter"), text("kafka_dlt-original-topic", "later"))); got.Origin.Topic != "later" {
		t.Errorf("appended origins: %+v", got)
	}
	if got := Decode(text("kafka_dlt-key-exception-message", "bad key")); got.Exception.Message != "bad key" {
		t.Errorf("key exception: %+v", got)
	}
	if got := Decode(user); got != (Facts{Origin: Origin{Partition: -1, Offset: -1}}) {
		t.Errorf("no headers: %+v", got)
	}
	for value, want := range map[string]int{
		"\x00\x00\x00\x03": 2, "\xc8": 199, "\x00\x00\x7f\xff": MaxForwards,
		"": 0, "\x00": 0, "\x00\x03": 0, "\x00\x00\x80\x00": 0, "\xff\xff\xff\xff": 0,
	} {
		if got := Forwards(text(attemptsKey, value)); got != want {
			t.Errorf("Forwards(%q) = %d; want %d", value, got, want)
		}
	}
	for value, want := range map[string]time.Time{
		"\x01\x8b\xcf\xe5\x68\x00": epoch, "\x00\x00\x01\x8b\xcf\xe5\x68\x00": epoch,
		"": {}, "\xff": {}, "1700000000000": {}, "\x7f\xff\xff\xff\xff\xff\xff\xff": {},
	} {
		if got := Due(text(dueKey, value)); !got.Equal(want) {
			t.Errorf("Due(%q) = %v; want %v", value, got, want)
		}
	}
	for _, topic := range []string{"..", "a b", "\x1b[2J", strings.Repeat("a", 250)} {
		if got := Decode(text("kafka_original-topic", topic)).Origin.Topic; got != "" {
			t.Errorf("took %q for a topic", got)
		}
	}
}

func TestShortestFormIsBigIntegers(t *testing.T) {
	ns := []int64{0, 127, 128, -1, -128, -129, math.MaxInt64, math.MinInt64}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		ns = append(ns, int64(random.Uint64())>>random.IntN(64))
	}
	for _, n := range ns {
		b := encodeShortest(n)
		wantLen := big.NewInt(max(n, ^n)).BitLen()/8 + 1
		if got, ok := decodeShortest(b); !ok || got != n || !bytes.Equal(b, encodeInt64(n)[8-wantLen:]) {
			t.Fatalf("%d is written as %x and read as %d", n, b, got)
		}
	}
}

// FuzzHeaders reads data as headers: a byte for the name, one for the length,
// and the value.
func FuzzHeaders(f *testing.F) {
	keys := append(slices.Sorted(maps.Keys(familyOf)),
		groupKey, firstTimestampKey, attemptsKey, dueKey, deliveriesKey, replayGroupKey, replayTopicKey, "trace")
	var seed []byte
	for _, h := range Encode(Encode(user, firstRetry(), Full), secondRetry(), Full) {
		seed = append(append(seed, byte(slices.Index(keys, h.Key)), byte(len(h.Value))), h.Value...)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var hs, users []Header
		for len(data) >= 2 {
			end := min(2+int(data[1]), len(data))
			h := Header{Key: keys[int(data[0])%len(keys)], Value: data[2:end]}
			hs, data = append(hs, h), data[end:]
			if h.Key == "trace" {
				users = append(users, h)
			}
		}
		facts := Decode(hs)
		if o := facts.Origin; o.Partition < -1 || o.Offset < -1 || o.Timestamp.Year() > 10000 || len(o.Topic) > maxTopicBytes {
			t.Errorf("origin out of range: %+v", o)
		}
		if n, m := Forwards(hs), Deliveries(hs); n < 0 || n > MaxForwards || m < n || m > MaxDeliveries {
			t.Errorf("%d forwards and %d deliveries", n, m)
		}
		if due := Due(hs); !due.IsZero() && due.Unix() < 0 {
			t.Errorf("due at %v", due)
		}

		out := Encode(hs, secondRetry(), Full)
		if added := size(out) - size(users); added > 4096 {
			t.Errorf("%d bytes beside the user's", added)
		}
		if Group(out) != "billing" || Forwards(out) != 2 || Deliveries(out) != 4 || !Due(out).Equal(epoch.Add(2*time.Second)) {
			t.Errorf("the old headers show through: %q", out)
		}
		if got := Replay(out, "orders", ""); len(got)+len(users) > 0 {
			wantHeaders(t, "the user's headers", got, users)
		}
		if replayed := Replay(hs, "orders", "billing"); ReplayedForOther(replayed, "orders", "billing") || !ReplayedForOther(replayed, "orders", "shipping") {
			t.Errorf("the old mark shows through: %q", replayed)
		}
	})
}
