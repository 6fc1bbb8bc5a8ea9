package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/integration/chaos/internal/servers"
	"github.com/harken/harken/integration/chaos/internal/service"
	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/testing/wiretap"
)

var (
	modes = []ackmode.Mode{
		ackmode.Record, ackmode.ManualImmediate, ackmode.Batch, ackmode.Manual,
		ackmode.Count, ackmode.CountTime, ackmode.Time, ackmode.Auto,
	}
	protocols = []service.Protocol{service.Eager, service.Cooperative, service.Consumer}
	shapes    = []struct {
		workers  int
		ordering container.Ordering
	}{{1, container.ByPartition}, {3, container.ByPartition}, {3, container.ByKey}, {3, container.Unordered}}
)

// recordsPerFault is several times what a mode may leave uncommitted.
func recordsPerFault(s service.Spec) int {
	if !s.AsyncCommits && (s.AckMode == ackmode.Record || s.AckMode == ackmode.ManualImmediate) {
		return 24
	}
	return 120
}

// killSpecs returns every ack mode with every shape and protocol, in an order
// of which the first 12 have every mode, and every shape with every protocol.
// The seed decides on batches, asynchronous commits and static membership.
func killSpecs(rng *rand.Rand) []service.Spec {
	var specs []service.Spec
	pairs := len(shapes) * len(protocols)
	for round := range modes {
		for pair := range pairs {
			shape := shapes[pair/len(protocols)]
			s := service.Spec{Ordering: shape.ordering, Protocol: protocols[pair%len(protocols)], Work: 5 * time.Millisecond, Flaky: 29, Poison: 101}
			s.AckMode, s.Workers, s.MaxPollRecords = modes[(round+pair*3)%len(modes)], shape.workers, 10
			s.Batch = rng.IntN(3) == 0 && s.AckMode != ackmode.Record
			s.AsyncCommits = rng.IntN(6) == 0 && s.AckMode != ackmode.Auto
			// The consumer protocol turns away the successor of a static member that was
			// killed. The cooperative one lets it in without a rebalance, so that a kill
			// between the two rounds of one leaves partitions without an owner.
			s.Static = rng.IntN(2) == 0 && s.Protocol == service.Eager
			if s.AckMode == ackmode.Count || s.AckMode == ackmode.CountTime {
				s.AckCount = 7
			}
			if s.AckMode == ackmode.CountTime || s.AckMode == ackmode.Time || s.AckMode == ackmode.Auto {
				s.AckTime = 100 * time.Millisecond
			}
			specs = append(specs, s)
		}
	}
	return specs
}

// wideSpecs returns containers with several members, retry topics and acks from
// other goroutines. The first two have all of those.
func wideSpecs() []service.Spec {
	specs := []service.Spec{
		{Protocol: service.Cooperative, Settings: settings{Workers: 1, Concurrency: 2, RetryTopics: true}},
		{Protocol: service.Eager, Ordering: container.ByKey, Settings: settings{Workers: 3, AckMode: ackmode.Manual, LateAcks: true}},
		{Protocol: service.Consumer, Settings: settings{Workers: 1, Concurrency: 3, AckMode: ackmode.ManualImmediate, LateAcks: true}},
		{Protocol: service.Eager, Static: true, Settings: settings{Workers: 3, Concurrency: 2, AckMode: ackmode.Record}},
		{Protocol: service.Consumer, Ordering: container.ByKey, Settings: settings{Workers: 3, Batch: true, RetryTopics: true}},
		{
			Protocol: service.Cooperative, Ordering: container.Unordered,
			Settings: settings{Workers: 3, Concurrency: 2, RetryTopics: true, AckMode: ackmode.Manual, LateAcks: true, AsyncCommits: true},
		},
	}
	for i := range specs {
		s := &specs[i]
		s.MaxPollRecords, s.Work, s.Flaky, s.Poison = 10, 5*time.Millisecond, 29, 101
	}
	return specs
}

func (h *harness) runKills(ctx context.Context, k *servers.Kafka) error {
	start := time.Now()
	specs, wide, kills, pause := killSpecs(h.random(0)), wideSpecs(), 11, 15*h.session
	if h.short {
		specs, wide, kills, pause = specs[:12], wide[:2], 5, 3*h.session
	}
	specs = append(specs, wide...)
	var faults injector
	faulting, endFaults := context.WithCancel(ctx)
	defer endFaults()
	clusterErr := make(chan error, 1)
	go func() { clusterErr <- faults.disturbCluster(ctx, faulting, k, h.random(1), pause) }()

	outcomes := make([]outcome, len(specs))
	var running sync.WaitGroup
	turns := make(chan struct{}, h.groups)
	for i, s := range specs {
		turns <- struct{}{}
		await.Sleep(ctx, h.session/2) // all at once they would swamp brokers that have just started
		rng := h.random(1000 + i)
		t := &trial{group: h.newGroup(k, fmt.Sprint("kills", i), s, 24), rng: rng, faults: shuffledFaults(rng, kills, (*trial).freeze, (*trial).stop)}
		t.records = recordsPerFault(s) * (len(t.faults) + 1)
		running.Go(func() {
			defer func() { <-turns }()
			outcomes[i] = t.play(ctx, func() (check.Report, error) { return h.killTrial(ctx, t, &faults, h.random(2000+i)) })
			if ctx.Err() == nil {
				logOutcome(outcomes[i])
			}
		})
	}
	running.Wait()
	endFaults()
	err := <-clusterErr
	return errors.Join(err, summariseKills(outcomes, &faults, since(start)))
}

func (h *harness) killTrial(ctx context.Context, t *trial, faults *injector, rng *rand.Rand) (check.Report, error) {
	proxy, err := wiretap.Start(wiretap.Config{Brokers: t.kafka.Brokers})
	if err != nil {
		return check.Report{}, err
	}
	defer proxy.Close()
	t.spec.Brokers = proxy.Addrs()

	var injecting sync.WaitGroup
	faulting, endFaults := context.WithCancel(ctx)
	injecting.Go(func() { faults.disturbNetwork(faulting, proxy, h.session, rng) })
	err = t.run(ctx)
	endFaults()
	injecting.Wait()
	if err != nil {
		return check.Report{}, err
	}
	return t.checkJournal(ctx)
}
