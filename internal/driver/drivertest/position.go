package drivertest

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

func eachProtocol(t *testing.T, test func(*testing.T, kafkatest.Protocol)) {
	t.Parallel()
	for _, p := range []kafkatest.Protocol{kafkatest.Eager, kafkatest.Cooperative, kafkatest.Consumer} {
		t.Run(p.String(), func(t *testing.T) { test(t, p) })
	}
}

func (s suite) TestPauseSeekResume(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 1)
		f.Fill(0, 100)
		m := f.Join(p, nil)
		m.Start[0] = 10
		m.AwaitOwned(1)
		pause := func() { expect.NoError(t, m.Pause(f.Only(0))) }
		resume := func() { expect.NoError(t, m.Resume(f.Only(0))) }

		pause() // before the first record
		resume()
		pause()
		m.SeekTo(0, 40)
		resume()
		m.Read(5)
		for _, offset := range []int64{7, 80, 0, 60, driver.None} {
			pause()
			m.SeekTo(0, offset)
			pause()
			resume()
			m.Read(3)
			m.SeekTo(0, offset)
			pause()
			resume()
			resume()
			m.Read(3)
		}
		m.Await(func() bool { return m.Ends[0] == 100 })
		if first, end := m.Bounds(f.Partition(0)); first != 0 || end != 100 || m.Next[0] != 100 {
			t.Errorf("bounds %d to %d, read to %d; want 0 to 100, all read", first, end, m.Next[0])
		}
	})
}

func (s suite) TestPartitionComesBackUnpausedAtItsNewOffset(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 1)
		f.Fill(0, 100)
		m := f.Join(p, nil)
		m.Start[0] = 50
		m.Read(5)
		for _, offset := range []int64{10, 90} {
			expect.NoError(t, m.Pause(f.Only(0)))
			expect.NoError(t, m.Subscribe(nil, m))
			m.AwaitOwned(0)
			m.Start[0] = offset
			expect.NoError(t, m.Subscribe([]string{f.Topic}, m))
			m.AwaitOwned(1)
			if offset == 10 { // the old position must not win here either
				expect.NoError(t, m.Pause(f.Only(0)))
				expect.NoError(t, m.Resume(f.Only(0)))
			}
			m.Read(5)
		}
		if m.revoked != 2 || m.lost != 0 {
			t.Errorf("revoked %d times and lost %d; want 2 and 0", m.revoked, m.lost)
		}
	})
}

// Members come and go while one pauses, resumes and seeks at random. Every
// record that it polls must be the next one.
func (s suite) TestPositionsSurviveRebalances(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		const partitions, size = 4, 2000
		f := NewFixture(t, s.Driver, partitions)
		for n := range int32(partitions) {
			f.Fill(n, size)
		}
		random := rand.New(rand.NewPCG(1, uint64(p)))
		m := f.Join(p, map[string]string{"fetch.wait.max.ms": "5"})
		meddle := func() {
			n, action := random.Int32N(partitions), random.IntN(40)
			if _, owned := m.Next[n]; !owned {
				m.Start[n] = random.Int64N(size)
				return
			}
			switch action {
			case 0:
				expect.NoError(t, m.Pause(f.Only(n)))
			case 1, 2:
				expect.NoError(t, m.Resume(f.Only(n)))
			case 3:
				if to := random.Int64N(size); m.Seek(f.At(n, to)) == nil {
					m.Next[n] = to
				}
			}
		}
		for range 2 {
			other := f.Join(p, nil)
			m.Await(func() bool { meddle(); return len(m.Next) == 2 && len(other.Next) == 2 }, other)
			expect.NoError(t, other.Close(context.Background()))
			m.Await(func() bool { meddle(); return len(m.Next) == partitions })
		}
		for n := range int32(partitions) {
			expect.NoError(t, m.Resume(f.Only(n)))
		}
		for n := range int32(partitions) {
			m.Await(func() bool { return m.Next[n] == size })
		}
	})
}

func (s suite) TestPauseAndSeekOutlastAnIncrementalRebalance(t *testing.T) {
	t.Parallel()
	for _, p := range []kafkatest.Protocol{kafkatest.Cooperative, kafkatest.Consumer} {
		t.Run(p.String(), func(t *testing.T) {
			f := NewFixture(t, s.Driver, 2)
			m := f.Join(p, nil)
			f.Fill(0, 50)
			f.Fill(1, 50)
			m.Read(100)
			for n := range int32(2) {
				expect.NoError(t, m.Pause(f.Only(n)))
				m.SeekTo(n, 20)
			}
			other := f.Join(p, nil)
			m.Await(func() bool { return other.Polled == 50 }, other)
			if m.Polled != 100 || len(m.Next) != 1 {
				t.Fatalf("polled %d records and owns %v; want 100 and one partition", m.Polled, m.Next)
			}
			expect.NoError(t, m.Resume(append(f.Only(0), f.Partition(1))))
			m.Read(30)
		})
	}
}

func (s suite) TestOffsetOutOfRange(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	f.Fill(0, 20)
	f.DeleteRecords(f.Topic, 0, 10)
	m := f.Join(kafkatest.Eager, map[string]string{"auto.offset.reset": "latest"})
	m.Start[0] = 3
	m.AwaitOwned(1)
	m.Next[0] = 10
	m.Read(10)
	m.SeekTo(0, 500)
	m.Next[0] = 10
	m.Read(10)
	expect.NoError(t, m.Close(context.Background()))

	m = f.Join(kafkatest.Eager, map[string]string{"auto.offset.reset": "error"})
	m.Start[0] = 3
	WantError(t, m.AwaitFailure(), driver.Misconfigured, driver.OffsetOutOfRange, "reset the group's offset")
}
