package logging

import (
	"context"
	"log/slog"
)

// AtLeast returns a logger that passes on to l only the lines of a level, and of higher ones.
func AtLeast(level slog.Level, l *slog.Logger) *slog.Logger {
	return slog.New(atLeast{l.Handler(), level})
}

type atLeast struct {
	slog.Handler
	level slog.Level
}

func (h atLeast) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= h.level && h.Handler.Enabled(ctx, level)
}

func (h atLeast) WithAttrs(attrs []slog.Attr) slog.Handler {
	return atLeast{h.Handler.WithAttrs(attrs), h.level}
}
func (h atLeast) WithGroup(name string) slog.Handler {
	return atLeast{h.Handler.WithGroup(name), h.level}
}
