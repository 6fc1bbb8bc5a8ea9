//go:build cgo

package rdkafka

import (
	"context"
	"log/slog"
	"regexp"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver/shared"
)

// varying matches what differs between two reports of the same trouble.
var varying = regexp.MustCompile(`\[thrd:[^]]*\]: |\d+ ?ms|, \d+ identical error\(s\) suppressed`)

const debugLevel = 7 // in syslog's numbers, which librdkafka uses

// wantedLevel returns the highest syslog level that the user's properties ask for.
func wantedLevel(p properties) int {
	if p["debug"] != "" {
		return debugLevel
	}
	return min(p.number("log_level", debugLevel), debugLevel-1)
}

// relayLog passes librdkafka's log on, up to a level, until the channel is closed.
func (c *client) relayLog(wanted int) {
	var limiter shared.LogLimiter
	for e := range c.logs {
		// A client that is slow to close must not write to a log that its owner is done with.
		if c.facts.read(e) || e.Level > wanted || e.Tag == "CONFWARN" || c.ctx.Err() != nil {
			continue
		}
		if e.Tag == "FAIL" && e.Level < debugLevel {
			// Some failures to connect are logged without an error event.
			// A hang-up in a login has one, and must not be counted twice.
			if failure := kafka.NewError(kafka.ErrTransport, e.Message, false); failureOf(failure) != shared.HungUpInLogin {
				c.noteFailure(failure)
			}
		}
		attrs := []slog.Attr{slog.String("client", e.Name), slog.String("tag", e.Tag), slog.String("detail", shared.Printable(e.Message))}
		level := levelOf(e.Level)
		if level > slog.LevelDebug { // debug lines come only when asked for
			suppressed, ok := limiter.Allow(e.Timestamp, varying.ReplaceAllString(e.Message, ""))
			if !ok {
				continue
			}
			if suppressed > 0 {
				attrs = append(attrs, slog.Int("suppressed", suppressed))
			}
		}
		c.logger.LogAttrs(context.Background(), level, "librdkafka", attrs...)
	}
}

// levelOf converts a syslog level. What librdkafka calls an error, it retries.
func levelOf(syslog int) slog.Level {
	switch {
	case syslog <= 2:
		return slog.LevelError
	case syslog <= 4:
		return slog.LevelWarn
	case syslog <= 6:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}
