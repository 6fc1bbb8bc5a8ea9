package membertest

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// A journal lists what happened, the containers' logs included. It is printed
// when a test fails.
type journal struct {
	mu    sync.Mutex
	start time.Time
	lines []string
}

func newJournal() *journal { return &journal{start: time.Now()} }

func (j *journal) add(format string, args ...any) {
	line := fmt.Sprintf("%12v ", time.Since(j.start).Round(time.Microsecond)) + fmt.Sprintf(format, args...)
	line = strings.ReplaceAll(line, "\n", " ") // a panic's stack
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

// matching returns the lines that have every one of parts.
func (j *journal) matching(parts ...string) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.lines), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func (j *journal) tail() string {
	lines := j.matching()
	return strings.Join(lines[max(len(lines)-*tailFlag, 0):], "\n")
}

func (j *journal) logger(process string) *slog.Logger {
	return slog.New(journalHandler{j, process, nil})
}

type journalHandler struct {
	journal *journal
	process string
	attrs   []slog.Attr
}

func (journalHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h journalHandler) WithGroup(string) slog.Handler          { return h }

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h journalHandler) Handle(_ context.Context, r slog.Record) error {
	h.journal.add("%s logs %v %s %v", h.process, r.Level, r.Message, slices.AppendSeq(slices.Clone(h.attrs), r.Attrs))
	return nil
}

// stuckGoroutines returns the stacks of the goroutines that are in a bubble.
func stuckGoroutines() string {
	all := make([]byte, 1<<20)
	stacks := strings.Split(string(all[:runtime.Stack(all, true)]), "\n\n")
	stacks = slices.DeleteFunc(stacks, func(stack string) bool { return !strings.Contains(stack, "synctest bubble") })
	return strings.Join(stacks[:min(len(stacks), 10)], "\n\n")
}
