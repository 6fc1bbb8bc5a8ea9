package rdkafka_test

import (
	"context"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/drivertest"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func TestFullQueueWaitsAndKeepsOrder(t *testing.T) {
	f := drivertest.NewFixture(t, rdkafka.Driver{}, 1)
	var ms []delivery.Outgoing
	var want []string
	for i := range 200 {
		ms, want = append(ms, f.Out(strconv.Itoa(i))), append(want, strconv.Itoa(i))
	}
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, DropAnswer: true, Times: 1})
	expect.NoError(t, f.Sender(map[string]string{"queue.buffering.max.messages": "10"}).Send(f.Ctx, ms))
	f.WantValues(want...)
}

func TestARecordThatNoQueueHoldsIsRefused(t *testing.T) {
	f := drivertest.NewFixture(t, rdkafka.Driver{}, 1)
	p := f.Sender(map[string]string{"queue.buffering.max.kbytes": "256"})
	drivertest.WantError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out(strings.Repeat("x", 300_000))}), driver.TooLarge, driver.MessageTooLarge, "buffer.memory")
	expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out(strings.Repeat("x", 250_000))}))
}

// The first two records fill a batch that is too large for the topic, and the
// third travels in the next.
func TestARecordThatOvertakesARefusedBatch(t *testing.T) {
	t.Parallel()
	a, b := strings.Repeat("a", 1200), strings.Repeat("b", 1200)
	for batchSize, want := range map[string][]string{
		"65536": {"c", a, b, "c"}, // the limit that Send's documentation states
		"2000":  {a, b, "c"},      // and its cure
	} {
		t.Run("batch.size="+batchSize, func(t *testing.T) {
			f := drivertest.NewFixture(t, rdkafka.Driver{}, 1, "max.message.bytes=2000")
			p := f.Sender(map[string]string{"batch.size": batchSize, "batch.num.messages": "2", "linger.ms": "300"})
			expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out(a), f.Out(b), f.Out("c")}))
			f.WantValues(want...)
		})
	}
}

// It does not run in parallel, since it counts the process's threads.
func TestSendsThatWaitOutAnOutageShareThreads(t *testing.T) {
	const sends = 400
	b := testbed.InProcess(t)
	out := []delivery.Outgoing{{Topic: b.Topic(1), Partition: delivery.AnyPartition}}
	for _, connected := range []bool{false, true} {
		p := rdkafka.NewSender(drivertest.Settings(t, b.Addrs(), kafkatest.Eager, nil))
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

func TestAnExpiredProducerIDIsReplaced(t *testing.T) {
	c, f := drivertest.NewKfakeFixture(t, rdkafka.Driver{})
	p, m := f.Transactor(nil), f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	var expired atomic.Bool
	expired.Store(true)
	c.ControlKey(kmsg.InitProducerID.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		expired.Store(false)
		return nil, nil, false
	})
	c.ControlKey(kmsg.AddOffsetsToTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		answer := r.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
		answer.ErrorCode = kerr.InvalidProducerIDMapping.Code
		return answer, nil, expired.Load()
	})
	drivertest.WantError(t, p.Transact(f.Ctx, m.Transaction(1)), driver.Retriable, driver.Code(kerr.InvalidProducerIDMapping.Code), "new producer")
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1)))
	f.WaitCommit(f.Group, f.Topic, 0, 1)
}

func loseCoordinator(c *kfake.Cluster, group string) (restore func()) {
	var back atomic.Bool
	c.ControlKey(kmsg.FindCoordinator.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		answer := r.ResponseKind().(*kmsg.FindCoordinatorResponse)
		answer.ErrorCode, answer.NodeID = kerr.CoordinatorNotAvailable.Code, -1
		return answer, nil, !back.Load() && r.(*kmsg.FindCoordinatorRequest).CoordinatorKey == group
	})
	return func() { back.Store(true) }
}

// After three refusals librdkafka stops looking for the group's coordinator.
func TestAProducerThatWaitsForNoCoordinatorIsReplaced(t *testing.T) {
	c, f := drivertest.NewKfakeFixture(t, rdkafka.Driver{})
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	f.Brokers = f.Addrs() // the proxy's
	var p driver.Transactor
	awaitFreed := testbed.Track(t, func() { p = f.Transactor(map[string]string{"transaction.timeout.ms": "5000"}) })
	restore := loseCoordinator(c, f.Group)
	err := p.Transact(f.Ctx, m.Transaction(9, f.Out("aborted")))
	expect.Error(t, err, "new producer")
	expect.Equal(t, "class", driver.ClassOf(err), driver.Retriable)
	restore()
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
	expect.Equal(t, "the commit", f.WaitCommit(f.Group, f.Topic, 0, 1).Offset, 1)

	f.Outage()() // a new connection ends the first producer's wait
	awaitFreed()
}

func TestAReplacementDoesNotFenceTheHolderOfItsID(t *testing.T) {
	c, f := drivertest.NewKfakeFixture(t, rdkafka.Driver{})
	old, m := f.Transactor(nil), f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	c.ControlKey(kmsg.AddOffsetsToTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		answer := r.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
		answer.ErrorCode = kerr.InvalidProducerIDMapping.Code
		return answer, nil, true
	})
	expect.Error(t, old.Transact(f.Ctx, m.Transaction(1)), "new producer")
	heir := f.Transactor(nil)
	expect.NoError(t, old.Init(f.Ctx))
	expect.NoError(t, heir.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
}

func TestProducersThatCannotBeFreedAreLimited(t *testing.T) {
	c, f := drivertest.NewKfakeFixture(t, rdkafka.Driver{})
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	f.Brokers = f.Addrs() // the proxy's
	restore := loseCoordinator(c, f.Group)
	var err error
	awaitFreed := testbed.Track(t, func() {
		p := f.Transactor(map[string]string{"transaction.timeout.ms": "2000"})
		for range 30 {
			if err = p.Transact(f.Ctx, m.Transaction(1)); driver.ClassOf(err) != driver.Retriable {
				break
			}
		}
	})
	expect.Equal(t, "class", driver.ClassOf(err), driver.ClientFailed)
	expect.Error(t, err, "8 producers", "restart")
	restore()
	f.Outage()()
	awaitFreed()
}
