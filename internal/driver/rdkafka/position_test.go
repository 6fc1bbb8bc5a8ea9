package rdkafka_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

func eachProtocol(t *testing.T, test func(*testing.T, kafkatest.Protocol)) {
	t.Parallel()
	for _, p := range protocols {
		t.Run(p.String(), func(t *testing.T) { test(t, p) })
	}
}

func TestPauseSeekResume(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := newFixture(t, 1)
		f.fill(0, 100)
		m := f.join(p, nil)
		m.start[0] = 10
		m.awaitOwned(1)
		pause := func() { expect.NoError(t, m.Pause(f.only(0))) }
		resume := func() { expect.NoError(t, m.Resume(f.only(0))) }

		pause() // before the first record
		resume()
		pause()
		m.seek(0, 40)
		resume()
		m.read(5)
		for _, offset := range []int64{7, 80, 0, 60, driver.None} {
			pause()
			m.seek(0, offset)
			pause()
			resume()
			m.read(3)
			m.seek(0, offset)
			pause()
			resume()
			resume()
			m.read(3)
		}
		m.await(func() bool { return m.ends[0] == 100 })
		if first, end := m.Bounds(f.partition(0)); first != 0 || end != 100 || m.next[0] != 100 {
			t.Errorf("bounds %d to %d, read to %d; want 0 to 100, all read", first, end, m.next[0])
		}
	})
}

func TestPartitionComesBackUnpausedAtItsNewOffset(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := newFixture(t, 1)
		f.fill(0, 100)
		m := f.join(p, nil)
		m.start[0] = 50
		m.read(5)
		for _, offset := range []int64{10, 90} {
			expect.NoError(t, m.Pause(f.only(0)))
			expect.NoError(t, m.Subscribe(nil, m))
			m.awaitOwned(0)
			m.start[0] = offset
			expect.NoError(t, m.Subscribe([]string{f.topic}, m))
			m.awaitOwned(1)
			if offset == 10 { // the old position must not win here either
				expect.NoError(t, m.Pause(f.only(0)))
				expect.NoError(t, m.Resume(f.only(0)))
			}
			m.read(5)
		}
		if m.revoked != 2 || m.lost != 0 {
			t.Errorf("revoked %d times and lost %d; want 2 and 0", m.revoked, m.lost)
		}
	})
}

// Members come and go while one pauses, resumes and seeks at random. Every
// record that it polls must be the next one.
func TestPositionsSurviveRebalances(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		const partitions, size = 4, 2000
		f := newFixture(t, partitions)
		for n := range int32(partitions) {
			f.fill(n, size)
		}
		random := rand.New(rand.NewPCG(1, uint64(p)))
		m := f.join(p, map[string]string{"fetch.wait.max.ms": "5"})
		meddle := func() {
			n, action := random.Int32N(partitions), random.IntN(40)
			if _, owned := m.next[n]; !owned {
				m.start[n] = random.Int64N(size)
				return
			}
			switch action {
			case 0:
				expect.NoError(t, m.Pause(f.only(n)))
			case 1, 2:
				expect.NoError(t, m.Resume(f.only(n)))
			case 3:
				if to := random.Int64N(size); m.Seek(f.at(n, to)) == nil {
					m.next[n] = to
				}
			}
		}
		for range 2 {
			other := f.join(p, nil)
			m.await(func() bool { meddle(); return len(m.next) == 2 && len(other.next) == 2 }, other)
			expect.NoError(t, other.Close(context.Background()))
			m.await(func() bool { meddle(); return len(m.next) == partitions })
		}
		for n := range int32(partitions) {
			expect.NoError(t, m.Resume(f.only(n)))
		}
		for n := range int32(partitions) {
			m.await(func() bool { return m.next[n] == size })
		}
	})
}

func TestPauseAndSeekOutlastAnIncrementalRebalance(t *testing.T) {
	t.Parallel()
	for _, p := range protocols[1:] {
		t.Run(p.String(), func(t *testing.T) {
			f := newFixture(t, 2)
			m := f.join(p, nil)
			f.fill(0, 50)
			f.fill(1, 50)
			m.read(100)
			for n := range int32(2) {
				expect.NoError(t, m.Pause(f.only(n)))
				m.seek(n, 20)
			}
			other := f.join(p, nil)
			m.await(func() bool { return other.polled == 50 }, other)
			if m.polled != 100 || len(m.next) != 1 {
				t.Fatalf("polled %d records and owns %v; want 100 and one partition", m.polled, m.next)
			}
			expect.NoError(t, m.Resume(append(f.only(0), f.partition(1))))
			m.read(30)
		})
	}
}

func TestOffsetOutOfRange(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(0, 20)
	f.DeleteRecords(f.topic, 0, 10)
	m := f.join(kafkatest.Eager, map[string]string{"auto.offset.reset": "latest"})
	m.start[0] = 3
	m.awaitOwned(1)
	m.next[0] = 10
	m.read(10)
	m.seek(0, 500)
	m.next[0] = 10
	m.read(10)
	expect.NoError(t, m.Close(context.Background()))

	m = f.join(kafkatest.Eager, map[string]string{"auto.offset.reset": "error"})
	m.start[0] = 3
	wantError(t, m.awaitFatal(), driver.Misconfigured, kafka.ErrAutoOffsetReset, "reset the group's offset")
}
