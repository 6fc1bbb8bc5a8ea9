//go:build realkafka

package million

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

const (
	recordsEnv   = "HARKEN_TEST_RECORDS"
	leastRecords = 50_000 // fewer could run out before the members have changed
	partitions   = 12
	replacements = 6
)

var codecs = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachRecordOnceAndInOrderWhileMembersChange(t *testing.T) {
	if os.Getenv(testbed.BrokersEnv) == "" {
		t.Fatalf("set %s to a real cluster; scripts/kafka starts one", testbed.BrokersEnv)
	}
	total, err := strconv.Atoi(cmp.Or(os.Getenv(recordsEnv), "1000000"))
	if err != nil || total < leastRecords || total%len(codecs) != 0 {
		t.Fatalf("set %s to a multiple of %d, at least %d", recordsEnv, len(codecs), leastRecords)
	}
	r := rig.New(t, partitions)
	r.Protocol = kafkatest.Cooperative
	for i, codec := range codecs {
		produce(t, r.Source, i, codec, total/len(codecs))
	}

	a := newAudit(total)
	var allowance atomic.Int64 // past it the handlers slow down, so that every change meets a backlog
	var shares []*atomic.Int64
	join := func() *rig.Run {
		share, cfg := new(atomic.Int64), r.Config()
		shares = append(shares, share)
		cfg.Handler = listener.HandlerFunc(func(_ context.Context, rec *listener.Record) error {
			if share.Add(1); a.note(rec) > allowance.Load() {
				time.Sleep(2 * time.Millisecond)
			}
			return nil
		})
		run := r.Start(cfg)
		testbed.Eventually(t, "the new member to work", func() bool { return share.Load() > 0 })
		return run
	}
	reach := func(n int) {
		allowance.Store(int64(n))
		testbed.Eventually(t, fmt.Sprint(n, " records"), func() bool { return a.count() >= int64(n) })
	}

	runs := []*rig.Run{join(), join(), join()}
	for i := range replacements {
		reach(total * (i + 1) / (replacements + 2))
		t.Logf("container %d leaves and %d joins after %d records", i+1, len(runs)+1, a.count())
		runs[i].Stop()
		runs = append(runs, join())
	}
	reach(total)
	for _, run := range runs[replacements:] {
		run.Stop()
	}

	if a.fault != nil || a.count() != int64(total) {
		t.Fatalf("%d calls for %d records; first fault: %v", a.count(), total, a.fault)
	}
	var counts []int64
	for _, share := range shares {
		counts = append(counts, share.Load())
	}
	t.Logf("%d records, each once and in order; by container: %v; commits: %d", a.count(), counts, len(r.Commits(r.Group)))
	wantNoLag(t, r.Group, r.Source, total)
}

// An audit checks records as they are handled. A value is "producer.sequence".
type audit struct {
	mu      sync.Mutex
	handled int64
	offsets [partitions]int64            // the next expected
	after   [partitions][len(codecs)]int // the least sequence that may come next
	seen    [len(codecs)][]bool
	fault   error
}

func newAudit(total int) *audit {
	var a audit
	for i := range a.seen {
		a.seen[i] = make([]bool, total/len(codecs))
	}
	return &a
}

// note returns how many records have been handled.
func (a *audit) note(r *listener.Record) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fault == nil {
		if err := a.check(r); err != nil {
			a.fault = fmt.Errorf("%v offset %d, value %q: %w", r.TopicPartition(), r.Offset, r.Value, err)
		}
	}
	a.handled++
	return a.handled
}

func (a *audit) check(r *listener.Record) error {
	left, right, _ := strings.Cut(string(r.Value), ".")
	producer, err := strconv.Atoi(left)
	if err != nil {
		return err
	}
	sequence, err := strconv.Atoi(right)
	if err != nil {
		return err
	}
	if want := a.offsets[r.Partition]; r.Offset != want {
		return fmt.Errorf("want offset %d", want)
	}
	if least := a.after[r.Partition][producer]; sequence < least || a.seen[producer][sequence] {
		return fmt.Errorf("want a new sequence number, at least %d", least)
	}
	a.offsets[r.Partition]++
	a.after[r.Partition][producer], a.seen[producer][sequence] = sequence+1, true
	return nil
}

func (a *audit) count() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.handled
}
