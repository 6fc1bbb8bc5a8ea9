package kafkatest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

func TestRunEndsWithStopOrTheTest(t *testing.T) {
	t.Parallel()
	ended := 0
	run := func(ctx context.Context) error {
		<-ctx.Done()
		ended++
		return nil
	}
	t.Run("two runs", func(t *testing.T) {
		b := kafkatest.New(t)
		stop := b.Run(run)
		b.Run(run)
		stop()
		stop()
		expect.Equal(t, "runs ended by stop", ended, 1)
	})
	expect.Equal(t, "runs ended with the test", ended, 2)
}

func TestAFailedRunEndsEveryWaitWithItsError(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(failing{t})
	b.CreateTopic("t", 1)
	fault := b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
	stop := b.Run(func(context.Context) error { return errors.New("boom") })

	wantFailure(t, "it is at -1, and Run returned an error: boom", func() { b.WaitCommit("g", "t", 0, 1) })
	wantFailure(t, "it has 0, and Run returned an error: boom", func() { b.WaitRecords("t", 1) })
	wantFailure(t, "0 did, and Run returned an error: boom", func() { fault.Wait(1) })
	wantFailure(t, "Run returned an error: boom", stop)

	b.Produce("t", kafkatest.Record{})
	expect.Equal(t, "records, for a wait that is over already", len(b.WaitRecords("t", 1)), 1)
}
