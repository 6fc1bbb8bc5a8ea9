package lag

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/listener"
)

// A Selection names the group and the topic to look at. An empty name means all.
type Selection struct{ Group, Topic string }

// Sample returns a row for each selected partition that a group has committed or
// owns, for [Trend.Observe] to complete. A replay's group is left out unless it is named.
func Sample(ctx context.Context, c *cluster.Cluster, s Selection) ([]Row, error) {
	groups := []string{s.Group}
	if s.Group == "" {
		var err error
		if groups, err = c.Groups(ctx); err != nil {
			return nil, err
		}
	}
	var rows []Row
	for _, g := range groups {
		more, err := groupRows(ctx, c, g)
		if err != nil {
			return nil, err
		}
		rows = append(rows, slices.DeleteFunc(more, func(r Row) bool {
			return s.Topic != "" && r.Topic != s.Topic || s.Group == "" && deadletter.IsProgress(r.Metadata)
		})...)
	}
	if len(rows) == 0 {
		return nil, nil
	}
	topics := map[string]bool{}
	for _, r := range rows {
		topics[r.Topic] = true
	}
	// The ends are read after the commits, so that no commit seems to lie past its end.
	ends, err := c.Ends(ctx, slices.Collect(maps.Keys(topics)))
	for i, r := range rows {
		if end, ok := ends[listener.TopicPartition{Topic: r.Topic, Partition: r.Partition}]; ok && end >= 0 {
			rows[i].End = &end
		}
	}
	return rows, err
}

// groupRows returns a row for each partition that a group has committed or owns.
func groupRows(ctx context.Context, c *cluster.Cluster, group string) ([]Row, error) {
	members, err := c.Members(ctx, group)
	if err != nil {
		return nil, err
	}
	committed, err := c.Committed(ctx, group)
	if err != nil {
		return nil, err
	}
	byPartition := map[listener.TopicPartition]Row{}
	for p, o := range committed {
		byPartition[p] = Row{Committed: &o.Offset, Metadata: o.Metadata}
	}
	for _, m := range members {
		for _, p := range m.Partitions {
			r := byPartition[p]
			r.Owner, r.Host = m.ID, m.Host
			byPartition[p] = r
		}
	}
	var rows []Row
	now := time.Now().UTC()
	for p, r := range byPartition {
		r.Time, r.Group, r.Topic, r.Partition = now, group, p.Topic, p.Partition
		rows = append(rows, r)
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return rows, nil
}
