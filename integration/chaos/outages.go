package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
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

// crashEvery is how many outages there are for each one in which the brokers
// die. In the others they go on running, and so end sessions and transactions.
const crashEvery = 4

// survivesCrashes reports whether the brokers are of a release that ends its open
// transactions after a crash of the whole cluster. Kafka 4.3 and 4.4 drop the markers
// for a partition that has no leader at that moment (KAFKA-20734).
func survivesCrashes() bool {
	version := os.Getenv("HARKEN_KAFKA_VERSION")
	return strings.HasPrefix(version, "4.1.") || strings.HasPrefix(version, "4.2.")
}

// outageSpecs has transactions and static members under each protocol. A
// pipeline that commits each record is nearly always in a transaction.
func outageSpecs() []service.Spec {
	specs := []service.Spec{
		{Job: service.Pipeline, Protocol: service.Eager, Static: true, Settings: settings{Workers: 1, AckMode: ackmode.Record}},
		{Job: service.Pipeline, Protocol: service.Cooperative, Settings: settings{Workers: 1, AckMode: ackmode.Record}},
		{Job: service.Pipeline, Protocol: service.Consumer, Static: true, Ordering: container.ByKey, Settings: settings{Workers: 4}},
		{Job: service.Pipeline, Protocol: service.Eager, Settings: settings{Workers: 1, Batch: true, Concurrency: 2, RetryTopics: true}},
		{Protocol: service.Cooperative, Static: true, Settings: settings{Workers: 1, AckMode: ackmode.Record}},
		{Protocol: service.Consumer, Ordering: container.ByKey, Settings: settings{Workers: 3, AckMode: ackmode.Manual, LateAcks: true}},
	}
	for i := range specs {
		s := &specs[i]
		s.ExactlyOnce, s.MaxPollRecords, s.Work, s.Flaky, s.Poison = s.Job == service.Pipeline, 10, 5*time.Millisecond, 29, 101
	}
	return specs
}

func (h *harness) runOutages(ctx context.Context, k *servers.Kafka) error {
	start := time.Now()
	proxy, err := wiretap.Start(wiretap.Config{Brokers: k.Brokers})
	if err != nil {
		return err
	}
	defer proxy.Close()

	faulting, endFaults := context.WithCancel(ctx)
	defer endFaults()
	specs := outageSpecs()
	trials, outcomes := make([]*trial, len(specs)), make([]outcome, len(specs))
	var running sync.WaitGroup
	for i, s := range specs {
		t := &trial{group: h.newGroup(k, fmt.Sprint("outages", i), s, 24), records: 40}
		t.spec.Brokers, t.spec.Session, t.spec.TransactionTimeout = proxy.Addrs(), h.session, h.session
		trials[i] = t
		running.Go(func() {
			defer endFaults() // the next outage would wait for this group
			outcomes[i] = t.play(ctx, func() (check.Report, error) { return outageTrial(ctx, faulting, t) })
		})
	}
	outages, crashes, err := h.causeOutages(faulting, k, proxy, trials)
	endFaults()
	running.Wait()

	text := fmt.Sprintf("outages: %d in %v, %d of them crashes of every broker\n", outages, since(start), crashes)
	text += "  container\ttransactions\trecords\tpartitions lost\terror exits\tlost\tout of order\trepeated\n"
	losses := 0
	for _, o := range outcomes {
		r := o.report
		text += fmt.Sprintf("  %v\t%t\t%d\t%d\t%d\t%d\t%d\t%d\n",
			o.spec, o.spec.ExactlyOnce, r.Records, o.losses, o.failures, r.Lost, r.OutOfOrder, r.Repeated)
		losses, err = losses+o.losses, errors.Join(err, o.err)
	}
	printTable(text)
	if err == nil && losses == 0 {
		err = errors.New("no outage cost a member its partitions, so the run shows nothing")
	}
	return err
}

// causeOutages lets every group commit before each outage, and after the last.
// It returns early if faulting ends. The first outage has the greatest length.
func (h *harness) causeOutages(faulting context.Context, k *servers.Kafka, proxy *wiretap.Proxy, trials []*trial) (outages, crashes int, err error) {
	total := 20
	if h.short {
		total = 1
	}
	total = cmp.Or(h.outages, total)
	mayCrash := h.brokers == "" && survivesCrashes()
	if !mayCrash && total >= crashEvery {
		log.Print("no outage will be a crash; that needs brokers of our own, with HARKEN_KAFKA_VERSION=4.1.2 (KAFKA-20734)")
	}
	rng, length := h.random(4000), 2*h.session
	for ; awaitCommits(faulting, trials) && outages < total; length = between(rng, h.session/2, 2*h.session) {
		if outages++; outages%crashEvery == 0 && mayCrash {
			log.Printf("outage %d: the brokers are killed, and started after %v", outages, length.Round(time.Millisecond))
			if crashes, err = crashes+1, k.Crash(faulting, length); err != nil {
				break
			}
			continue
		}
		log.Printf("outage %d: the brokers are cut off for %v", outages, length.Round(time.Millisecond))
		restore := proxy.Outage()
		await.Sleep(faulting, length)
		restore()
	}
	return outages, crashes, err
}

// awaitCommits waits until each group has made some more commits, and reports
// false if ctx ends first.
func awaitCommits(ctx context.Context, trials []*trial) bool {
	const some = 10
	before := make([]int64, len(trials))
	for i, t := range trials {
		before[i] = t.commits.Load()
	}
	for i, t := range trials {
		for t.commits.Load() < before[i]+some {
			if !await.Sleep(ctx, feedEvery) {
				return false
			}
		}
	}
	return true
}

func outageTrial(ctx, faulting context.Context, t *trial) (r check.Report, err error) {
	if err := t.runUntil(ctx, faulting); err != nil {
		return r, err
	}
	if t.spec.Job == service.Pipeline {
		return t.checkOutput(ctx)
	}
	return t.checkJournal(ctx)
}
