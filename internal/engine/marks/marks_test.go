package marks_test

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/harken/harken/internal/engine/marks"
)

var sample = []marks.Range{{From: 1001, To: 1003}, {From: 1004, To: 1005}, {From: 1100, To: 251_100}}

// Groups hold metadata like this for good, so the file must never change.
func TestStoredVersion1(t *testing.T) {
	raw, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	stored := strings.TrimSpace(string(raw))
	if got := marks.Decode(1000, stored); !slices.Equal(got, sample) {
		t.Errorf("Decode = %v; want %v", got, sample)
	}
	if got := marks.Encode(1000, sample, marks.MaxBytes); got != stored {
		t.Errorf("Encode = %q; want %q", got, stored)
	}
}

func TestWhatIsNotCertainIsNotRead(t *testing.T) {
	good := marks.Encode(1000, sample, marks.MaxBytes)
	doubtful := []string{"", "checkpoint 7", good + "A", strings.Replace(good, ":1:", ":2:", 1), strings.Replace(good, "1000", "1001", 1)}
	for i := range good {
		doubtful = append(doubtful, good[:i], good[:i]+string(good[i]^1)+good[i+1:])
	}
	for _, metadata := range doubtful {
		for _, base := range []int64{1000, 1001} {
			if got := marks.Decode(base, metadata); got != nil {
				t.Errorf("Decode(%d, %q) = %v; want nothing", base, metadata, got)
			}
		}
	}
	if got := marks.Decode(999, good); got != nil {
		t.Errorf("marks for offset 1000 were read at 999: %v", got)
	}
}

func TestTheHighestMarksGoFirst(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 1))
		base, spread := rng.Int64N(1<<rng.IntN(60)), int64(1)<<rng.IntN(20)
		var done []marks.Range
		for at := base - 1; len(done) < 1<<(seed%14); {
			from := at + 1 + rng.Int64N(spread)
			at = from + 1 + rng.Int64N(spread)
			done = append(done, marks.Range{From: from, To: at})
		}
		limit := []int{marks.MaxBytes, 128}[seed%2]
		metadata := marks.Encode(base, done, limit)
		got := marks.Decode(base, metadata)
		if len(metadata) > limit || len(got) == 0 || !slices.Equal(got, done[:len(got)]) {
			t.Fatalf("seed %d: %d bytes hold %d ranges, which are not the lowest of %d", seed, len(metadata), len(got), len(done))
		}
		if len(got) < len(done) && len(metadata) < limit-16 {
			t.Fatalf("seed %d: ranges were left out at %d of %d bytes", seed, len(metadata), limit)
		}
	}
}

// Alternating runs of two are the dearest pattern for each offset.
func TestAnyPatternOver16000OffsetsFits(t *testing.T) {
	const base = 1 << 62
	var done []marks.Range
	for at := int64(base); at < base+16_000; at += 4 {
		done = append(done, marks.Range{From: at + 2, To: at + 4})
	}
	if got := marks.Decode(base, marks.Encode(base, done, marks.MaxBytes)); len(got) != len(done) {
		t.Fatalf("%d of %d ranges fit", len(got), len(done))
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(int64(1000), []byte(marks.Encode(1000, sample, marks.MaxBytes)))
	f.Add(int64(7), []byte{0b0100_1010, 0b1000_0000})
	f.Add(int64(1<<63-2), []byte{0, 0, 0, 0, 0, 0, 0, 3, 255, 255, 255, 255, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, base int64, data []byte) {
		// The second form has a right checksum, so that the bits get read.
		head := fmt.Sprintf("harken:1:%d:", base)
		summed := binary.BigEndian.AppendUint32(slices.Clone(data), crc32.ChecksumIEEE(append([]byte(head), data...)))
		for _, metadata := range []string{string(data), head + base64.RawURLEncoding.EncodeToString(summed)} {
			done := marks.Decode(base, metadata)
			at := base - 1
			for _, r := range done {
				if r.From <= at || r.To <= r.From {
					t.Fatalf("%v is not ascending from %d", done, base)
				}
				at = r.To
			}
			if again := marks.Decode(base, marks.Encode(base, done, marks.MaxBytes)); !slices.Equal(again, done) {
				t.Fatalf("%v came back as %v", done, again)
			}
		}
	})
}
