package membertest

import (
	"context"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

func TestTheContextOfABatchOverSeveralPartitionsEnds(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		var ended atomic.Bool
		cfg := s.config(nil, "a")
		cfg.Handler, cfg.BatchWait = nil, time.Second
		cfg.BatchHandler = listener.BatchHandlerFunc(func(ctx context.Context, rs []*listener.Record) error {
			expect.Equal(t, "records in the batch", len(rs), 2)
			context.AfterFunc(ctx, func() { ended.Store(true) })
			return nil
		})
		s.fill(a0, "", 1)
		s.fill(a1, "", 1)
		r := s.start(cfg)
		s.caughtUp(patience, a0, a1)
		r.stop()
		s.within(time.Second, "the end of the batch's context", ended.Load)
	})
}

// An explosiveError panics when the engine looks into it.
type explosiveError struct{}

func (explosiveError) Error() string { return "explosive" }

func (explosiveError) Unwrap() error {
	if strings.Contains(string(debug.Stack()), "/internal/engine") {
		panic("a fault in the engine")
	}
	return nil
}

func TestAPanicInTheEngineCrashesTheProcess(t *testing.T) {
	const childEnv = "HARKEN_TEST_ENGINE_PANICS"
	if os.Getenv(childEnv) != "" {
		script(t, func(_ *testing.T, s *scene) {
			s.injectAll(fakedriver.Commit, fakedriver.Fault{Err: explosiveError{}})
			s.fill(b0, "", 1)
			_ = s.start(s.config(nil, "b")).wait()
		})
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=20s")
	child.Env = append(os.Environ(), childEnv+"=1")
	out, err := child.CombinedOutput()
	expect.Error(t, err, "exit status 2")
	expect.Text(t, out[:min(len(out), 4000)], "panic: ", "a fault in the engine", "/internal/engine")
}
