//go:build upgrade

package upgrade_test

import (
	"context"
	"slices"
	"time"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

func rollWithDefaults(s *scene) {
	s.roll("-work=5ms")
	expect.Equal(s.t, "lost, repeated and reordered", s.tally(s.deliveries(), byPartition), tally{})
}

func rollWithPgstore(s *scene) {
	db := s.database()
	s.roll("-work=2ms", "-postgres", db.url)
	expect.Equal(s.t, "lost, repeated and reordered", s.tally(s.deliveries(), byPartition), tally{})
	db.expectExactlyOnce()
}

// roll replaces three old pods while records flow, as Kubernetes does: it starts
// a new pod, and once that works it stops an old one.
func (s *scene) roll(flags ...string) {
	stopProducing := s.Run(func(ctx context.Context) error {
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
			s.produce(4*partitions, 3*partitions, partitions)
		}
		return nil
	})
	pods := []pod{s.start(s.old, flags...), s.start(s.old, flags...), s.start(s.old, flags...)}
	s.awaitWork(pods...)
	for range 3 {
		pods = append(pods, s.start(s.new, flags...))
		s.awaitWork(pods[3])
		s.awaitWork(pods...)
		pods[0].stop()
		pods = pods[1:]
		s.awaitWork(pods...)
	}
	stopProducing()
	s.awaitCommits()
	for _, p := range pods {
		p.stop()
	}
}

// awaitWork waits for a further delivery to each of pods, and from each partition.
func (s *scene) awaitWork(pods ...pod) {
	s.t.Helper()
	from := len(s.deliveries())
	await := func(what string, match func(delivery) bool) {
		s.t.Helper()
		testbed.Eventually(s.t, what, func() bool { return slices.ContainsFunc(s.deliveries()[from:], match) })
	}
	for _, p := range pods {
		await("a delivery to "+p.name, func(d delivery) bool { return d.pod == p.name })
	}
	for partition := range int32(partitions) {
		await("a delivery from each partition", func(d delivery) bool { return d.partition == partition })
	}
}
