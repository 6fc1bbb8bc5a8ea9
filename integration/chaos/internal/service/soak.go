package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/integration/chaos/internal/journal"
	"github.com/harken/harken/internal/await"
)

// Soak runs one container of each spec until ctx ends. Round after round, more
// containers join those groups and leave again. Between rounds it writes a
// check.Sample of this process to out, as JSON. It returns the first error that
// it met on the way.
func Soak(ctx context.Context, specs []Spec, seed uint64, out io.Writer) error {
	failure := make(chan error, 1)
	fail := func(err error) {
		if err != nil && !LastCommitFailed(err) {
			select {
			case failure <- err:
			default:
			}
		}
	}
	var permanent sync.WaitGroup
	for _, s := range specs {
		permanent.Go(func() { fail(runAndJournal(ctx, s, 1)) })
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	for process := 2; ctx.Err() == nil; process++ {
		var temporary sync.WaitGroup
		for _, s := range specs {
			stay, leave := context.WithTimeout(ctx, time.Second+time.Duration(rng.Int64N(int64(2*time.Second))))
			temporary.Go(func() {
				defer leave()
				fail(runAndJournal(stay, s, process))
			})
		}
		temporary.Wait()
		if await.Sleep(ctx, time.Second) {
			s, err := sample()
			fail(errors.Join(err, json.NewEncoder(out).Encode(s)))
		}
	}
	permanent.Wait()
	close(failure)
	return <-failure
}

// runAndJournal runs a container and journals its end, as a supervisor does for a process.
func runAndJournal(ctx context.Context, s Spec, process int) error {
	j, err := journal.Open(s.Journal)
	if err != nil {
		return err
	}
	defer j.Close()
	kind := journal.Stopped
	if err = Run(ctx, s, process, process); err != nil {
		kind = journal.Failed
	}
	j.Append(journal.Event{Process: process, Kind: kind})
	return err
}

func sample() (check.Sample, error) {
	threads, err1 := os.ReadDir("/proc/self/task")
	files, err2 := os.ReadDir("/proc/self/fd")
	statm, err3 := os.ReadFile("/proc/self/statm")
	var size, resident int
	_, err4 := fmt.Sscan(string(statm), &size, &resident)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return check.Sample{}, fmt.Errorf("the soak needs Linux's /proc: %w", err)
	}
	return check.Sample{
		Goroutines: runtime.NumGoroutine(), Threads: len(threads), Descriptors: len(files),
		ResidentKiB: resident * os.Getpagesize() / 1024,
	}, nil
}
