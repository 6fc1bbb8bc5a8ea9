package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/integration/chaos/internal/servers"
	"github.com/harken/harken/integration/chaos/internal/service"
)

func onceSpecs() []service.Spec {
	const pipeline, ledger = service.Pipeline, service.Ledger
	specs := []service.Spec{
		{Job: pipeline, ExactlyOnce: true, Protocol: service.Eager, Settings: settings{Workers: 1}},
		{Job: pipeline, ExactlyOnce: true, Protocol: service.Consumer, Settings: settings{Workers: 1, Batch: true}},
		{Job: pipeline, ExactlyOnce: true, Protocol: service.Cooperative, Ordering: container.ByKey, Settings: settings{Workers: 8}},
		{
			Job: pipeline, ExactlyOnce: true, Protocol: service.Eager, Static: true, Ordering: container.ByKey,
			Settings: settings{Workers: 4, Batch: true, AckMode: ackmode.Time, AckTime: 50 * time.Millisecond},
		},
		{Job: pipeline, ExactlyOnce: true, Protocol: service.Eager, Settings: settings{Workers: 1, Concurrency: 2, RetryTopics: true}},
		{Job: pipeline, Protocol: service.Cooperative, Ordering: container.ByKey, Settings: settings{Workers: 8}},
		{Job: ledger, ExactlyOnce: true, Protocol: service.Consumer, Settings: settings{Workers: 3, Concurrency: 2}},
		{Job: ledger, ExactlyOnce: true, Protocol: service.Eager, Settings: settings{Workers: 1, Batch: true}},
		{Job: ledger, Protocol: service.Eager, Settings: settings{Workers: 1, Batch: true}},
	}
	for i := range specs {
		s := &specs[i]
		s.MaxPollRecords, s.Work, s.Flaky, s.Poison = 500, time.Duration(s.Workers)*200*time.Microsecond, 499, 997
	}
	return specs
}

func (h *harness) runOnce(ctx context.Context, k *servers.Kafka) (err error) {
	start := time.Now()
	pg, err := servers.StartPostgres()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pg.Close()) }()
	records, kills := 100_000, 50
	if h.short {
		records, kills = 10_000, 6
	}
	specs := onceSpecs()
	outcomes := make([]outcome, len(specs))
	var running sync.WaitGroup
	for i, s := range specs {
		rng, others := h.random(3000+i), []fault{(*trial).freeze}
		if s.Job == service.Ledger {
			s.Postgres = pg.URL
			others = append(others, func(*trial, context.Context, int) error { return pg.Restart() })
		}
		t := &trial{
			group: h.newGroup(k, fmt.Sprint("once", i), s, 200), rng: rng, records: records,
			faults: shuffledFaults(rng, kills, others...),
		}
		running.Go(func() {
			outcomes[i] = t.play(ctx, func() (check.Report, error) {
				r, err := onceTrial(ctx, t, pg)
				if err == nil && !s.ExactlyOnce && r.Repeated == 0 {
					err = errors.New("nothing was repeated even without exactly-once, so the run shows nothing")
				}
				return r, err
			})
			logOutcome(outcomes[i])
		})
	}
	running.Wait()

	text := fmt.Sprintf("once: %v; each ledger also restarts PostgreSQL\n", since(start))
	text += "  job\tcontainer\trecords\tkills\tfreezes\terror exits\tlost\tout of order\trepeated\n"
	for _, o := range outcomes {
		r := o.report
		text += fmt.Sprintf("  %s\t%v\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n",
			jobName(o.spec), o.spec, r.Records, o.kills, o.freezes, o.failures, r.Lost, r.OutOfOrder, r.Repeated)
		err = errors.Join(err, o.err)
	}
	printTable(text)
	return err
}

func jobName(s service.Spec) string {
	name, feature := "pipeline", "transactions"
	if s.Job == service.Ledger {
		name, feature = "ledger", "pgstore"
	}
	if s.ExactlyOnce {
		return name + " with " + feature
	}
	return name + " without"
}

func onceTrial(ctx context.Context, t *trial, pg *servers.Postgres) (r check.Report, err error) {
	if t.spec.Job == service.Ledger {
		if err := pg.CreateLedger(ctx, t.spec.Name); err != nil {
			return r, err
		}
	}
	if err := t.run(ctx); err != nil {
		return r, err
	}
	if t.spec.Job == service.Pipeline {
		return t.checkOutput(ctx)
	}
	input, deadLetters, err1 := t.read(ctx)
	accounts, err2 := pg.Accounts(ctx, t.spec.Name)
	if err := errors.Join(err1, err2); err != nil {
		return r, err
	}
	return check.Ledger(input, deadLetters, accounts), nil
}
