package member

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// Each kind of line may appear logBurst times in a logWindow. The rest are counted.
const (
	logBurst  = 20
	logWindow = 10 * time.Second
)

// The kinds of line that are not the engine's notes.
const (
	clientError = engine.NoteKinds + iota
	policyError
	published
	unlimited
)

var noteTexts = [engine.NoteKinds]struct {
	level slog.Level
	text  string
	count string // what the note's Count counts
}{
	engine.Retrying:       {slog.LevelWarn, "handler failed; retrying", "records"},
	engine.Nacked:         {slog.LevelWarn, "handler met an outage; delivering again without using an attempt", "records"},
	engine.Splitting:      {slog.LevelWarn, "batch failed for good; splitting it to find the bad records", "records"},
	engine.Exhausted:      {slog.LevelWarn, "handler failed; no further attempt in place", ""},
	engine.RecoveryFailed: {slog.LevelError, "recovery failed; the offset stays, and recovery is retried", ""},
	engine.Disregarded:    {slog.LevelWarn, "handler failed, but its record is acked, sought past or being handed over", ""},
	engine.Abandoned:      {slog.LevelWarn, "DrainTimeout passed with calls or acks outstanding; their records will be repeated", "records"},
	engine.CommitFailed:   {slog.LevelWarn, "commit failed", "partitions"},
	engine.Full:           {slog.LevelWarn, "partition is full behind an unfinished record, and waits for it; a higher MaxInFlight or MaxInFlightBytes lets other keys go further", "records"},
	engine.FullOfUnacked:  {slog.LevelWarn, "partition is full of unacked records, and waits; ack on a timer too, or raise MaxInFlight or MaxInFlightBytes", "records"},
	engine.Deleted:        {slog.LevelWarn, "the broker deleted records before they were finished; those already polled are still handled, then reading goes on at the earliest", "offsets"},
	engine.Rewound:        {slog.LevelWarn, "the position was out of range, beyond the end of the log; reading again from this offset", "offsets"},
	engine.PassedOver:     {slog.LevelInfo, "passing over a retry or replay meant for another group", ""},
	engine.Stale:          {slog.LevelWarn, "another member has claimed the partition in the offset store; asking Kafka who owns it", ""},
	engine.AlsoFailed:     {slog.LevelError, "a further error while stopping", ""},
}

// tell logs and counts a note.
func (m *Member) tell(n engine.Note) {
	t := noteTexts[n.Kind]
	attrs := place(n.TopicPartition, n.Offset)
	if n.Kind == engine.Deleted {
		attrs = append(attrs, slog.Int64("last_offset", n.Offset+n.Count-1), slog.Int64("earliest", n.Offset+n.Count))
	}
	if t.count != "" {
		attrs = append(attrs, slog.Int64(t.count, n.Count))
	}
	if n.Attempt > 0 {
		attrs = append(attrs, slog.Int("attempt", n.Attempt))
	}
	if n.Delay > 0 {
		attrs = append(attrs, slog.Duration("delay", n.Delay))
	}
	if n.Kind == engine.Retrying || n.Kind == engine.Nacked {
		m.cfg.Telemetry.Count(telemetry.Retried, n.Topic, int(n.Count))
	}
	m.log.limited(n.Kind, t.level, t.text, n.Err, attrs...)
}

func place(p listener.TopicPartition, offset int64) []slog.Attr {
	if p.Topic == "" {
		return nil
	}
	attrs := []slog.Attr{slog.String("topic", p.Topic), slog.Int("partition", int(p.Partition))}
	if offset >= 0 {
		attrs = append(attrs, slog.Int64("offset", offset))
	}
	return attrs
}

// A logger keeps a storm of failures from flooding the log, and remembers the last error.
type logger struct {
	*slog.Logger

	mu      sync.Mutex
	since   time.Time
	kinds   [unlimited]tally
	lastErr error
	lastAt  time.Time
}

type tally struct {
	lines int
	text  string
}

func newLogger(l *slog.Logger) *logger { return &logger{Logger: l, since: time.Now()} }

func (l *logger) limited(kind engine.NoteKind, level slog.Level, text string, err error, attrs ...slog.Attr) {
	l.mu.Lock()
	if err != nil {
		l.lastErr, l.lastAt = err, time.Now()
	}
	over := false
	if kind != unlimited {
		l.kinds[kind] = tally{l.kinds[kind].lines + 1, text}
		over = l.kinds[kind].lines > logBurst
	}
	l.mu.Unlock()
	if over {
		return
	}
	if err != nil {
		attrs = append(attrs, slog.Any("error", err))
	}
	if p, ok := errors.AsType[*listener.PanicError](err); ok {
		attrs = append(attrs, slog.String("stack", string(p.Stack)))
	}
	l.LogAttrs(context.Background(), level, text, attrs...)
}

// flush ends the window if it is over, or now, and says what was left out.
func (l *logger) flush(now bool) {
	l.mu.Lock()
	var kinds [unlimited]tally
	if now || time.Since(l.since) >= logWindow {
		kinds, l.kinds, l.since = l.kinds, kinds, time.Now()
	}
	l.mu.Unlock()
	for _, k := range kinds {
		if k.lines > logBurst {
			l.Warn("similar lines were left out of the log", "like", k.text, "lines", k.lines-logBurst)
		}
	}
}

func (l *logger) last() (time.Time, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastAt, l.lastErr
}
