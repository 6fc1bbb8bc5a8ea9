// Package dlt reads, searches and replays a dead-letter topic. Package deadletter has the
// decisions, and this one the I/O.
package dlt

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
)

// DefaultJournal is the prefix of the groups that record what has been replayed.
const DefaultJournal = "harken-replay"

// groupsAtOnce is how many of a journal's groups are read at a time.
const groupsAtOnce = 16

// A Selection is the dead letters that an operator asks for.
type Selection struct {
	Topic, Journal string
	Filter         deadletter.Filter
}

// Spans returns the offsets that may hold selected letters, as they are now.
func (s Selection) Spans(ctx context.Context, c *cluster.Cluster) ([]cluster.Span, error) {
	ps, err := c.ChoosePartitions(ctx, s.Topic, s.Filter.Partition)
	if err != nil {
		return nil, err
	}
	spans, err := c.Spans(ctx, ps)
	return narrow(spans, s.Filter), err
}

// narrow returns the parts of spans that f's partition and offset allow.
func narrow(spans []cluster.Span, f deadletter.Filter) (narrowed []cluster.Span) {
	for _, s := range spans {
		if at := f.Offset; at != nil && s.First <= *at && *at < s.End {
			s.First, s.End = *at, *at+1
		} else if at != nil {
			s.End = s.First
		}
		if f.Partition == nil || *f.Partition == s.Partition {
			narrowed = append(narrowed, s)
		}
	}
	return narrowed
}

func offsetsIn(spans []cluster.Span) (n int64) {
	for _, s := range spans {
		n += s.End - s.First
	}
	return n
}

func (s Selection) journal() deadletter.Journal {
	return deadletter.Journal{Name: s.Journal, Topic: s.Topic}
}

// History returns what earlier replays of the topic have sent.
func (s Selection) History(ctx context.Context, c *cluster.Cluster) (*deadletter.History, error) {
	id, err := c.TopicID(ctx, s.Topic)
	if err != nil {
		return nil, err
	}
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, err
	}
	var adding sync.Mutex
	history := &deadletter.History{TopicID: id}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(groupsAtOnce)
	for _, group := range slices.DeleteFunc(groups, func(g string) bool { return !s.journal().Holds(g) }) {
		reads.Go(func() error {
			offsets, err := c.Committed(ctx, group)
			adding.Lock()
			defer adding.Unlock()
			for _, o := range offsets {
				if err := history.Add(o); err != nil {
					return fmt.Errorf("group %q records a replay, but %w; delete that group, or start afresh with another --journal", group, err)
				}
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return history, nil
}
