package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// jobVariable holds the job of a child process. The child prints at most one
// line that starts with readyPrefix, and then its result.
const (
	jobVariable = "HARKEN_BENCH_JOB"
	readyPrefix = "ready "
)

// becomeChild runs the job in the environment and exits, if there is one.
func becomeChild() {
	text, ok := os.LookupEnv(jobVariable)
	if !ok {
		return
	}
	if err := runJob(context.Background(), text); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runJob(ctx context.Context, text string) error {
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return fmt.Errorf("reading %s: %w", jobVariable, err)
	}
	var run func(context.Context, job, *meter) error
	switch j.Peer {
	case harken:
		run = runHarken
	case confluentDefault, confluentTuned:
		run = runConfluent
	case franz:
		run = runFranz
	case sleepers:
		run = runSleepers
	case fakeBroker:
		return serveFake()
	default:
		return fmt.Errorf("unknown peer %q", j.Peer)
	}
	m := newMeter(j)
	measure := func() error { return run(ctx, j, m) }
	var err error
	if j.Profile {
		err = profiled(j.ProfilePath, &m.result, measure)
	} else {
		err = measure()
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(m.report())
}

// runSleepers is the ideal: workers that call the handler and do nothing else.
func runSleepers(_ context.Context, j job, m *meter) error {
	var wg sync.WaitGroup
	for range j.Workers {
		wg.Go(func() {
			for range max(1, j.Records/j.Workers) {
				m.handle(0, 0, nil)
			}
		})
	}
	wg.Wait()
	m.stop(time.Now())
	return nil
}

func serveFake() error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		return err
	}
	defer cluster.Close()
	fmt.Println(readyPrefix + strings.Join(cluster.ListenAddrs(), ","))
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
