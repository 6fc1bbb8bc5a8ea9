package rdkafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// eachWay runs a test with a producer that sends, and with one that transacts.
func eachWay(t *testing.T, partitions int, configs []string, test func(t *testing.T, f *fixture, write func(...delivery.Outgoing) error)) {
	t.Parallel()
	t.Run("send", func(t *testing.T) {
		f := newFixture(t, partitions, configs...)
		p := f.sender(nil)
		test(t, f, func(ms ...delivery.Outgoing) error { return p.Send(f.ctx, ms) })
	})
	t.Run("transact", func(t *testing.T) {
		f := newFixture(t, partitions, configs...)
		p := f.transactor()
		test(t, f, func(ms ...delivery.Outgoing) error { return p.Transact(f.ctx, driver.Transaction{Records: ms}) })
	})
}

func padding(n int) []delivery.Header { return []delivery.Header{{Key: "pad", Value: make([]byte, n)}} }

func TestKeysLandWhereJavaPutsThem(t *testing.T) {
	f := newFixture(t, 7)
	var ms []delivery.Outgoing
	var java []kafkatest.Record
	for i := range 30 {
		m := f.out("")
		m.Key = []byte(strings.Repeat("k", i))
		ms, java = append(ms, m), append(java, kafkatest.Record{Partition: kafkatest.ByKey, Key: m.Key})
	}
	expect.NoError(t, f.sender(nil).Send(f.ctx, ms))
	f.Produce(f.topic, java...)
	home := map[string]int32{}
	for _, r := range f.WaitRecords(f.topic, 60) {
		if p, ok := home[string(r.Key)]; ok && p != r.Partition {
			t.Errorf("key %q is in partitions %d and %d", r.Key, p, r.Partition)
		}
		home[string(r.Key)] = r.Partition
	}
}

func TestFullQueueWaitsAndKeepsOrder(t *testing.T) {
	f := newFixture(t, 1)
	var ms []delivery.Outgoing
	var want []string
	for i := range 200 {
		ms, want = append(ms, f.out(strconv.Itoa(i))), append(want, strconv.Itoa(i))
	}
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, DropAnswer: true, Times: 1})
	expect.NoError(t, f.sender(map[string]string{"queue.buffering.max.messages": "10"}).Send(f.ctx, ms))
	f.wantValues(want...)
}

func TestARecordThatNoQueueHoldsIsRefused(t *testing.T) {
	f := newFixture(t, 1)
	p := f.sender(map[string]string{"queue.buffering.max.kbytes": "256"})
	wantError(t, p.Send(f.ctx, []delivery.Outgoing{f.out(strings.Repeat("x", 300_000))}), driver.TooLarge, kafka.ErrMsgSizeTooLarge, "buffer.memory")
	expect.NoError(t, p.Send(f.ctx, []delivery.Outgoing{f.out(strings.Repeat("x", 250_000))}))
}

func TestBrokerDecidesWhatIsTooLarge(t *testing.T) {
	eachWay(t, 1, []string{"max.message.bytes=3000000"}, func(t *testing.T, f *fixture, write func(...delivery.Outgoing) error) {
		big := strings.Repeat("x", 2_000_000)
		wantError(t, write(f.out(big+big)), driver.TooLarge, kafka.ErrMsgSizeTooLarge, f.topic, "max.message.bytes")
		expect.NoError(t, write(f.out(big)))
		f.wantValues(big)
	})
}

func TestOnlyTheRecordAtFaultLosesHeaders(t *testing.T) {
	eachWay(t, 1, []string{"max.message.bytes=2000"}, func(t *testing.T, f *fixture, write func(...delivery.Outgoing) error) {
		a, b, c, d := f.out("a"), f.out("b"), f.out("c"), f.out("d")
		a.Headers = padding(1200)
		b.Headers, b.Leaner = padding(1200), [][]delivery.Header{nil}
		c.Headers, c.Leaner = padding(5000), [][]delivery.Header{padding(3000), padding(1000), nil}
		d.Headers = padding(1)
		expect.NoError(t, write(a, b, c, d))
		f.wantValues("a", "b", "c", "d")
		for i, r := range f.Read(f.topic) {
			if want := []int{1200, 1200, 1000, 1}[i]; len(r.Headers) != 1 || len(r.Headers[0].Value) != want {
				t.Errorf("record %d lacks its header of %d bytes", i, want)
			}
		}
	})
}

