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

const clusterID = "MkU3OEVBNTcwNTJENDM2Qk"

var (
	topic = marks.NewTopic(clusterID, "q1Sh-9_ISia_zwGINzRvyQ")
	// versions has a topic for which each version of the format is written.
	versions = map[string]marks.Topic{"version 1": {}, "version 2": topic}
)

func eachVersion(t *testing.T, test func(*testing.T, marks.Topic)) {
	for name, topic := range versions {
		t.Run(name, func(t *testing.T) { test(t, topic) })
	}
}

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

// This file must never change either. Its second line is a commit without marks.
func TestStoredVersion2(t *testing.T) {
	raw, err := os.ReadFile("testdata/v2.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Fields(string(raw))
	for i, done := range [][]marks.Range{sample, nil} {
		stored := lines[i]
		if got := marks.Decode(1000, stored); !slices.Equal(got, done) {
			t.Errorf("Decode(%q) = %v; want %v", stored, got, done)
		}
		if got := marks.TopicOf(1000, stored); got != topic {
			t.Errorf("TopicOf(%q) = %v; want %v", stored, got, topic)
		}
		if got := topic.Encode(1000, done, marks.MaxBytes); got != stored {
			t.Errorf("Encode = %q; want %q", got, stored)
		}
	}
}

func TestWhatIsNotCertainIsNotRead(t *testing.T) {
	eachVersion(t, func(t *testing.T, topic marks.Topic) {
		good := topic.Encode(1000, sample, marks.MaxBytes)
		doubtful := []string{"", "checkpoint 7", good + "A", strings.Replace(good, "1000", "1001", 1)}
		for _, version := range []string{"harken:1", "harken:2", "harken:3"} {
			if other := version + good[len(version):]; other != good {
				doubtful = append(doubtful, other)
			}
		}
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
		if got, named := marks.Decode(999, good), marks.TopicOf(999, good); got != nil || named != (marks.Topic{}) {
			t.Errorf("metadata for offset 1000 was read at 999: %v of %v", got, named)
		}
	})
}

func TestOnlyAnotherIDOnTheSameClusterReplacesATopic(t *testing.T) {
	const otherID = "AAAAAAAAAAAAAAAAAAAAAg"
	for name, c := range map[string]struct {
		other marks.Topic
		want  bool
	}{
		"created again": {marks.NewTopic(clusterID, otherID), true},
		"the same":      {topic, false},
		"mirrored":      {marks.NewTopic("another cluster", otherID), false},
		"without an id": {marks.NewTopic(clusterID, ""), false},
	} {
		if c.other.Replaces(topic) != c.want || topic.Replaces(c.other) != c.want {
			t.Errorf("%s: want %v either way round", name, c.want)
		}
	}
}

func TestTheHighestMarksGoFirst(t *testing.T) {
	eachVersion(t, func(t *testing.T, topic marks.Topic) {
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
			metadata := topic.Encode(base, done, limit)
			got := marks.Decode(base, metadata)
			if len(metadata) > limit || len(got) == 0 || !slices.Equal(got, done[:len(got)]) {
				t.Fatalf("seed %d: %d bytes hold %d ranges, which are not the lowest of %d", seed, len(metadata), len(got), len(done))
			}
			if len(got) < len(done) && len(metadata) < limit-16 {
				t.Fatalf("seed %d: ranges were left out at %d of %d bytes", seed, len(metadata), limit)
			}
			if named := marks.TopicOf(base, metadata); named != topic {
				t.Fatalf("seed %d: the topic came back as %v", seed, named)
			}
		}
	})
}

func TestTheTopicIsTheLastThingToBeLeftOut(t *testing.T) {
	bare := topic.Encode(1000, nil, marks.MaxBytes)
	for limit := range 2 * len(bare) {
		metadata := topic.Encode(1000, sample, limit)
		if len(metadata) > limit || strings.HasPrefix(metadata, bare) != (limit >= len(bare)) || limit < len(bare) && metadata != "" {
			t.Errorf("%d bytes hold %q", limit, metadata)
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
	eachVersion(t, func(t *testing.T, topic marks.Topic) {
		if got := marks.Decode(base, topic.Encode(base, done, marks.MaxBytes)); len(got) != len(done) {
			t.Fatalf("%d of %d ranges fit", len(got), len(done))
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(int64(1000), []byte(marks.Encode(1000, sample, marks.MaxBytes)))
	f.Add(int64(1000), []byte(topic.Encode(1000, sample, marks.MaxBytes)))
	f.Add(int64(1000), []byte(topic.Encode(1000, nil, marks.MaxBytes)))
	f.Add(int64(7), []byte{0b0100_1010, 0b1000_0000})
	f.Add(int64(1<<63-2), []byte{0, 0, 0, 0, 0, 0, 0, 3, 255, 255, 255, 255, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, base int64, data []byte) {
		// The other forms have a right checksum, so that the bits get read.
		forms := []string{string(data)}
		for _, head := range []string{fmt.Sprintf("harken:1:%d:", base), fmt.Sprintf("harken:2:%d:%s:%s:", base, topic.Cluster, topic.ID)} {
			summed := binary.BigEndian.AppendUint32(slices.Clone(data), crc32.ChecksumIEEE(append([]byte(head), data...)))
			forms = append(forms, head+base64.RawURLEncoding.EncodeToString(summed))
		}
		for _, metadata := range forms {
			done, named := marks.Decode(base, metadata), marks.TopicOf(base, metadata)
			at := base - 1
			for _, r := range done {
				if r.From <= at || r.To <= r.From {
					t.Fatalf("%v is not ascending from %d", done, base)
				}
				at = r.To
			}
			again := named.Encode(base, done, marks.MaxBytes)
			if !slices.Equal(marks.Decode(base, again), done) || marks.TopicOf(base, again) != named {
				t.Fatalf("%v of %v was written as %q, which reads otherwise", done, named, again)
			}
		}
	})
}
