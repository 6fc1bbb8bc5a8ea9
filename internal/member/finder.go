package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/listener"
)

// findTimeout bounds one try at asking Kafka where partitions start.
const findTimeout = 30 * time.Second

// A finder finds out where partitions start.
type finder struct {
	*shared
	sink    sink
	watcher *watcher
}

// find answers the engine's queries, trying for as long as their partitions are
// ours. They go together at first, and each on its own after a failure, so that
// a partition without a leader, or a locked row, holds up no other.
func (f *finder) find(qs []engine.Query) {
	backOff := requestBackOff()
	gone := func(q engine.Query) bool { return q.Partition.Context().Err() != nil }
	for {
		found, err := f.askKafka(qs)
		if err == nil {
			err = f.confirmTopics(found)
		}
		for i := 0; err == nil && i < len(found); i++ {
			err = f.sink.claim(&found[i])
		}
		qs = slices.DeleteFunc(qs, gone)
		_, storeFailed := errors.AsType[*storeError](err)
		switch {
		case err == nil:
			f.mon.do(func(e *engine.Engine, now clock.Time) { e.PositionsFound(found, now) })
			return
		case len(qs) == 0:
			return
		case storeFailed, driver.ClassOf(err).EndsClient():
			f.mon.do(func(e *engine.Engine, now clock.Time) {
				end := e.ClientEnded
				if storeFailed {
					end = e.Fail
				}
				end(fmt.Errorf("finding where to start reading: %w", err), now)
			})
			return
		case len(qs) > 1:
			f.mon.do(func(*engine.Engine, clock.Time) {
				for _, q := range qs {
					f.mon.spawn(func() { f.find([]engine.Query{q}) })
				}
			})
			return
		}
		p := qs[0].Partition
		f.log.Limited(slog.LevelWarn, "cannot find where to start reading; trying again", err, logging.At(p.TopicPartition, driver.None)...)
		if !await.Sleep(p.Context(), backOff.NextBackOff()) {
			return
		}
	}
}

func (f *finder) askKafka(qs []engine.Query) ([]engine.Position, error) {
	ctx, cancel := context.WithTimeout(f.life, findTimeout)
	defer cancel()
	names := make([]listener.TopicPartition, len(qs))
	topicNames := make([]string, len(qs))
	for i, q := range qs {
		names[i], topicNames[i] = q.Partition.TopicPartition, q.Partition.Topic
	}
	// The topics come first. A commit that is read after them cannot be taken for
	// that of a newer topic than its own.
	topics, err := f.watcher.describe(ctx, distinct(topicNames))
	if err != nil {
		return nil, err
	}
	for _, name := range topicNames {
		if err := topics[name].Err; err != nil {
			return nil, err
		}
	}
	committed, err := f.sink.committed(ctx, names)
	if err != nil {
		return nil, err
	}
	found := make([]engine.Position, len(qs))
	var unstarted []*engine.Position
	names = nil
	for i, q := range qs {
		topic := topics[q.Partition.Topic]
		switch found[i] = q.Answer(topic, committed[i]); {
		case found[i].Start != driver.None:
		case f.wasRecreated(q.Partition.Topic, topic.ID):
			// The commits went with the old topic. auto.offset.reset would skip records.
			found[i].Start, found[i].Recreated = 0, true
		case f.cfg.StartAt != nil:
			unstarted, names = append(unstarted, &found[i]), append(names, q.Partition.TopicPartition)
		}
	}
	if unstarted == nil {
		return found, nil
	}
	starts, err := f.cfg.StartAt(ctx, f.Consumer, names)
	for i, start := range starts {
		unstarted[i].Start = start
	}
	return found, err
}

// confirmTopics fails if a topic has been created again since the positions were asked
// for, which may be long ago. An offset store would take a claim with the old id for
// news of yet another topic, and reset a row that a later owner has moved on.
func (f *finder) confirmTopics(found []engine.Position) error {
	ctx, cancel := context.WithTimeout(f.life, findTimeout)
	defer cancel()
	names := make([]string, len(found))
	for i, at := range found {
		names[i] = at.Partition.Topic
	}
	topics, err := f.watcher.describe(ctx, distinct(names))
	if err != nil {
		return err
	}
	for _, at := range found {
		if name := at.Partition.Topic; topics[name].Err != nil || at.Topic.ID.Differs(topics[name].ID) {
			return cmp.Or[error](topics[name].Err, &recreatedError{name})
		}
	}
	return nil
}
