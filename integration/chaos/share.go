package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/integration/chaos/internal/servers"
	"github.com/harken/harken/integration/chaos/internal/service"
)

const (
	shareProcesses  = 3
	shareKills      = 100
	shortShareKills = 4
	recordsPerKill  = 1000
)

// A shareCase is a share group, and the number of partitions in its topic.
type shareCase struct {
	service.Spec
	partitions int32
}

// shareCases has fewer partitions than members, and more. Its last group acks too
// early, and so must lose records.
func shareCases() []shareCase {
	cases := []shareCase{
		{service.Spec{Settings: settings{Workers: 16}}, 1},
		{service.Spec{Settings: settings{Workers: 8, Batch: true}}, 2},
		{service.Spec{Settings: settings{Workers: 16, AckMode: ackmode.Manual, LateAcks: true}}, partitions},
		{service.Spec{Settings: settings{Workers: 16, AckMode: ackmode.ManualImmediate}, EarlyAcks: true}, 1},
	}
	for i := range cases {
		s := &cases[i].Spec
		s.GroupType, s.Ordering, s.MaxPollRecords = container.ShareGroup, container.Unordered, 10
		s.Work, s.Flaky, s.Poison, s.Slow = 5*time.Millisecond, 29, 101, 97
	}
	return cases
}

func (h *harness) runShare(ctx context.Context, k *servers.Kafka) error {
	start := time.Now()
	var faults injector
	faulting, endFaults := context.WithCancel(ctx)
	defer endFaults()
	var clusterErr error
	var injecting, running sync.WaitGroup
	if h.restarts {
		injecting.Go(func() { clusterErr = faults.disturbCluster(ctx, faulting, k, h.random(5000), 5*h.session) })
	}
	cases := shareCases()
	outcomes := make([]outcome, len(cases))
	for i, c := range cases {
		kills, rng := shareKills, h.random(5001+i)
		if h.short || c.EarlyAcks {
			kills = shortShareKills
		}
		t := &trial{
			group: h.newGroup(k, fmt.Sprint("share", i), c.Spec, 200), rng: rng,
			processes: shareProcesses, records: kills * recordsPerKill, faults: shuffledFaults(rng, kills),
		}
		t.partitions = c.partitions
		running.Go(func() {
			outcomes[i] = t.play(ctx, func() (check.Report, error) { return shareTrial(ctx, t) })
			logOutcome(outcomes[i])
		})
	}
	running.Wait()
	endFaults()
	injecting.Wait()
	if h.restarts {
		log.Printf("%d brokers killed, %d restarted cleanly, %d moves of all coordinators", faults.crashes.Load(), faults.restarts.Load(), faults.moves.Load())
	}
	return errors.Join(clusterErr, summariseShare(outcomes, since(start)))
}

func shareTrial(ctx context.Context, t *trial) (r check.Report, err error) {
	if err := t.kafka.SetShareTimeouts(ctx, t.spec.Name, t.spec.Session); err != nil {
		return r, err
	}
	if err := t.run(ctx); err != nil {
		return r, err
	}
	if r, err = t.checkJournal(ctx); err != nil {
		return r, err
	}
	if 2*r.BusyKills < t.kills {
		err = fmt.Errorf("only %d of %d kills hit a process in a call, so the run shows too little", r.BusyKills, t.kills)
	}
	if t.spec.EarlyAcks {
		if r.Violations = nil; r.Lost == 0 {
			err = errors.Join(err, errors.New("nothing was lost even with early acks, so the run shows nothing"))
		}
	}
	return r, err
}

func summariseShare(outcomes []outcome, took time.Duration) (err error) {
	text := fmt.Sprintf("share: %v; each group has %d processes\n", took, shareProcesses)
	text += "  container\tpartitions\trecords\tkills\tin a call\tdead letters\tgood, out of deliveries\tlost\trepeated\n"
	for _, o := range outcomes {
		r := o.report
		text += fmt.Sprintf("  %v\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n",
			o.spec, o.partitions, r.Records, o.kills, r.BusyKills, r.DeadLetters, r.OutOfDeliveries, r.Lost, r.Repeated)
		err = errors.Join(err, o.err)
	}
	printTable(text)
	return err
}