func TestOneSendIsNotBlamedForAnother(t *testing.T) {
	f := newFixture(t, 1, "max.message.bytes=2000")
	p := f.sender(map[string]string{"linger.ms": "30"})
	var wg sync.WaitGroup
	for _, size := range []int{900, 900, 5000, 900} {
		wg.Go(func() {
			err := p.Send(f.ctx, []delivery.Outgoing{f.out(strings.Repeat("x", size))})
			if size == 900 && err != nil || size == 5000 && driver.ClassOf(err) != driver.TooLarge {
				t.Errorf("%d bytes: %v", size, err)
			}
		})
	}
	wg.Wait()
	x := strings.Repeat("x", 900)
	f.wantValues(x, x, x)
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
			f := newFixture(t, 1, "max.message.bytes=2000")
			p := f.sender(map[string]string{"batch.size": batchSize, "batch.num.messages": "2", "linger.ms": "300"})
			expect.NoError(t, p.Send(f.ctx, []delivery.Outgoing{f.out(a), f.out(b), f.out("c")}))
			f.wantValues(want...)
		})
	}
}

func TestPartitionHint(t *testing.T) {
	eachWay(t, 1, nil, func(t *testing.T, f *fixture, write func(...delivery.Outgoing) error) {
		m := f.out("a")
		m.Partition, m.PartitionIsHint = 1, true
		expect.NoError(t, write(m, f.out("b"))) // before the topic's metadata is known
		expect.NoError(t, write(m, f.out("b"))) // and after
		f.wantValues("a", "b", "a", "b")
		m.PartitionIsHint = false
		wantError(t, write(m), driver.Rejected, kafka.ErrUnknownPartition, "partition 1")
		f.AddPartitions(f.topic, 1)
		expect.NoError(t, write(m))
	})
}

func TestMissingTopic(t *testing.T) {
	eachWay(t, 1, nil, func(t *testing.T, f *fixture, write func(...delivery.Outgoing) error) {
		m := f.out("a")
		for _, m.Topic = range []string{"", "a b", strings.Repeat("t", 600)} {
			wantError(t, write(m), driver.Rejected, kafka.ErrTopicException)
		}
		m.Topic = "absent-" + rand.Text()
		for range 2 {
			if err := write(m); driver.ClassOf(err) != driver.Rejected || !strings.Contains(err.Error(), m.Topic) || !strings.Contains(err.Error(), "create it") {
				t.Fatal(err)
			}
		}
		f.CreateTopic(m.Topic, 1)
		defer f.DeleteTopic(m.Topic)
		expect.NoError(t, write(m))
	})
}

func TestATopicThatIsDeletedInUse(t *testing.T) {
	eachWay(t, 1, nil, func(t *testing.T, f *fixture, write func(...delivery.Outgoing) error) {
		m := f.out("a")
		m.Topic += "-doomed"
		f.CreateTopic(m.Topic, 1)
		expect.NoError(t, write(m))
		f.DeleteTopic(m.Topic)
		err := write(m)
		expect.Error(t, err, m.Topic)
		expect.Equal(t, "class of "+fmt.Sprint(err), driver.ClassOf(err), driver.Rejected)
		expect.NoError(t, write(f.out("kept")))
		f.wantValues("kept")
	})
}

func TestSendEndsWithItsContextOrClose(t *testing.T) {
	f := newFixture(t, 1)
	p := f.sender(nil)
	held := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true})
	ctx, cancel := context.WithCancel(f.ctx)
	cancelled, closed := make(chan error), make(chan error)
	go func() { cancelled <- p.Send(ctx, []delivery.Outgoing{f.out("a")}) }()
	go func() { closed <- p.Send(f.ctx, []delivery.Outgoing{f.out("b")}) }()
	held.Wait(1)
	cancel()
	if err := <-cancelled; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	p.Close()
	wantError(t, <-closed, driver.Misconfigured, kafka.ErrDestroy)
}

// It does not run in parallel, since it counts the process's threads.
func TestSendsThatWaitOutAnOutageShareThreads(t *testing.T) {
	const sends = 400
	b := testbed.InProcess(t)
	out := []delivery.Outgoing{{Topic: b.Topic(1), Partition: delivery.AnyPartition}}
	for _, connected := range []bool{false, true} {
		p := rdkafka.NewSender(settings(t, b.Addrs(), kafkatest.Eager, nil))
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

// transaction returns one that moves partition 0 to offset.
func (m *member) transaction(offset int64, records ...delivery.Outgoing) driver.Transaction {
	membership, err := m.Membership()
	expect.NoError(m.f.t, err)
	return driver.Transaction{Records: records, Offsets: []driver.Offset{m.f.at(0, offset)}, Membership: membership}
}

// pipeline returns a member that owns an empty topic, and a producer.
func pipeline(t *testing.T, configs ...string) (*fixture, *member, driver.Transactor) {
	f := newFixture(t, 1, configs...)
	p := f.transactor()
	m := f.join(kafkatest.Eager, map[string]string{"session.timeout.ms": "30000"})
	m.awaitOwned(1)
	return f, m, p
}

func TestTransact(t *testing.T) {
	f, m, p := pipeline(t)
	expect.NoError(t, p.Transact(f.ctx, driver.Transaction{}))
	expect.NoError(t, p.Transact(f.ctx, m.transaction(1)))
	f.WaitCommit(f.group, f.topic, 0, 1)
	f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, DropAnswer: true, Times: 1})
	expect.NoError(t, p.Transact(f.ctx, m.transaction(2, f.out("a"), f.out("b"))))
	got, err := m.Committed(f.ctx, f.only(0))
	if expect.NoError(t, err); got[0].Offset != 2 {
		t.Errorf("committed %d; want 2", got[0].Offset)
	}
	f.wantValues("a", "b")
}

