package drivertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// eachWay runs a test with a producer that sends, and with one that transacts.
func (s suite) eachWay(t *testing.T, partitions int, configs []string, test func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error)) {
	t.Parallel()
	t.Run("send", func(t *testing.T) {
		f := NewFixture(t, s.Driver, partitions, configs...)
		p := f.Sender(nil)
		test(t, f, func(ms ...delivery.Outgoing) error { return p.Send(f.Ctx, ms) })
	})
	t.Run("transact", func(t *testing.T) {
		f := NewFixture(t, s.Driver, partitions, configs...)
		p := f.Transactor(nil)
		test(t, f, func(ms ...delivery.Outgoing) error { return p.Transact(f.Ctx, driver.Transaction{Records: ms}) })
	})
}

func padding(n int) []delivery.Header { return []delivery.Header{{Key: "pad", Value: make([]byte, n)}} }

func (s suite) TestKeysLandWhereJavaPutsThem(t *testing.T) {
	f := NewFixture(t, s.Driver, 7)
	var ms []delivery.Outgoing
	var java []kafkatest.Record
	for i := range 30 {
		m := f.Out("")
		m.Key = []byte(strings.Repeat("k", i))
		ms, java = append(ms, m), append(java, kafkatest.Record{Partition: kafkatest.ByKey, Key: m.Key})
	}
	expect.NoError(t, f.Sender(nil).Send(f.Ctx, ms))
	f.Produce(f.Topic, java...)
	home := map[string]int32{}
	for _, r := range f.WaitRecords(f.Topic, 60) {
		if p, ok := home[string(r.Key)]; ok && p != r.Partition {
			t.Errorf("key %q is in partitions %d and %d", r.Key, p, r.Partition)
		}
		home[string(r.Key)] = r.Partition
	}
}

func (s suite) TestBrokerDecidesWhatIsTooLarge(t *testing.T) {
	s.eachWay(t, 1, []string{"max.message.bytes=3000000"}, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		big := strings.Repeat("x", 2_000_000)
		WantError(t, write(f.Out(big+big)), driver.TooLarge, driver.MessageTooLarge, f.Topic, "max.message.bytes")
		expect.NoError(t, write(f.Out(big)))
		f.WantValues(big)
	})
}

func (s suite) TestOnlyTheRecordAtFaultLosesHeaders(t *testing.T) {
	s.eachWay(t, 1, []string{"max.message.bytes=2000"}, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		a, b, c, d := f.Out("a"), f.Out("b"), f.Out("c"), f.Out("d")
		a.Headers = padding(1200)
		b.Headers, b.Leaner = padding(1200), [][]delivery.Header{nil}
		c.Headers, c.Leaner = padding(5000), [][]delivery.Header{padding(3000), padding(1000), nil}
		d.Headers = padding(1)
		expect.NoError(t, write(a, b, c, d))
		f.WantValues("a", "b", "c", "d")
		for i, r := range f.Read(f.Topic) {
			if want := []int{1200, 1200, 1000, 1}[i]; len(r.Headers) != 1 || len(r.Headers[0].Value) != want {
				t.Errorf("record %d lacks its header of %d bytes", i, want)
			}
		}
	})
}

func (s suite) TestOneSendIsNotBlamedForAnother(t *testing.T) {
	f := NewFixture(t, s.Driver, 1, "max.message.bytes=2000")
	p := f.Sender(map[string]string{"linger.ms": "30"})
	var wg sync.WaitGroup
	for _, size := range []int{900, 900, 5000, 900} {
		wg.Go(func() {
			err := p.Send(f.Ctx, []delivery.Outgoing{f.Out(strings.Repeat("x", size))})
			if size == 900 && err != nil || size == 5000 && driver.ClassOf(err) != driver.TooLarge {
				t.Errorf("%d bytes: %v", size, err)
			}
		})
	}
	wg.Wait()
	x := strings.Repeat("x", 900)
	f.WantValues(x, x, x)
}

func (s suite) TestPartitionHint(t *testing.T) {
	s.eachWay(t, 1, nil, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		m := f.Out("a")
		m.Partition, m.PartitionIsHint = 1, true
		expect.NoError(t, write(m, f.Out("b"))) // before the topic's metadata is known
		expect.NoError(t, write(m, f.Out("b"))) // and after
		f.WantValues("a", "b", "a", "b")
		m.PartitionIsHint = false
		WantError(t, write(m), driver.Rejected, driver.UnknownTopicOrPartition, "partition 1")
		f.AddPartitions(f.Topic, 1)
		expect.NoError(t, write(m))
	})
}

