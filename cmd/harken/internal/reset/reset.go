// Package reset plans a move of a group's offsets, and carries it out.
package reset

import (
	"context"
	"fmt"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A Request asks to move a group in one topic.
type Request struct {
	Group, Topic string
	Partition    *int32 // nil for all
	To           Target
}

// A Plan is what a reset would do.
type Plan struct {
	Group string
	Moves []Move
	// Uncommitted are the partitions that a target from [By] leaves out, because
	// they have no commit to count from.
	Uncommitted []int32
}

// A Move is the change of one partition's commit.
type Move struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      *int64 `json:"from"`
	To        int64  `json:"to"`
	Note      string `json:"note,omitempty"`
}

// Effect says what the move does to the group's records.
func (m Move) Effect() string {
	switch {
	case m.From == nil:
		return "first commit"
	case m.To < *m.From:
		return fmt.Sprintf("repeats %d", *m.From-m.To)
	case m.To > *m.From:
		return fmt.Sprintf("skips %d", m.To-*m.From)
	}
	return "stays"
}

// NewPlan works out the moves for r. It changes nothing.
func NewPlan(ctx context.Context, c *cluster.Cluster, r Request) (Plan, error) {
	ps, err := c.ChoosePartitions(ctx, r.Topic, r.Partition)
	if err != nil {
		return Plan{}, err
	}
	var found map[listener.TopicPartition]int64
	if r.To.kind == moment {
		if found, err = c.OffsetsAt(ctx, r.To.n, ps); err != nil {
			return Plan{}, err
		}
	}
	spans, err := c.Spans(ctx, ps)
	if err != nil {
		return Plan{}, err
	}
	committed, err := c.Committed(ctx, r.Group)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Group: r.Group}
	for _, s := range spans {
		m := Move{Group: r.Group, Topic: s.Topic, Partition: s.Partition}
		from, ok := committed[s.TopicPartition]
		if ok {
			m.From = &from.Offset
		} else if r.To.kind == relative {
			plan.Uncommitted = append(plan.Uncommitted, s.Partition)
			continue
		}
		m.To, m.Note = r.To.in(s, from.Offset, found[s.TopicPartition])
		plan.Moves = append(plan.Moves, m)
	}
	return plan, nil
}

// Execute commits the moves. The broker refuses if the group has members.
func (p Plan) Execute(ctx context.Context, c *cluster.Cluster) error {
	// The new commits have no metadata: finished marks must not outlive a reset.
	offsets := make([]driver.Offset, len(p.Moves))
	for i, m := range p.Moves {
		offsets[i] = driver.Offset{TopicPartition: listener.TopicPartition{Topic: m.Topic, Partition: m.Partition}, Offset: m.To}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// Once the request is out, the operator needs to hear its answer.
	return c.Commit(context.WithoutCancel(ctx), p.Group, offsets...)
}
