//go:build cgo

package rdkafka_test

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/drivertest"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// It does not run in parallel, since it counts the process's threads.
func TestSendsThatWaitOutAnOutageShareThreads(t *testing.T) {
	const sends = 400
	b := testbed.InProcess(t)
	out := []delivery.Outgoing{{Topic: b.Topic(1), Partition: delivery.AnyPartition}}
	for _, connected := range []bool{false, true} {
		p := rdkafka.Driver{}.NewSender(drivertest.Settings(t, b.Addrs(), kafkatest.Eager, nil))
		if connected {
			expect.NoError(t, p.Send(t.Context(), out))
		}
		restore := b.Outage()
		threads := pprof.Lookup("threadcreate")
		before := threads.Count()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second) // long enough to doubt the topic
		var all sync.WaitGroup
		for range sends {
			all.Go(func() { expect.Error(t, p.Send(ctx, slices.Clone(out)), "deadline exceeded") })
		}
		all.Wait()
		cancel()
		if more := threads.Count() - before; more > sends/4 {
			t.Errorf("connected %v: %d sends took %d more threads", connected, sends, more)
		}
		restore()
		p.Close()
	}
}

// librdkafka does not repeat a commit that the broker says has timed out.
func TestACommitThatTimesOutIsAborted(t *testing.T) {
	f := drivertest.NewFixture(t, rdkafka.Driver{}, 1)
	p := f.Transactor(nil)
	f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: kafkatest.RequestTimedOut, Times: 3}) // the commit, and two aborts
	err := p.Transact(f.Ctx, driver.Transaction{Records: []delivery.Outgoing{f.Out("aborted")}})
	drivertest.WantError(t, err, driver.Retriable, driver.Code(kafkatest.RequestTimedOut))
	expect.NoError(t, p.Transact(f.Ctx, driver.Transaction{Records: []delivery.Outgoing{f.Out("kept")}}))
	f.WantValues("kept")
}
