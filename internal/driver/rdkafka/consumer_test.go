//go:build cgo

package rdkafka_test

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver/drivertest"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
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
					c.SleepControl(func() { <-overtaken })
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
