package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// measureAll starts the servers that plan needs, runs it, and stops them. It
// returns what was measured even with an error.
func measureAll(ctx context.Context, o options, plan []scenario, progress io.Writer) (rs results, err error) {
	deadline := time.Now().Add(o.budget)
	needs := func(match func(job) bool) bool {
		return slices.ContainsFunc(plan, func(s scenario) bool { return s.has(match) })
	}
	if needs(func(j job) bool { return j.Peer == spring }) {
		if err := buildSpring(ctx, o.root); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp("", "harken-bench-commands")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	commands := map[library]string{}
	for _, l := range libraries {
		if needs(func(j job) bool { return j.Workload == replay && j.Driver == l }) {
			if commands[l], err = buildCommand(ctx, o.root, dir, l); err != nil {
				return nil, err
			}
		}
	}
	postgres := given(o.postgres)
	if o.postgres == "" && needs(func(j job) bool { return j.Workload == store }) {
		if postgres, err = startScripted(ctx, o.root, "postgres"); err != nil {
			return nil, err
		}
	}
	defer func() { err = errors.Join(err, postgres.stop()) }()
	kafka, kind, err := startKafka(ctx, o)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, kafka.stop()) }()
	c, err := connect(strings.Split(kafka.address, ","))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.close()) }()

	r := &runner{cluster: c, root: o.root, postgres: postgres.address, baseline: o.baseline, commands: commands}
	fmt.Fprintln(progress, "filling topics and warming the broker up")
	if err := r.warmUp(ctx, plan, o.size); err != nil {
		return nil, fmt.Errorf("warming up: %w", err)
	}
	if o.brokers == "" && !o.fake {
		syscall.Sync() // or the topics would be written to disk during the first round
	}
	return r.runRounds(ctx, plan, setting(kind, o.size), deadline, progress)
}

// warmUp fills every topic first, so that no timed run follows on a load.
func (r *runner) warmUp(ctx context.Context, plan []scenario, s size) error {
	jobs := []job{brokerWarmUp(s)}
	for _, sc := range plan {
		for _, side := range sc.sides {
			if side.job.Data.Records == 0 {
				continue
			}
			if _, err := r.cluster.topicOf(ctx, side.job.Data); err != nil {
				return err
			}
		}
		if sc.warm {
			jobs = append(jobs, sc.sides[len(sc.sides)-1].job)
		}
	}
	for _, j := range jobs {
		if _, err := r.run(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// runRounds gives every scenario one round before any has its next, so that a
// bad minute on the machine spoils no scenario whole. A scenario ends at its
// first failure, or when another round would pass the deadline.
func (r *runner) runRounds(ctx context.Context, plan []scenario, setting string, deadline time.Time, progress io.Writer) (results, error) {
	rs, took := results{}, map[string]time.Duration{}
	var errs []error
	for n := 0; len(plan) > 0; n++ {
		var unfinished []scenario
		for _, sc := range plan {
			start := time.Now()
			if n > 0 && start.Add(took[sc.name]).After(deadline) {
				fmt.Fprintf(progress, "%s: -budget leaves no time for round %d\n", sc.name, n+1)
				continue
			}
			results, err := r.runRound(ctx, sc, n, progress)
			if ctx.Err() != nil {
				return rs, errors.Join(append(errs, ctx.Err())...)
			}
			if err != nil {
				fmt.Fprintln(progress, err)
				errs = append(errs, err)
				continue
			}
			took[sc.name] = time.Since(start)
			rs[sc.name] = series{setting, append(rs[sc.name].Rounds, results)}
			if n+1 < sc.rounds {
				unfinished = append(unfinished, sc)
			}
		}
		plan = unfinished
	}
	return rs, errors.Join(errs...)
}

// runRound runs the sides backwards every other time, so that none always goes first.
func (r *runner) runRound(ctx context.Context, sc scenario, n int, progress io.Writer) (round, error) {
	sides := slices.Clone(sc.sides)
	if n%2 == 1 {
		slices.Reverse(sides)
	}
	results := round{}
	for _, s := range sides {
		start := time.Now()
		res, err := r.run(ctx, s.job)
		if err != nil {
			return nil, fmt.Errorf("%s, round %d, %s: %w", sc.name, n+1, s.name, err)
		}
		results[s.name] = res
		fetched := ""
		if ratio := res.fetchRatio(); !math.IsNaN(ratio) {
			fetched = fmt.Sprintf("fetched %.2f×", ratio)
		}
		fmt.Fprintf(progress, "%-12s %d/%d  %-46s %10s records/s  %5.0f MiB  %5.1f s  %s\n",
			sc.name, n+1, sc.rounds, s.name, grouped(res.rate()), res.peakMiB(), time.Since(start).Seconds(), fetched)
	}
	return results, nil
}
