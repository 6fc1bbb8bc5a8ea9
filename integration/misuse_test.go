package integration

import (
	"context"
	"runtime"
	"testing"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// t.Fatal ends its goroutine like this.
func TestGoexitInAFunctionOfTheConfigEndsRun(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*container.Config){
		"Handler": func(c *container.Config) {
			c.ErrorHandler.Attempts = 1
			c.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { runtime.Goexit(); return nil })
		},
		"OnAssigned": func(c *container.Config) {
			c.Hooks.OnAssigned = func(context.Context, []container.TopicPartition) error { runtime.Goexit(); return nil }
		},
		"CommitMetadata": func(c *container.Config) {
			c.CommitMetadata = func(container.TopicPartition, int64) string { runtime.Goexit(); return "" }
		},
		"OrderKey": func(c *container.Config) {
			c.Ordering, c.OrderKey = container.ByKey, func(*listener.Record) []byte { runtime.Goexit(); return nil }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 1)
			cfg := plain(r)
			change(&cfg)
			expect.Error(t, r.Start(cfg).Wait(), "Goexit")
			expect.Equal(t, "committed", committed(r, 0), -1)
		})
	}
}

type fieldError struct{ text string }

func (e *fieldError) Error() string { return e.text }

func TestANilPointerAsAnErrorIsAFailureLikeAnother(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	cfg := r.Config()
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error { return (*fieldError)(nil) })
	cfg.ErrorHandler, cfg.CreateTopics = errorhandler.Policy{Attempts: 1, Recover: errorhandler.DeadLetter{}}, true
	r.Start(cfg)
	r.WaitOffset(0, 1)
	expect.Equal(t, "dead letters", len(r.Read(r.Source+"-dlt")), 1)
}

func TestReturningErrUnorderedEndsRunAndRecoversNothing(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	cfg := r.Config()
	cfg.AckMode, cfg.Ordering, cfg.ErrorHandler.Recover = ackmode.Manual, container.ByKey, errorhandler.Skip()
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error { return rec.AckThrough() })
	expect.Is(t, r.Start(cfg).Wait(), listener.ErrUnordered)
	expect.Equal(t, "trace", r.Trace(), "A0")
}
