package franz

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/driver/shared"
)

// A log passes franz-go's lines on at the debug level, if the debug property is
// set. Trouble that matters is returned as an error, and logged by the caller.
type log struct {
	logger *slog.Logger
	on     bool
}

func newLog(logger *slog.Logger, on bool) kgo.Logger { return log{logger, on} }

func (l log) Level() kgo.LogLevel {
	if l.on {
		return kgo.LogLevelDebug
	}
	return kgo.LogLevelNone
}

func (l log) Log(_ kgo.LogLevel, message string, keysAndValues ...any) {
	l.logger.LogAttrs(context.Background(), slog.LevelDebug, "franz-go",
		slog.String("detail", shared.Printable(fmt.Sprintln(message, keysAndValues))))
}
