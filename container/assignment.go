package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure/topics"
)

// assigns reports whether the container chooses its partitions without a group.
func (s *settings) assigns() bool { return s.GroupType == NoGroup || len(s.Partitions) > 0 }

func comparePartitions(a, b TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// sourceTopics returns, in order, the topics of Topics or of Partitions.
func (s *settings) sourceTopics() []string {
	names := slices.Clone(s.Topics)
	for _, p := range s.Partitions {
		names = append(names, p.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// reads reports whether a partition of a source topic is one that the Config asks for.
func (s *settings) reads(p TopicPartition) bool {
	_, listed := slices.BinarySearchFunc(s.Partitions, p, comparePartitions)
	return listed || len(s.Partitions) == 0
}

// partitionsOf returns which partitions member number i reads if the container assigns
// them. A partition stays with its member whatever others come and go.
func (s *settings) partitionsOf(i int) func(TopicPartition) bool {
	return func(p TopicPartition) bool {
		n, listed := slices.BinarySearchFunc(s.Partitions, p, comparePartitions)
		if len(s.Partitions) == 0 {
			n, listed = int(crc32.ChecksumIEEE([]byte(p.Topic))%maxConcurrency)+int(p.Partition), true
		}
		return listed && n%s.Concurrency == i
	}
}

func (s *settings) checkAssignment(p *problems) {
	p.need(s.GroupType.known(), "GroupType is %v; use ConsumerGroup, NoGroup or ShareGroup", s.GroupType)
	p.need(s.StartAt.kind != byOffset || s.StartAt.at >= 0, "StartAt is offset %d; want 0 or more, or use Beginning or End", s.StartAt.at)
	for _, name := range s.Partitions {
		p.need(topics.Legal(name.Topic), "Partitions has the topic %q; %s", name.Topic, topicNameRule)
		p.need(name.Partition >= 0, "Partitions has number %d of %q; partitions are numbered from 0", name.Partition, name.Topic)
	}
}

// countPartitions returns the partition counts of the source topics, if the
// container assigns its partitions. Each of Partitions must exist.
func (s *settings) countPartitions(ctx context.Context, c driver.Cluster, sources []string) (map[string]int, error) {
	if !s.assigns() || len(sources) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	counts, err := c.Topics(ctx, sources...)
	if err != nil {
		return nil, fmt.Errorf("listing topics: %w", err)
	}
	var errs []error
	for _, p := range s.Partitions {
		if n := counts[p.Topic]; int(p.Partition) >= n {
			errs = append(errs, fmt.Errorf("topic %q has no partition %d, only 0 to %d; add it, or correct Partitions", p.Topic, p.Partition, n-1))
		}
	}
	return counts, errors.Join(errs...)
}
