//go:build cgo

package rdkafka_test

import (
	"context"
	"errors"
	"runtime/pprof"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/drivertest"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 4) }

func TestConformance(t *testing.T) { drivertest.Run(t, rdkafka.Driver{}) }

func TestPositionThatOvertakesTheSearchForTheEarliest(t *testing.T) {
	t.Parallel()
	seek := func(m *drivertest.Member) { m.SeekTo(0, 50) }
	rejoin := func(m *drivertest.Member) {
		expect.NoError(t, m.Subscribe(nil, m))
		m.AwaitOwned(0)
		m.Start[0] = 50
		expect.NoError(t, m.Subscribe([]string{m.Fixture.Topic}, m))
		m.AwaitOwned(1)
	}
	for name, overtake := range map[string]func(*drivertest.Member){
		"seek":             seek,
		"rejoin":           rejoin,
		"seek then rejoin": func(m *drivertest.Member) { seek(m); rejoin(m) },
	} {
		t.Run(name, func(t *testing.T) {
			c, f := drivertest.NewKfakeFixture(t, rdkafka.Driver{})
			f.Fill(0, 100)
			var searches atomic.Int32
			overtaken := make(chan struct{})
			c.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				if searches.Add(1) == 1 {
					drivertest.HoldRequest(c, overtaken)
				}
				return nil, nil, false
			})
			m := f.Join(kafkatest.Eager, nil)
			m.Await(func() bool { return searches.Load() > 0 })
			overtake(m)
			close(overtaken)
			m.Await(func() bool { return searches.Load() > 1 && m.Next[0] == 100 })
			f.Fill(0, 1)
			m.Read(1)
		})
	}
}

// The new topic is too short for the old position when librdkafka first meets
// it, and long enough by the time its first record is polled.
func TestAResetOfAPositionOutOfRangeIsNotUndone(t *testing.T) {
	c, f := drivertest.NewKfakeFixture(t, rdkafka.Driver{})
	f.Fill(0, 10)
	m := f.Join(kafkatest.Eager, nil)
	m.Read(10)
	var searched atomic.Bool
	filled := make(chan struct{})
	f.DeleteTopic(f.Topic)
	f.CreateTopic(f.Topic, 1)
	c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if r.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset == 0 && !searched.Swap(true) {
			drivertest.HoldRequest(c, filled)
		}
		return nil, nil, false
	})
	m.Await(searched.Load)
	f.Fill(0, 25)
	close(filled)
	m.Next[0] = 0
	m.Read(25)
}

// It does not run in parallel, since it counts the process's threads.
func TestResumesInAnOutageTakeFewThreads(t *testing.T) {
	const resumes = 300
	b := testbed.InProcess(t)
	ps := []listener.TopicPartition{{Topic: b.Topic(1)}}
	c, err := rdkafka.Driver{}.NewConsumer(drivertest.Settings(t, b.Addrs(), kafkatest.Eager, nil), "")
	expect.NoError(t, err)
	expect.NoError(t, errors.Join(c.Connect(t.Context()), c.Assign([]driver.Offset{{TopicPartition: ps[0]}})))
	restore := b.Outage()
	threads := pprof.Lookup("threadcreate")
	before := threads.Count()
	for range resumes {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		expect.NoError(t, errors.Join(c.Pause(ps), c.Resume(ps)))
		_ = c.Poll(ctx, &driver.Batch{MaxRecords: 1}) // its errors are about the outage
	}
	if more := threads.Count() - before; more > resumes/6 {
		t.Errorf("%d resumes took %d more threads", resumes, more)
	}
	restore()
	expect.NoError(t, c.Close(t.Context()))
}
