package rdkafka

import (
	"context"
	"log/slog"
	"regexp"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Within one window a line is logged once, and only so many lines are.
const (
	logWindow = 30 * time.Second
	logLines  = 100
)

// varying matches what differs between two reports of the same trouble.
var varying = regexp.MustCompile(`\[thrd:[^]]*\]: |\d+ ?ms|, \d+ identical error\(s\) suppressed`)

// A sieve holds back repeated log lines.
type sieve struct {
	opened time.Time
	seen   map[string]bool
	held   int
}

// admit reports whether to log a line and, if so, how many were held back
// since the last one.
func (s *sieve) admit(now time.Time, line string) (held int, ok bool) {
	if now.Sub(s.opened) >= logWindow {
		s.opened, s.seen = now, map[string]bool{}
	}
	key := varying.ReplaceAllString(line, "")
	if s.seen[key] || len(s.seen) >= logLines {
		s.held++
		return 0, false
	}
	s.seen[key] = true
	held, s.held = s.held, 0
	return held, true
}

// relayLog passes librdkafka's log on, until the channel is closed.
func (l *link) relayLog() {
	var repeats sieve
	for e := range l.logs {
		// A client that is slow to close must not write to a log that its owner is done with.
		if e.Tag == "CONFWARN" || l.life.Err() != nil {
			continue
		}
		if e.Tag == "FAIL" && e.Level < 7 {
			// Some failures to connect are logged without an error event.
			l.noteFailure(kafka.NewError(kafka.ErrTransport, e.Message, false), false)
		}
		attrs := []slog.Attr{slog.String("client", e.Name), slog.String("tag", e.Tag), slog.String("detail", printable(e.Message))}
		level := levelOf(e.Level)
		if level > slog.LevelDebug { // debug lines come only when asked for
			held, ok := repeats.admit(e.Timestamp, e.Message)
			if !ok {
				continue
			}
			if held > 0 {
				attrs = append(attrs, slog.Int("suppressed", held))
			}
		}
		l.logger.LogAttrs(context.Background(), level, "librdkafka", attrs...)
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
