package logging

import (
	"context"
	"log/slog"
	"regexp"
	"sync"

	"github.com/harken/harken/internal/driver/shared"
)

// Once returns a logger for what Kafka clients report. All the clients of a
// container meet the same outage, again and again, so it passes on each cause
// once in a while, whichever client reports it. Debug lines all pass.
func Once(l *slog.Logger) *slog.Logger { return slog.New(onceHandler{l.Handler(), new(causes)}) }

type onceHandler struct {
	slog.Handler
	causes *causes
}

type causes struct {
	mu      sync.Mutex
	limiter shared.LogLimiter
}

// particulars matches what differs between two reports of one cause: a client's
// name for a connection, and the numbers in addresses and times.
var particulars = regexp.MustCompile(`\S+/(bootstrap|\d+): |GroupCoordinator: |\S+:\d+: |\(after [^)]*\)+|\d+`)

func (h onceHandler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level <= slog.LevelDebug {
		return h.Handler.Handle(ctx, r)
	}
	cause := r.Message
	r.Attrs(func(a slog.Attr) bool {
		switch a.Key {
		case "detail", "error":
			cause += particulars.ReplaceAllString(a.Value.String(), "")
		case "topic":
			cause += a.Value.String()
		}
		return true
	})
	h.causes.mu.Lock()
	_, ok := h.causes.limiter.Allow(r.Time, cause)
	h.causes.mu.Unlock()
	if !ok {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h onceHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return onceHandler{h.Handler.WithAttrs(attrs), h.causes}
}

func (h onceHandler) WithGroup(name string) slog.Handler {
	return onceHandler{h.Handler.WithGroup(name), h.causes}
}
