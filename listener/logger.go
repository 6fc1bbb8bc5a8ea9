package listener

import (
	"context"
	"log/slog"

	"github.com/harken/harken/internal/delivery"
)

// Logger returns a logger whose lines name the record that is being handled. Pass it
// the context of a handler or recoverer, or one derived from that. The result is the
// container's logger with the attributes topic, partition, offset and attempt, and
// with trace_id if ctx has a span.
//
// For a batch, the attribute records is the batch's size, and attempt is the highest
// in it. The topic is given if all records share one, and the partition and first
// offset if they share a partition.
//
// For a hook's context, Logger returns the container's logger. For any other context,
// it returns [slog.Default].
//
// Each call makes a new logger, so keep the result if you log more than once.
func Logger(ctx context.Context) *slog.Logger {
	if logger, ok := ctx.Value(delivery.LoggerKey{}).(delivery.LoggerFunc); ok {
		return logger(ctx)
	}
	return slog.Default()
}
