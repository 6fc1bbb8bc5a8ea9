package membertest

import (
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
)

func TestARefusedSendThatUndoesASeekIsLogged(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.config(sendTo("missing"), "b")
		cfg.TransactionalID, cfg.AckMode, cfg.AckTime = "t", ackmode.Time, 10*time.Second
		cfg.ErrorHandler = errorhandler.Policy{Attempts: 1, Recover: errorhandler.Skip()}
		s.fill(b0, "old", 1)
		r := s.start(cfg)
		s.within(patience, "the delivery", func() bool { return len(s.values(b0)) == 1 })
		r.PausePartitions(b0)
		s.fill(b0, "passed", 2)
		expect.NoError(t, r.Seek(t.Context(), container.End(), b0))
		r.ResumePartitions(b0)
		s.caughtUp(patience, b0)
		r.stop()
		warnings := strings.ToLower(strings.Join(append(s.journal.matching("logs WARN"), s.journal.matching("logs ERROR")...), "\n"))
		if undone := len(s.values(b0)) > 1; undone && !strings.Contains(warnings, "seek") {
			t.Error("the seek was undone, and no warning says so")
		}
	})
}

func TestRetryableThatPanicsOnARefusedSendEndsRun(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.config(sendTo("missing"), "b")
		cfg.TransactionalID = "t"
		cfg.ErrorHandler = errorhandler.Policy{Retryable: func(error) bool { panic("no opinion") }, Recover: errorhandler.Skip()}
		s.fill(b0, "", 1)
		expect.Error(t, s.start(cfg).wait(), "Retryable", "no opinion")
		if committed, _ := s.Offsets(group, b0); committed > 0 {
			t.Errorf("offset %d is committed", committed)
		}
	})
}
