package share

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 16) }

var errBad, errDown = errors.New("a bad record"), errors.New("the bank is down")

func config(r *rig.Rig, h listener.HandlerFunc) container.Config {
	cfg := r.Config()
	cfg.GroupType, cfg.Driver, cfg.Handler = container.ShareGroup, franz.Driver(), r.Handler(h)
	cfg.ErrorHandler.BackOff = func() backoff.BackOff { return backoff.NewConstantBackOff(10 * time.Millisecond) }
	return cfg
}

// acked returns the offsets of the rig's topic that have had an ack of a type, in order.
func acked(r *rig.Rig, kind kafkatest.AckType) (offsets []int64) {
	for _, a := range r.Acks(r.Group) {
		if a.Topic == r.Source && a.Type == kind {
			offsets = append(offsets, a.Offset)
		}
	}
	slices.Sort(offsets)
	return offsets
}

func waitAcked(t *testing.T, r *rig.Rig, kind kafkatest.AckType, n int) {
	t.Helper()
	testbed.Eventually(t, "acks of type "+kind.String(), func() bool { return len(acked(r, kind)) >= n })
}

// attempts returns the Attempt of each delivery of an offset.
func attempts(r *rig.Rig, offset int64) (all []int) {
	for _, rec := range r.Delivered() {
		if rec.Offset == offset {
			all = append(all, rec.Attempt)
		}
	}
	return all
}

// blockOn returns a handler whose calls for an offset wait until release is called.
func blockOn(t *testing.T, offset int64) (h listener.HandlerFunc, release func()) {
	released, release := context.WithCancel(t.Context())
	t.Cleanup(release)
	return func(ctx context.Context, rec *listener.Record) error {
		if rec.Offset != offset {
			return nil
		}
		select {
		case <-released.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}, release
}
