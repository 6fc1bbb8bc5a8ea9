package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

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
	sink sink
}

// find answers the engine's queries, trying for as long as their partitions are
// ours. They go together at first, and each on its own after a failure, so that
// a partition without a leader, or a locked row, holds up no other.
func (f *finder) find(qs []engine.Query) {
	backOff := requestBackOff()
	gone := func(q engine.Query) bool { return q.Partition.Context().Err() != nil }
	for {
		found, err := f.askKafka(qs)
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
			f.mon.fail(fmt.Errorf("finding where to start reading: %w", err))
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
		select {
		case <-time.After(backOff.NextBackOff()):
		case <-p.Context().Done():
			return
		}
	}
}

func (f *finder) askKafka(qs []engine.Query) ([]engine.Position, error) {
	ctx, cancel := context.WithTimeout(f.life, findTimeout)
	defer cancel()
	names := make([]listener.TopicPartition, len(qs))
	for i, q := range qs {
		names[i] = q.Partition.TopicPartition
	}
	committed, err := f.cfg.Consumer.Committed(ctx, names)
	if err != nil {
		return nil, err
	}
	found := make([]engine.Position, len(qs))
	var atEnd []*engine.Position
	names = nil
	for i, q := range qs {
		found[i] = engine.Position{Query: q, Committed: committed[i], Start: committed[i].Offset}
		if q.Seek != driver.None {
			found[i].Start = q.Seek
		} else if f.cfg.Latest && found[i].Start == driver.None {
			atEnd, names = append(atEnd, &found[i]), append(names, q.Partition.TopicPartition)
		}
	}
	if atEnd == nil {
		return found, nil
	}
	at := driver.Latest
	if f.cfg.LookBack > 0 {
		at = max(time.Now().Add(-f.cfg.LookBack).UnixMilli(), 0)
	}
	ends, err := f.cfg.Consumer.OffsetsAt(ctx, at, names)
	for i, end := range ends {
		atEnd[i].Start = end
	}
	return found, err
}
