package listener

import (
	"context"
	"log/slog"

	"github.com/harken/harken/internal/delivery"
)

// Logger returns the logger for a handler or recoverer, whose context ctx must be
// or derive from. It is the container's, with the attributes topic, partition,
// offset and attempt, and with trace_id if ctx has a span.
//
// For a batch it has records, their number, and the highest attempt. It names the
// topic if there is only one, and the partition with its first offset likewise.
// For a hook's context it is the container's logger alone, and for any other
// [slog.Default].
//
// Each call makes a new logger, so keep the result if you log more than once.
func Logger(ctx context.Context) *slog.Logger {
	if logger, ok := ctx.Value(delivery.LoggerKey{}).(delivery.LoggerFunc); ok {
		return logger(ctx)
	}
	return slog.Default()
}
