// Package notelog logs and counts the notes of either engine.
package notelog

import (
	"log/slog"
	"time"

	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/telemetry"
)

var noteTexts = [note.Kinds]struct {
	level slog.Level
	text  string
	count string // what the note's Count counts
}{
	note.Retrying:       {slog.LevelWarn, "handler failed; retrying", "records"},
	note.Nacked:         {slog.LevelWarn, "handler met an outage; delivering again without using an attempt", "records"},
	note.Splitting:      {slog.LevelWarn, "batch failed for good; splitting it to find the bad records", "records"},
	note.Exhausted:      {slog.LevelWarn, "handler failed; no further attempt in place", ""},
	note.RecoveryFailed: {slog.LevelError, "recovery failed; the offset stays, and recovery is retried", ""},
	note.Parked:         {slog.LevelError, "record parked; it holds up its partition or key until it is skipped or delivered again", ""},
	note.Skipped:        {slog.LevelWarn, "record skipped by order, without handler or recoverer", ""},
	note.BreakerOpened:  {slog.LevelWarn, "breaker opened; the handler gets only probes until one meets no outage", ""},
	note.BreakerClosed:  {slog.LevelInfo, "breaker closed; calls are building up again", ""},
	note.Disregarded:    {slog.LevelWarn, "handler failed, but its record is acked, sought past or being handed over", ""},
	note.Abandoned:      {slog.LevelWarn, "DrainTimeout passed with calls or acks outstanding; their records will be repeated", "records"},
	note.CommitFailed:   {slog.LevelWarn, "commit failed", "partitions"},
	note.Full:           {slog.LevelWarn, "partition is full behind an unfinished record, and waits for it; a higher MaxInFlight or MaxInFlightBytes lets other keys go further", "records"},
	note.FullOfUnacked:  {slog.LevelWarn, "partition is full of unacked records, and waits; ack on a timer too, or raise MaxInFlight or MaxInFlightBytes", "records"},
	note.Deleted:        {slog.LevelWarn, "the broker deleted records before they were finished; those already polled are still handled, then reading goes on at the earliest", "offsets"},
	note.Rewound:        {slog.LevelWarn, "the position was out of range, beyond the end of the log; reading again from this offset", "offsets"},
	note.PassedOver:     {slog.LevelInfo, "passing over a retry or replay meant for another group", ""},
	note.Stale:          {slog.LevelWarn, "another member has claimed the partition in the offset store; asking Kafka who owns it", ""},
	note.AlsoFailed:     {slog.LevelError, "a further error while stopping", ""},
	note.Recreated:      {slog.LevelWarn, "the topic has been deleted and created again; reading the new one from its start", ""},
	note.Sought:         {slog.LevelInfo, "seeking", ""},
	note.SeekUndone:     {slog.LevelWarn, "the broker refused a send of a record from before a Seek, so the Seek is undone; reading again from this offset", ""},
	note.LocksLost:      {slog.LevelWarn, "record locks lost; the broker will deliver these records again", "records"},
	note.LastDelivery:   {slog.LevelWarn, "record is at its last delivery; the broker archives it unless this member finishes it", ""},
	note.Archived:       {slog.LevelError, "record is unfinished after its last delivery, so the broker archives it; read it with `harken tail --offset`, and send it again", ""},
	note.HookCutShort:   {slog.LevelInfo, "OnAssigned was cut short, because its partitions are being given up", ""},
}

// Write logs and counts one note.
func Write(n note.Note, log *logging.Logger, tel *telemetry.Telemetry) {
	t := noteTexts[n.Kind]
	var attrs []slog.Attr
	if n.Kind != note.BreakerOpened && n.Kind != note.BreakerClosed {
		attrs = logging.At(n.TopicPartition, n.Offset)
	}
	switch {
	case n.Kind == note.Deleted:
		attrs = append(attrs, slog.Int64("last_offset", n.Offset+n.Count-1), slog.Int64("earliest", n.Offset+n.Count))
	case n.Kind == note.Sought && n.Count > 0:
		attrs = append(attrs, slog.Int64("from", n.Offset-n.Count), slog.Int64("passed_over", n.Count))
	case n.Kind == note.Sought && n.Count < 0:
		attrs = append(attrs, slog.Int64("from", n.Offset-n.Count), slog.Int64("read_again", -n.Count))
	}
	if t.count != "" {
		attrs = append(attrs, slog.Int64(t.count, n.Count))
	}
	if n.Attempt > 0 {
		attrs = append(attrs, slog.Int("attempt", n.Attempt))
	}
	if n.Delay > 0 {
		attrs = append(attrs, slog.String("delay", n.Delay.Round(time.Microsecond).String()))
	}
	if n.Kind == note.Retrying || n.Kind == note.Nacked {
		tel.Count(telemetry.Retried, n.Topic, int(n.Count))
	}
	if n.Kind == note.Skipped {
		tel.Count(telemetry.Skipped, n.Topic, 1)
	}
	if n.Kind == note.Sought || n.Kind == note.Skipped || n.Kind == note.Archived { // it may be the only trace of what was passed over
		log.Always(t.level, t.text, n.Err, attrs...)
		return
	}
	log.Limited(t.level, t.text, n.Err, attrs...)
}
