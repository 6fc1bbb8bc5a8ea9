package journal

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func open(t *testing.T, path string) *Journal {
	t.Helper()
	j, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(j.Close)
	return j
}

func TestWritersShareOneOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	writers, reader := []*Journal{open(t, path), open(t, path)}, open(t, path)
	for _, n := range []int{0, 1, 3000} { // the last fills the reader's buffer twice
		for i := range n {
			writers[i%2].Append(Event{Process: i % 2, Kind: CommitOK, Tenure: 7, Partition: 5, Offset: int64(i)})
		}
		events, err := reader.Next()
		if err != nil || len(events) != n {
			t.Fatalf("read %d events, %v; want %d", len(events), err, n)
		}
		for i, e := range events {
			if want := (Event{e.Time, i % 2, CommitOK, 7, 5, int64(i)}); e != want || time.Since(e.Time).Abs() > time.Hour {
				t.Fatalf("event %d is %+v", i, e)
			}
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	line := Event{Kind: Handled}.line()
	if err := os.WriteFile(path, append(line[:9:9], line...), 0o600); err != nil {
		t.Fatal(err)
	}
	if events, err := open(t, path).Next(); err == nil {
		t.Fatalf("read %v from a torn line", events)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(Event{time.Now(), 1, Began, 2, 3, math.MaxInt64}.line())
	f.Fuzz(func(t *testing.T, line []byte) {
		e, err := parse(line)
		if err != nil {
			return
		}
		if again, err := parse(e.line()); err != nil || again != e {
			t.Fatalf("%+v became %+v, %v", e, again, err)
		}
	})
}