func TestFencedOffsetsAbortTheTransaction(t *testing.T) {
	f, m, p := pipeline(t)
	for code, class := range map[kafkatest.ErrorCode]driver.Class{
		kafkatest.IllegalGeneration: driver.Rebalancing,
		kafkatest.UnknownMemberID:   driver.Rejected,
		kafkatest.FencedInstanceID:  driver.Rejected,
		// It is the topic being read that is forbidden, so no record is to blame.
		kafkatest.TopicAuthorizationFailed: driver.Rejected,
	} {
		fault := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: code})
		err := p.Transact(f.ctx, m.transaction(9, f.out("aborted")))
		wantError(t, err, class, kafka.ErrorCode(code), "commit offsets in a transaction")
		if _, blamed := errors.AsType[*driver.RefusedError](err); blamed {
			t.Errorf("a record was blamed for %v", err)
		}
		fault.Clear()
	}
	expect.NoError(t, p.Transact(f.ctx, m.transaction(1, f.out("kept"))))
	f.wantValues("kept")
}

func TestAnAbortThatFailsIsRepeated(t *testing.T) {
	f, m, p := pipeline(t)
	f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: kafkatest.RequestTimedOut, Times: 3}) // the commit, and two aborts
	wantError(t, p.Transact(f.ctx, m.transaction(9, f.out("aborted"))), driver.Retriable, kafka.ErrRequestTimedOut)
	expect.NoError(t, p.Transact(f.ctx, m.transaction(1, f.out("kept"))))
	f.wantValues("kept")
}

func TestTransactNamesTheRefusedRecord(t *testing.T) {
	f, m, p := pipeline(t, "max.message.bytes=2000")
	large, astray := f.out(strings.Repeat("x", 5000)), f.out("x")
	astray.Partition = 4
	for _, bad := range []delivery.Outgoing{astray, large, astray} {
		wantRefused(t, p.Transact(f.ctx, m.transaction(9, f.out("a"), f.out("b"), bad, f.out("c"))), 2)
	}
	other := f.out("x")
	other.Topic += "-forbidden"
	f.CreateTopic(other.Topic, 1)
	defer f.DeleteTopic(other.Topic)
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: other.Topic, Code: kafkatest.TopicAuthorizationFailed})
	err := p.Transact(f.ctx, m.transaction(9, f.out("a"), other))
	wantError(t, err, driver.Rejected, kafka.ErrTopicAuthorizationFailed, other.Topic)
	wantRefused(t, err, 1)

	expect.NoError(t, p.Transact(f.ctx, m.transaction(1, f.out("kept"))))
	f.wantValues("kept")
	if got := f.WaitCommit(f.group, f.topic, 0, 1); got.Offset != 1 {
		t.Errorf("committed %d; want 1", got.Offset)
	}
}

func TestTransactWhoseContextEnds(t *testing.T) {
	f, m, p := pipeline(t)
	interrupt := func(on kafkatest.Request) error {
		held := f.Inject(kafkatest.Fault{On: on, Hold: true})
		defer held.Clear()
		ctx, cancel := context.WithCancel(f.ctx)
		done, tx := make(chan error), m.transaction(9, f.out("interrupted"))
		go func() { done <- p.Transact(ctx, tx) }()
		held.Wait(1)
		cancel()
		return <-done
	}
	for _, on := range []kafkatest.Request{kafkatest.OnProduce, kafkatest.OnCommit} {
		if err := interrupt(on); !errors.Is(err, context.Canceled) || driver.ClassOf(err) != driver.Retriable {
			t.Fatalf("before the commit: %v", err)
		}
		expect.NoError(t, p.Transact(f.ctx, m.transaction(1, f.out("kept"))))
	}
	f.wantValues("kept", "kept")
	if err := interrupt(kafkatest.OnEndTransaction); !driver.ClassOf(err).EndsClient() {
		t.Fatalf("during the commit: %v", err)
	}
	if err := p.Transact(f.ctx, driver.Transaction{}); !driver.ClassOf(err).EndsClient() {
		t.Fatalf("afterwards: %v", err)
	}
}

func TestFencedProducerIsFatal(t *testing.T) {
	f, m, old := pipeline(t)
	expect.NoError(t, old.Transact(f.ctx, m.transaction(1, f.out("a"))))
	f.transactor()
	wantError(t, old.Transact(f.ctx, m.transaction(2, f.out("b"))), driver.Fenced, kafka.ErrFenced, "another producer")
	f.wantValues("a")
}