func (s suite) TestMissingTopic(t *testing.T) {
	s.eachWay(t, 1, nil, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		m := f.Out("a")
		for _, m.Topic = range []string{"", "a b", strings.Repeat("t", 600)} {
			WantError(t, write(m), driver.Rejected, driver.InvalidTopic)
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

func (s suite) TestATopicThatIsDeletedInUse(t *testing.T) {
	s.eachWay(t, 1, nil, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		m := f.Out("a")
		m.Topic += "-doomed"
		f.CreateTopic(m.Topic, 1)
		expect.NoError(t, write(m))
		f.DeleteTopic(m.Topic)
		err := write(m)
		expect.Error(t, err, m.Topic)
		expect.Equal(t, "class of "+fmt.Sprint(err), driver.ClassOf(err), driver.Rejected)
		expect.NoError(t, write(f.Out("kept")))
		f.WantValues("kept")
	})
}

func (s suite) TestSendEndsWithItsContextOrClose(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	p := f.Sender(nil)
	held := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true})
	ctx, cancel := context.WithCancel(f.Ctx)
	cancelled, closed := make(chan error), make(chan error)
	go func() { cancelled <- p.Send(ctx, []delivery.Outgoing{f.Out("a")}) }()
	go func() { closed <- p.Send(f.Ctx, []delivery.Outgoing{f.Out("b")}) }()
	held.Wait(1)
	cancel()
	if err := <-cancelled; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	p.Close()
	WantError(t, <-closed, driver.ClientFailed, 0)
}

func (s suite) TestFullQueueWaitsAndKeepsOrder(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	var ms []delivery.Outgoing
	var want []string
	for i := range 200 {
		ms, want = append(ms, f.Out(strconv.Itoa(i))), append(want, strconv.Itoa(i))
	}
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, DropAnswer: true, Times: 1})
	expect.NoError(t, f.Sender(map[string]string{"queue.buffering.max.messages": "10"}).Send(f.Ctx, ms))
	f.WantValues(want...)
}

func (s suite) TestARecordThatNoQueueHoldsIsRefused(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	p := f.Sender(map[string]string{"queue.buffering.max.kbytes": "256"})
	WantError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out(strings.Repeat("x", 300_000))}), driver.TooLarge, driver.MessageTooLarge, "buffer.memory")
	expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out(strings.Repeat("x", 250_000))}))
}

// The first two records would fill a batch that is too large for the topic, and
// the third would travel in the next.
func (s suite) TestNoRecordOvertakesARefusedBatch(t *testing.T) {
	t.Parallel()
	a, b := strings.Repeat("a", 1200), strings.Repeat("b", 1200)
	for _, batchSize := range []string{"65536", "2600", "2000"} {
		t.Run("batch.size="+batchSize, func(t *testing.T) {
			f := NewFixture(t, s.Driver, 1, "max.message.bytes=2000")
			p := f.Sender(map[string]string{"batch.size": batchSize, "batch.num.messages": "2", "linger.ms": "300"})
			expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out(a), f.Out(b), f.Out("c")}))
			f.WantValues(a, b, "c")
		})
	}
}

func (s suite) TestManyRecordsAreCutIntoBatchesThatFit(t *testing.T) {
	s.eachWay(t, 1, []string{"max.message.bytes=70000"}, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		var ms []delivery.Outgoing
		var want []string
		for i := range 1000 {
			want = append(want, strconv.Itoa(i)+strings.Repeat("x", 1000))
			ms = append(ms, f.Out(want[i]))
		}
		requests := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Delay: time.Millisecond})
		expect.NoError(t, write(ms...))
		if n := requests.Hits(); n > len(ms)/2 {
			t.Errorf("%d records took %d requests", len(ms), n)
		}
		f.WantValues(want...)
	})
}

// A codec with a short memory cannot see that the value repeats.
func (s suite) TestARecordThatFitsOnlyCompressed(t *testing.T) {
	s.eachWay(t, 1, []string{"max.message.bytes=500000"}, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		block := make([]byte, 200_000)
		_, _ = rand.Read(block) // it never fails
		big := f.Out(strings.Repeat(string(block), 10))
		WantError(t, write(big), driver.TooLarge, driver.MessageTooLarge)
		big.Headers, big.Leaner, big.MayCompress = padding(10), [][]delivery.Header{nil}, true
		expect.NoError(t, write(f.Out("a"), big, f.Out("b")))
		expect.NoError(t, write(f.Out("c")))
		f.WantValues("a", string(big.Value), "b", "c")
		expect.Equal(t, "its headers", len(f.Read(f.Topic)[1].Headers), 1)
	})
}

func (s suite) TestRecordsArriveAsGivenWithReceipts(t *testing.T) {
	s.eachWay(t, 2, nil, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		f.Fill(1, 2)
		old := time.UnixMilli(time.Now().Add(-time.Hour).UnixMilli())
		ms := []delivery.Outgoing{
			{Topic: f.Topic, Partition: 1, Value: []byte{}, Timestamp: old, Headers: []delivery.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}}},
			{Topic: f.Topic, Partition: 1, Key: []byte{}},
		}
		expect.NoError(t, write(ms...))
		for i, m := range ms {
			expect.Equal(t, "receipt", m.Receipt, delivery.Receipt{Written: true, Partition: 1, Offset: int64(2 + i)})
		}
		got := f.WaitRecords(f.Topic, 4)[2:]
		expect.List(t, "nulls", []bool{
			got[0].Key == nil, got[0].Value == nil, got[1].Key == nil, got[1].Value == nil,
			got[0].Headers[0].Value == nil, got[0].Headers[1].Value == nil,
		}, true, false, false, true, true, false)
		expect.Equal(t, "timestamp", got[0].Timestamp.UnixMilli(), old.UnixMilli())
	})
}

