package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/integration/chaos/internal/servers"
	"github.com/harken/harken/integration/chaos/internal/service"
	"github.com/harken/harken/internal/await"
)

const soakSession = 10 * time.Second // nobody is killed

func soakSpecs() []service.Spec {
	specs := []service.Spec{
		{Protocol: service.Eager, Settings: settings{Workers: 1, Batch: true}},
		{Protocol: service.Cooperative, Ordering: container.ByKey, Settings: settings{Workers: 4, AckMode: ackmode.Manual}},
		{Protocol: service.Consumer, Ordering: container.Unordered, Settings: settings{Workers: 4, AsyncCommits: true}},
	}
	for i := range specs {
		s := &specs[i]
		s.MaxPollRecords, s.Work, s.Flaky, s.Poison = 50, 5*time.Millisecond, 11, 53
	}
	return specs
}

func (h *harness) runSoak(ctx context.Context) (err error) {
	k, err := h.kafka(1, soakSession)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.Close()) }()
	var groups []*group
	soaker := role{Seed: h.seed}
	for i, s := range soakSpecs() {
		g := h.newGroup(k, fmt.Sprint("soak", i), s, 24)
		g.spec.Session = soakSession
		if err := g.open(ctx); err != nil {
			return err
		}
		defer g.close(ctx)
		groups, soaker.Soak = append(groups, g), append(soaker.Soak, g.spec)
	}
	var samples bytes.Buffer
	p, err := spawn(soaker, &samples, filepath.Join(h.dir, "soak.log"))
	if err != nil {
		return err
	}
	defer p.kill()
	log.Printf("soaking for %v in process %d", h.soak, p.cmd.Process.Pid)
	if err := soak(ctx, p, groups, h.soak); err != nil {
		return fmt.Errorf("soak: %w", err)
	}
	if state := p.cmd.ProcessState; !state.Success() {
		err = fmt.Errorf("soak: the process ended with %v", state)
	}
	return errors.Join(err, h.summariseSoak(ctx, groups, json.NewDecoder(&samples)))
}

// soak feeds the groups for d, lets them catch up, and stops p.
func soak(ctx context.Context, p *process, groups []*group, d time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, d+servers.Patience)
	defer cancel()
	for start, behind := time.Now(), true; behind && !p.ended(); {
		if !await.Sleep(ctx, 250*time.Millisecond) {
			return fmt.Errorf("the groups have not caught up: %w", ctx.Err())
		}
		feeding := time.Since(start) < d
		behind = feeding
		for _, g := range groups {
			var done bool
			var err error
			if feeding {
				err = g.produce(ctx, 5)
			} else {
				done, err = g.caughtUp(ctx)
			}
			if err != nil {
				return err
			}
			behind = behind || !done
		}
	}
	p.stop()
	select {
	case <-ctx.Done():
		return fmt.Errorf("the process has not stopped: %w", ctx.Err())
	case <-p.done:
		return nil
	}
}

func (h *harness) summariseSoak(ctx context.Context, groups []*group, output *json.Decoder) error {
	var samples []check.Sample
	for output.More() {
		var s check.Sample
		if err := output.Decode(&s); err != nil {
			return err
		}
		samples = append(samples, s)
	}
	trends, err := check.Trends(samples)
	text := fmt.Sprintf("soak: %v, %d rounds in which a member joins and leaves each group\n", h.soak, len(samples))
	text += "  container\trecords\tdead letters\tpartitions handed over\tlost\tout of order\trepeated\n"
	for _, g := range groups {
		r, checkErr := g.checkJournal(ctx)
		if checkErr == nil && len(r.Endings) < len(samples) {
			checkErr = errors.New("fewer partitions were handed over than there were rounds, so the soak shows nothing")
		}
		err = errors.Join(err, g.verdict(r, checkErr))
		text += fmt.Sprintf("  %v\t%d\t%d\t%d\t%d\t%d\t%d\n", g.spec, r.Records, r.DeadLetters, len(r.Endings), r.Lost, r.OutOfOrder, r.Repeated)
	}
	text += "\n  median of quarter\t1\t2\t3\t4\tlimit\n"
	for _, t := range trends {
		q := t.Quarters
		text += fmt.Sprintf("  %s\t%d\t%d\t%d\t%d\t%d\n", t.Name, q[0], q[1], q[2], q[3], t.Limit)
		if !t.Flat() {
			err = errors.Join(err, fmt.Errorf("soak: %s grew from %d to %d; the limit is %d", t.Name, q[1], q[3], t.Limit))
		}
	}
	printTable(text)
	return err
}
