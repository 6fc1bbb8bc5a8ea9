package service

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/integration/chaos/internal/journal"
	_ "github.com/harken/harken/internal/testing/testdriver" // follows HARKEN_TEST_DRIVER
	"github.com/harken/harken/pgstore"
)

// LastCommitFailed reports whether err, from Run, says that the stop could not
// commit. That is the right answer to a stop at a bad moment.
func LastCommitFailed(err error) bool { return strings.Contains(err.Error(), "the last commit failed") }

// Run is one consumer, from start to end. The number process is its own for
// good; slot is the place in the group that it takes over from its predecessor.
func Run(ctx context.Context, s Spec, process, slot int) error {
	j, err := journal.Open(s.Journal)
	if err != nil {
		return err
	}
	if !s.LateAcks { // else an ack may come after Run has returned, and the process's end closes the file
		defer j.Close()
	}
	h := &handler{Spec: s, recorder: &recorder{journal: j, process: process, topic: s.Name}}
	cfg := container.Config{
		Brokers: s.Brokers, Group: s.Name, Topics: []string{s.Name}, Properties: s.properties(slot),
		AckMode: s.AckMode, AckCount: s.AckCount, AckTime: s.AckTime, AsyncCommits: s.AsyncCommits,
		CommitTimeout: s.CommitTimeout, MaxPollRecords: s.MaxPollRecords, Workers: s.Workers, Ordering: s.Ordering,
		Concurrency: s.Concurrency, StartTimeout: time.Minute,
		ErrorHandler: errorhandler.Policy{
			Attempts: 3, Recover: h,
			BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(20 * time.Millisecond) },
		},
		TracerProvider: commitTracing{recorder: h.recorder},
		Logger:         slog.New(slog.NewTextHandler(os.Stderr, nil)).With("process", process),
	}
	if s.Shares() {
		cfg.GroupType, cfg.Driver = container.ShareGroup, franz.Driver()
	} else {
		cfg.Hooks = h.recorder.hooks()
	}
	if s.RetryTopics {
		cfg.ErrorHandler.Attempts, cfg.ErrorHandler.RetryTopics.Delays = 1, s.retryDelays()
	}
	if s.Batch {
		cfg.BatchHandler = h
	} else {
		cfg.Handler = h
	}
	if s.Job == Ledger {
		if h.pool, err = pgxpool.New(ctx, s.Postgres); err != nil {
			return err
		}
		defer h.pool.Close()
	}
	switch {
	case s.Job == Pipeline && s.ExactlyOnce:
		cfg.TransactionalID = "chaos"
	case s.Job == Ledger && s.ExactlyOnce:
		cfg.OffsetStore = pgstore.New(h.pool)
	case s.Job != Nothing: // nothing tells the container that its database is down
		cfg.ErrorHandler.Attempts = errorhandler.Forever
	}
	c, err := container.New(cfg)
	if err != nil {
		return err
	}
	return c.Run(ctx)
}