func (s suite) TestEachTopicOfASendHasItsOwnReceipt(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	p := f.Sender(map[string]string{"topic.metadata.propagation.max.ms": "100"})
	for range 2 { // before and after the topic is known to be missing
		ms := []delivery.Outgoing{f.Out("lost"), f.Out("kept")}
		ms[0].Topic += "-absent"
		WantError(t, p.Send(f.Ctx, ms), driver.Rejected, driver.UnknownTopicOrPartition, ms[0].Topic)
		WantError(t, ms[0].Receipt.Err, driver.Rejected, driver.UnknownTopicOrPartition)
		expect.Equal(t, "the other record is written", ms[1].Receipt.Written, true)
	}
}

func (s suite) TestATopicThatIsCreatedAgain(t *testing.T) {
	s.eachWay(t, 1, nil, func(t *testing.T, f *Fixture, write func(...delivery.Outgoing) error) {
		expect.NoError(t, write(f.Out("old")))
		f.DeleteTopic(f.Topic)
		f.CreateTopic(f.Topic, 2)
		a, b := f.Out("a"), f.Out("b")
		a.Partition, b.Partition = 1, 1
		expect.NoError(t, write(a, b))
		f.WantValues("a", "b")
	})
}

func (s suite) TestACancelledSendKeepsNoneOfItsCallersBytes(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	p := f.Sender(nil)
	held := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true, Code: kafkatest.NotEnoughReplicas, Times: 1})
	ctx, cancel := context.WithCancel(f.Ctx)
	ms, done := []delivery.Outgoing{f.Out("a")}, make(chan error)
	go func() { done <- p.Send(ctx, ms) }()
	held.Wait(1)
	cancel()
	WantError(t, <-done, driver.Retriable, 0, "canceled")
	ms[0].Value[0] = '!'
	held.Clear()
	f.WantValues("a")
}

// A broker that knows nothing of a producer takes whichever batch comes first,
// whatever its sequence number. So a later success proves nothing about an earlier batch.
func (s suite) TestARefusedFirstBatchIsNotReportedAsDelivered(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	expect.NoError(t, f.Sender(nil).Send(f.Ctx, []delivery.Outgoing{f.Out("old")})) // an empty partition insists on sequence 0
	p := f.Sender(nil)
	refused := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Delay: 300 * time.Millisecond, Code: kafkatest.NotEnoughReplicas, Times: 1})
	first := make(chan error)
	go func() { first <- p.Send(f.Ctx, []delivery.Outgoing{f.Out("a")}) }()
	refused.Wait(1)
	expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out("b")}))
	if err := <-first; err != nil {
		WantError(t, err, driver.Retriable, 0, f.Topic)
		expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out("a")}))
	}
	var stored []string
	for _, r := range f.WaitRecords(f.Topic, 3) {
		stored = append(stored, string(r.Value))
	}
	slices.Sort(stored)
	expect.List(t, "the topic", stored, "a", "b", "old")
}

func (s suite) TestAnOutageOutlastsTheDeliveryTimeout(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	p := f.Sender(map[string]string{"delivery.timeout.ms": "3000"})
	expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out("a")}))
	restore := f.Outage()
	WantError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out("expired")}), driver.Retriable, 0, f.Topic)
	expect.NoError(t, f.Ctx.Err())
	restore()
	testbed.Eventually(t, "a send", func() bool { return p.Send(f.Ctx, []delivery.Outgoing{f.Out("b")}) == nil })
	expect.Equal(t, "the second record", string(f.WaitRecords(f.Topic, 2)[1].Value), "b")
}

func (s suite) TestEveryCodec(t *testing.T) {
	f := NewFixture(t, s.Driver, 1, "max.message.bytes=50000")
	codecs, value := []string{"gzip", "snappy", "lz4", "zstd"}, strings.Repeat("x", 100_000)
	for _, codec := range codecs {
		p := f.Sender(map[string]string{"compression.type": codec, "compression.level": "3"})
		expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{f.Out(value)}))
	}
	f.WantValues(slices.Repeat([]string{value}, len(codecs))...)
}

// The partitions are those that librdkafka chooses.
func (s suite) TestOtherPartitioners(t *testing.T) {
	f := NewFixture(t, s.Driver, 7)
	for name, want := range map[string][]int32{
		"consistent": {0, 0, 4, 0, 6, 4},
		"fnv1a":      {2, 2, 6, 6, 4, 0},
		"murmur2":    {2, 2, 5, 6, 3, 5},
	} {
		ms := make([]delivery.Outgoing, 6)
		for i, key := range [][]byte{nil, {}, []byte("a"), []byte("order-17"), []byte("kafka"), []byte("zz")} {
			ms[i] = f.Out("")
			ms[i].Key = key
		}
		expect.NoError(t, f.Sender(map[string]string{"partitioner": name}).Send(f.Ctx, ms))
		var got []int32
		for _, m := range ms {
			got = append(got, m.Receipt.Partition)
		}
		expect.List(t, name, got, want...)
	}
}
