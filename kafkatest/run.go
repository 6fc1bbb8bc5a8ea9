package kafkatest

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Run calls run, such as a container's Run method, in the background. The
// function that it returns ends run's context and waits for it, and may be called
// more than once. The end of the test calls it too; a program that used [Start]
// must call it before Close.
//
// An error from run fails the test: in stop, or at once in WaitCommit,
// WaitRecords or [Injection.Wait]. A test that expects an error calls run itself.
func (b *Broker) Run(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		err := run(ctx)
		if err != nil {
			err = fmt.Errorf("Run returned an error: %w", err)
			b.runFailed(err)
		}
		done <- err
	}()
	var once sync.Once
	stop = func() {
		b.t.Helper()
		var err error
		once.Do(func() {
			cancel()
			select {
			case err = <-done:
			case <-time.After(patience):
				err = fmt.Errorf("Run has not returned %v after its context ended", patience)
			}
		})
		if err != nil {
			b.t.Fatalf("%v", fmt.Errorf("kafkatest: %w", err))
		}
	}
	b.t.Cleanup(stop)
	return stop
}

// wait repeats try until what a container is expected to do has happened.
func (b *Broker) wait(what string, try func(context.Context) error) {
	b.t.Helper()
	b.do(what, func(ctx context.Context) error {
		return until(ctx, func() error {
			failure := context.Cause(b.runs) // read first, so that try sees all that the run did
			err := try(ctx)
			if err != nil && failure != nil {
				return fmt.Errorf("%s, and %s", err.Error(), failure.Error()) // unwrapped, so that it is not tried again
			}
			return err
		})
	})
}
