package delivery

import (
	"context"
	"log/slog"
)

// LoggerKey is the key of a context's [LoggerFunc].
type LoggerKey struct{}

// A LoggerFunc makes the logger of a call when it is asked for. Its argument is
// the context of whoever asks, which may have a span of its own.
type LoggerFunc func(context.Context) *slog.Logger
