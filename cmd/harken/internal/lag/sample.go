package lag

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A Selection names the group and the topic to look at. An empty name means all.
type Selection struct{ Group, Topic string }

// groupsAtOnce is how many groups are asked about at a time.
const groupsAtOnce = 16

// A Group is what one look at a group has found.
type Group struct {
	Name    string
	Members int
	// Share says that its offsets, or a partition with several owners, show it to be a share group.
	Share bool
	// Rows has one for each selected partition that the group has committed or owns.
	Rows []Row
	// Err says why the cluster refuses to tell of this group, or of a topic of its. The rest is then empty.
	Err error
}

// Sample returns the rows of a [Survey], for [Trend.Observe] to complete. It fails if one group does.
func Sample(ctx context.Context, c *cluster.Cluster, s Selection) ([]Row, error) {
	groups, err := Survey(ctx, c, s)
	var rows []Row
	for _, g := range groups {
		rows, err = append(rows, g.Rows...), cmp.Or(err, g.Err)
	}
	return rows, err
}

// Survey looks at the selected groups, and returns them by name. A replay's group is left
// out unless it is named.
func Survey(ctx context.Context, c *cluster.Cluster, s Selection) ([]Group, error) {
	names := []string{s.Group}
	if s.Group == "" {
		var err error
		if names, err = c.Groups(ctx); err != nil {
			return nil, err
		}
	}
	groups := make([]Group, len(names))
	looks, looking := errgroup.WithContext(ctx)
	looks.SetLimit(groupsAtOnce)
	for i, name := range names {
		looks.Go(func() error {
			g, err := look(looking, c, name)
			if groups[i] = g; driver.ClassOf(err) == driver.Retriable {
				return err // every further group would take as long to fail
			}
			groups[i].Err = err
			return nil
		})
	}
	if err := looks.Wait(); err != nil {
		return nil, err
	}
	groups = slices.DeleteFunc(groups, func(g Group) bool { return s.Group == "" && g.isReplay() })
	for i, g := range groups {
		groups[i].Rows = slices.DeleteFunc(g.Rows, func(r Row) bool { return s.Topic != "" && r.Topic != s.Topic })
	}
	// The ends are read after the commits, so that no commit seems to lie past its end.
	return groups, addEnds(ctx, c, groups)
}

func (g Group) isReplay() bool {
	return slices.ContainsFunc(g.Rows, func(r Row) bool { return deadletter.IsProgress(r.Metadata) })
}

func addEnds(ctx context.Context, c *cluster.Cluster, groups []Group) error {
	topics := map[string]bool{}
	for _, g := range groups {
		for _, r := range g.Rows {
			topics[r.Topic] = true
		}
	}
	if len(topics) == 0 {
		return nil
	}
	described, err := c.Describe(ctx, slices.Collect(maps.Keys(topics))...)
	if err != nil {
		return err
	}
	ends, err := c.EndsOf(ctx, described)
	for n, g := range groups {
		for i, r := range g.Rows {
			if err := described[r.Topic].Err; err != nil {
				groups[n] = Group{Name: g.Name, Err: err}
				break
			}
			if end, ok := ends[listener.TopicPartition{Topic: r.Topic, Partition: r.Partition}]; ok && end >= 0 {
				g.Rows[i].End = &end
			}
		}
	}
	return err
}

// look returns a group with all its rows, which lack their ends.
func look(ctx context.Context, c *cluster.Cluster, group string) (Group, error) {
	members, err := c.Members(ctx, group)
	if err != nil {
		return Group{Name: group}, err
	}
	offsets, err := c.Offsets(ctx, group)
	if err != nil {
		return Group{Name: group}, err
	}
	byPartition := map[listener.TopicPartition]Row{}
	for p, o := range offsets.Committed {
		r := Row{Committed: &o.Offset, Metadata: o.Metadata}
		if n, ok := offsets.Unfinished[p]; ok && n != driver.None {
			r.unfinished = &n
		}
		byPartition[p] = r
	}
	owners, share := map[listener.TopicPartition]int{}, len(offsets.Unfinished) > 0
	for _, m := range members {
		for _, p := range m.Partitions {
			r := byPartition[p]
			r.Owner, r.Host, r.Client = m.ID, m.Host, cmp.Or(m.InstanceID, m.ClientID)
			if owners[p]++; owners[p] > 1 {
				r.Owner, share = display.Count(owners[p], "member"), true
				r.Host, r.Client = "", r.Owner
			}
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
	return Group{Name: group, Members: len(members), Share: share, Rows: rows}, nil
}
