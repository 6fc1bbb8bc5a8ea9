package operator

import (
	"context"
	"errors"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 16) }

var errDeclined = errors.New("card declined")

func decline(context.Context, *listener.Record) error { return errDeclined }

// newRig makes t parallel, and returns a rig and a Config whose handler calls h.
func newRig(t *testing.T, partitions int, h listener.HandlerFunc) (*rig.Rig, container.Config) {
	t.Parallel()
	r := rig.New(t, partitions)
	cfg := r.Config()
	cfg.Handler = r.Handler(h)
	return r, cfg
}

// wantLines checks how many lines of the log have every one of parts.
func wantLines(t *testing.T, r *rig.Rig, want int, parts ...string) {
	t.Helper()
	if got := len(r.Log.Lines(parts...)); got != want {
		t.Errorf("%d lines have %q; want %d", got, parts, want)
	}
}
