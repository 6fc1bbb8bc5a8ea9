package fakedriver

import (
	"cmp"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A group is the coordinator's side of the classic protocol. A rebalance waits
// until every member has joined, and then starts a new generation.
type group struct {
	k           *Cluster
	name        string
	members     []*consumer
	generation  int
	rebalancing bool
	divided     []listener.TopicPartition // among the present generation
	offsets     map[listener.TopicPartition]driver.Offset
}

func (k *Cluster) group(name string) *group {
	if k.groups[name] == nil {
		k.groups[name] = &group{k: k, name: name, offsets: map[listener.TopicPartition]driver.Offset{}}
	}
	return k.groups[name]
}

// noticeTopics rebalances the groups whose partitions have changed.
func (k *Cluster) noticeTopics() {
	for _, g := range k.groups {
		if !slices.Equal(g.divided, g.partitions()) {
			g.rebalancing = true
		}
	}
}

func (g *group) has(c *consumer) bool { return slices.Contains(g.members, c) }

// join adds c if it is new, and fences an earlier member with its instance id.
func (g *group) join(c *consumer) {
	if !g.has(c) {
		if i := slices.IndexFunc(g.members, func(m *consumer) bool { return m.instance == c.instance }); i >= 0 && c.instance != "" {
			g.members[i].fail(Refusal(driver.FencedInstanceID, ""))
			g.members = slices.Delete(g.members, i, i+1)
		}
		g.members = append(g.members, c)
	}
	c.joining, g.rebalancing = true, true
	g.complete()
}

func (g *group) remove(c *consumer) {
	if g.has(c) {
		g.members, g.rebalancing = without(g.members, c), true
		g.complete()
	}
}

// complete ends the rebalance if every member has joined. A partition that
// another member still has goes to nobody, until that one joins again without it.
func (g *group) complete() {
	if slices.ContainsFunc(g.members, func(m *consumer) bool { return !m.joining }) {
		return
	}
	g.generation++
	g.rebalancing, g.divided = false, g.partitions()
	for _, m := range g.members {
		m.joining, m.offer = false, &offer{generation: g.generation}
	}
	for i, p := range g.divided {
		readers := slices.DeleteFunc(slices.Clone(g.members), func(m *consumer) bool { return !slices.Contains(m.topics, p.Topic) })
		to := readers[i%len(readers)]
		if !slices.ContainsFunc(g.members, func(m *consumer) bool { return m != to && m.positions[p] != nil }) {
			to.offer.partitions = append(to.offer.partitions, p)
		}
	}
}

// An offer is a member's share of a generation.
type offer struct {
	generation int
	partitions []listener.TopicPartition
}

func (g *group) partitions() (ps []listener.TopicPartition) {
	for _, m := range g.members {
		for _, name := range m.topics {
			ps = append(ps, g.k.partitionsOf(name)...)
		}
	}
	slices.SortFunc(ps, byName)
	return slices.Compact(ps)
}

func byName(a, b listener.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// A membership is a consumer's generation at one moment.
type membership struct {
	consumer   *consumer
	generation int
}

func (m membership) Group() string { return m.consumer.group.name }

// check returns why the coordinator refuses m's offsets, or nil.
func (m membership) check() error {
	switch c, g := m.consumer, m.consumer.group; {
	case c.rebalancer == nil && len(g.members) == 0:
		return nil
	case !g.has(c):
		return Refusal(driver.UnknownMemberID, "")
	case m.generation != g.generation:
		return Refusal(driver.IllegalGeneration, "")
	}
	return nil
}

func (g *group) committed(p listener.TopicPartition) driver.Offset {
	if o, ok := g.offsets[p]; ok {
		return o
	}
	return driver.Offset{TopicPartition: p, Offset: driver.None, Epoch: driver.None}
}

// refusal returns why o cannot be stored, or nil.
func (g *group) refusal(o driver.Offset) error {
	switch _, exists := g.k.log(o.TopicPartition); {
	case g.k.forbidden[o.Topic]:
		return Refusal(driver.TopicAuthorizationFailed, o.Topic)
	case !exists:
		return Refusal(driver.UnknownTopicOrPartition, o.Topic)
	case len(o.Metadata) > 4096:
		return Refusal(driver.OffsetMetadataTooLarge, o.Topic)
	}
	return nil
}

// store commits those of offsets that neither refused nor the broker refuses.
func (g *group) store(by Client, offsets []driver.Offset, refused map[listener.TopicPartition]error) error {
	failure := &driver.CommitError{Refused: map[listener.TopicPartition]error{}}
	var stored []driver.Offset
	for _, o := range offsets {
		if err := cmp.Or(refused[o.TopicPartition], g.refusal(o)); err != nil {
			failure.Refused[o.TopicPartition], failure.Err = err, cmp.Or(failure.Err, err)
			continue
		}
		o.TopicID = driver.TopicID{}
		g.offsets[o.TopicPartition], stored = o, append(stored, o)
	}
	if stored != nil {
		g.k.emit(Event{Kind: Stored, Client: by, Offsets: stored})
	}
	if failure.Err != nil {
		return failure
	}
	return nil
}
