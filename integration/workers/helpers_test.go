package workers

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 8) }

var errBoom = errors.New("boom")

var orderings = []container.Ordering{container.ByPartition, container.ByKey, container.Unordered}

// setUp returns a rig, and has the test run in parallel.
func setUp(t *testing.T, partitions int) *rig.Rig {
	t.Helper()
	t.Parallel()
	return rig.New(t, partitions)
}

// byKey is a Config with four workers by key.
func byKey(r *rig.Rig, h listener.HandlerFunc) container.Config {
	cfg := r.Config()
	cfg.Handler, cfg.Workers, cfg.Ordering = r.Handler(h), 4, container.ByKey
	return cfg
}

// keyed returns a record for each letter of keys, with that letter as its key.
func keyed(partition int32, keys string) []kafkatest.Record {
	records := make([]kafkatest.Record, len(keys))
	for i := range records {
		records[i] = kafkatest.Record{Partition: partition, Key: []byte{keys[i]}}
	}
	return records
}

// stuckOnX never finishes a record with the key x, and keeps no worker for it.
func stuckOnX(_ context.Context, rec *listener.Record) error {
	if string(rec.Key) == "x" {
		return listener.Nack(time.Hour, errBoom)
	}
	return nil
}

// holding returns a handler that waits at the gate with the records that match.
func holding(g testbed.Gate, match func(*listener.Record) bool) listener.HandlerFunc {
	return func(_ context.Context, rec *listener.Record) error {
		if match(rec) {
			g.Pass()
		}
		return nil
	}
}

func isX(rec *listener.Record) bool { return string(rec.Key) == "x" }

func every(*listener.Record) bool { return true }

func inFlight(n int) func(container.PartitionStatus) bool {
	return func(s container.PartitionStatus) bool { return s.InFlight == n }
}

func isWaiting(s container.PartitionStatus) bool { return s.Waiting != "" }

func sorted(offsets []int64) []int64 { return slices.Sorted(slices.Values(offsets)) }
