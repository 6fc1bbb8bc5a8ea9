package drivertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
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
