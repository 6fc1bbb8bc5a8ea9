package member

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

// locateTimeout bounds one try at asking Kafka where partitions start.
const locateTimeout = 30 * time.Second

// locate answers the engine's queries, trying for as long as their partitions
// are ours. They go together at first, and each on its own after a failure, so
// that a partition without a leader, or a locked row, holds up no other.
func (m *Member) locate(qs []engine.Query) {
	pause := persistentBackOff()
	gone := func(q engine.Query) bool { return q.Partition.Context().Err() != nil }
	for {
		ls, err := m.tryLocate(qs)
		qs = slices.DeleteFunc(qs, gone)
		switch {
		case err == nil:
			m.do(func(now engine.Time) { m.eng.Located(ls, now) })
			return
		case len(qs) == 0:
			return
		case driver.ClassOf(err).EndsClient():
			m.Fail(fmt.Errorf("finding where to start reading: %w", err))
			return
		case len(qs) > 1:
			m.do(func(engine.Time) {
				for _, q := range qs {
					m.spawn(func() { m.locate([]engine.Query{q}) })
				}
			})
			return
		}
		p := qs[0].Partition
		m.log.limited(clientError, slog.LevelWarn, "cannot find where to start reading; trying again", err, place(p.TopicPartition, driver.None)...)
		select {
		case <-time.After(pause.NextBackOff()):
		case <-p.Context().Done():
			return
		}
	}
}

func (m *Member) tryLocate(qs []engine.Query) ([]engine.Location, error) {
	ls, err := m.askKafka(qs)
	for i := 0; err == nil && m.cfg.Store != nil && i < len(ls); i++ {
		err = m.claim(&ls[i])
	}
	return ls, err
}

func (m *Member) askKafka(qs []engine.Query) ([]engine.Location, error) {
	ctx, cancel := context.WithTimeout(m.background, locateTimeout)
	defer cancel()
	names := make([]listener.TopicPartition, len(qs))
	for i, q := range qs {
		names[i] = q.Partition.TopicPartition
	}
	committed, err := m.cfg.Consumer.Committed(ctx, names)
	if err != nil {
		return nil, err
	}
	ls := make([]engine.Location, len(qs))
	var atEnd []*engine.Location
	names = nil
	for i, q := range qs {
		ls[i] = engine.Location{Query: q, Committed: committed[i], Start: committed[i].Offset}
		if q.Seek != driver.None {
			ls[i].Start = q.Seek
		} else if m.cfg.Latest && ls[i].Start == driver.None {
			atEnd, names = append(atEnd, &ls[i]), append(names, q.Partition.TopicPartition)
		}
	}
	if atEnd == nil {
		return ls, nil
	}
	ends, err := m.cfg.Consumer.OffsetsAt(ctx, driver.Latest, names)
	for i, end := range ends {
		atEnd[i].Start = end
	}
	return ls, err
}

// claim takes a partition's row in the offset store, whose offset then wins
// over Kafka's, unless the user seeks.
func (m *Member) claim(l *engine.Location) error {
	ctx, store := l.Partition.Context(), m.cfg.Store
	l.Owner = rand.Text()
	claim := offsetstore.Claim{Group: m.cfg.Group, TopicPartition: l.Partition.TopicPartition, Owner: l.Owner}
	err := guard(func() error {
		stored, err := store.Claim(ctx, claim, l.Start)
		switch {
		case err != nil:
			return err
		case l.Seek == driver.None || l.Seek == stored:
			l.Start = stored
			return nil
		}
		return store.Move(ctx, claim, stored, l.Seek, func(context.Context) error { return nil })
	})
	if err == nil || ctx.Err() != nil || is[*listener.NackError](err) || errors.Is(err, offsetstore.ErrStale) {
		return err
	}
	return &driver.Error{Class: driver.Misconfigured, Err: fmt.Errorf("claiming %v in the offset store: %w", claim.TopicPartition, err)}
}
