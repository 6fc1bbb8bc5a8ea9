package franz_test

import (
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/drivertest"
	"github.com/harken/harken/internal/driver/franz"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// onFetch shows see each partition of each fetch. If it returns an answer, that is the broker's.
func onFetch(c *kfake.Cluster, see func(kmsg.FetchRequestTopicPartition) *kmsg.FetchResponseTopicPartition) {
	c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		for _, t := range r.(*kmsg.FetchRequest).Topics {
			for _, p := range t.Partitions {
				if part := see(p); part != nil {
					c.KeepControl()
					answer := r.ResponseKind().(*kmsg.FetchResponse)
					answer.Topics = []kmsg.FetchResponseTopic{{Topic: t.Topic, TopicID: t.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{*part}}}
					return answer, nil, true
				}
			}
		}
		return nil, nil, false
	})
}

// onCluster returns a fixture whose clients reach a broker of the test's own making.
func onCluster(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, *drivertest.Fixture) {
	f := drivertest.NewFixture(t, franz.Driver{}, 1)
	c, err := kfake.NewCluster(append(options, kfake.SeedTopics(1, f.Topic))...)
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	f.Brokers = c.ListenAddrs()
	return c, f
}

// produce writes one batch for each call, with zstd.
func produce(t *testing.T, f *drivertest.Fixture, partition int32, values ...[]byte) {
	t.Helper()
	cl, err := kgo.NewClient(kgo.SeedBrokers(f.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableClientMetrics(),
		kgo.ProducerBatchCompression(kgo.ZstdCompression(), kgo.NoCompression()))
	expect.NoError(t, err)
	defer cl.Close()
	records := make([]*kgo.Record, len(values))
	for i, v := range values {
		records[i] = &kgo.Record{Topic: f.Topic, Partition: partition, Value: v}
	}
	expect.NoError(t, cl.ProduceSync(f.Ctx, records...).FirstErr())
}

func TestAPauseThrowsNothingAway(t *testing.T) {
	c, f := drivertest.NewKfakeFixture(t, franz.Driver{})
	f.Fill(0, 200)
	var refetches atomic.Int32
	onFetch(c, func(p kmsg.FetchRequestTopicPartition) *kmsg.FetchResponseTopicPartition {
		if p.FetchOffset > 0 && p.FetchOffset < 200 {
			refetches.Add(1)
		}
		return nil
	})
	m := f.Join(kafkatest.Eager, nil)
	for range 200 {
		m.Read(1)
		expect.NoError(t, errors.Join(m.Pause(f.Only(0)), m.Resume(f.Only(0))))
	}
	expect.Equal(t, "fetches of what had been fetched", refetches.Load(), 0)
}

func TestPausedPartitionsBeyondTheBufferKeepTheirPositions(t *testing.T) {
	const partitions, size = 4, 30
	f := drivertest.NewFixture(t, franz.Driver{}, partitions)
	for n := range int32(partitions) {
		records := make([]kafkatest.Record, size)
		for i := range records {
			records[i] = kafkatest.Record{Partition: n, Value: []byte(rand.Text() + rand.Text())}
		}
		f.Produce(f.Topic, records...)
	}
	m := f.Join(kafkatest.Eager, map[string]string{"queued.max.messages.kbytes": "1", "fetch.wait.max.ms": "5"})
	for range size {
		for range partitions {
			m.Read(1) // fails the test unless it is the next record
			expect.NoError(t, m.Pause(f.Only(m.Last.Partition)))
		}
		for n := range int32(partitions) {
			expect.NoError(t, m.Resume(f.Only(n)))
		}
	}
}

// It measures the whole heap, so it does not run in parallel.
func TestAFetchIsDecompressedABatchAtATime(t *testing.T) {
	const records, size = 200, 900_000
	b := testbed.InProcess(t)
	f := &drivertest.Fixture{Ctx: t.Context(), Brokers: b.Addrs(), Topic: b.Topic(1)}
	values := make([][]byte, records)
	for i, zeros := 0, make([]byte, size); i < records; i++ {
		values[i] = zeros
	}
	produce(t, f, 0, values...)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	c, err := franz.Driver{}.NewConsumer(drivertest.Settings(t, f.Brokers, kafkatest.Eager, nil), "")
	expect.NoError(t, err)
	defer func() { expect.NoError(t, c.Close(context.Background())) }()
	expect.NoError(t, c.Assign([]driver.Offset{f.At(0, 0)}))
	batch := driver.Batch{MaxRecords: 1}
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	expect.NoError(t, c.Poll(ctx, &batch))
	expect.Equal(t, "the record's size", batch.Messages[0].Size(), size)
	if grown := heap() - before; grown > records*size/4 {
		t.Errorf("one record of %d bytes took %d", size, grown)
	}
}

// Only records of up to 256 bytes share an allocation.
func TestAKeptRecordKeepsNoOther(t *testing.T) {
	f := drivertest.NewFixture(t, franz.Driver{}, 1)
	f.Produce(f.Topic, kafkatest.Record{Value: make([]byte, 300)}, kafkatest.Record{Value: make([]byte, 300)})
	m := f.Join(kafkatest.Eager, nil)
	m.Read(1)
	first := weak.Make(&m.Last.Value[0])
	m.Read(1)
	testbed.Eventually(t, "the first record to be freed", func() bool { runtime.GC(); return first.Value() == nil })
	expect.Equal(t, "the kept record's capacity", cap(m.Last.Value), 300)
}

func TestALogThatWasCutIsReadFromTheCut(t *testing.T) {
	for _, reset := range []string{"earliest", "error"} {
		t.Run(reset, func(t *testing.T) {
			c, f := drivertest.NewKfakeFixture(t, franz.Driver{})
			f.Fill(0, 10)
			var cut atomic.Bool
			onFetch(c, func(p kmsg.FetchRequestTopicPartition) *kmsg.FetchResponseTopicPartition {
				if p.FetchOffset != 10 || p.LastFetchedEpoch < 0 || !cut.CompareAndSwap(true, false) {
					return nil
				}
				answer := kmsg.NewFetchResponseTopicPartition()
				answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = p.LastFetchedEpoch, 6
				return &answer
			})
			m := f.Join(kafkatest.Eager, map[string]string{"auto.offset.reset": reset})
			m.Read(10)
			m.Next[0] = 6
			cut.Store(true)
			if reset == "error" {
				drivertest.WantError(t, m.AwaitFailure(), driver.Misconfigured, driver.OffsetOutOfRange)
				return
			}
			m.Read(4)
		})
	}
}

// Kafka calls any offset out of range if its epoch is later than the broker's own.
func TestALeaderWithAnEarlierEpochRewindsNothing(t *testing.T) {
	c, f := drivertest.NewKfakeFixture(t, franz.Driver{})
	f.Fill(0, 10)
	var cut atomic.Bool
	onFetch(c, func(p kmsg.FetchRequestTopicPartition) *kmsg.FetchResponseTopicPartition {
		answer := kmsg.NewFetchResponseTopicPartition()
		switch {
		case p.LastFetchedEpoch > p.CurrentLeaderEpoch:
			answer.ErrorCode = int16(driver.OffsetOutOfRange)
		case p.FetchOffset == 10 && cut.CompareAndSwap(true, false): // gives the position a later epoch
			answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = p.CurrentLeaderEpoch+1, 6
		default:
			return nil
		}
		return &answer
	})
	m := f.Join(kafkatest.Eager, nil)
	m.Read(10)
	m.Next[0] = 6
	cut.Store(true)
	m.Read(4)
}

func TestLeadersAndCoordinatorsThatMove(t *testing.T) {
	for _, p := range []kafkatest.Protocol{kafkatest.Eager, kafkatest.Consumer} {
		t.Run(p.String(), func(t *testing.T) {
			c, f := onCluster(t, kfake.NumBrokers(3))
			m := f.Join(p, nil)
			for round := range int32(6) {
				expect.NoError(t, c.MoveTopicPartition(f.Topic, 0, round%3))
				c.RehashCoordinators()
				produce(t, f, 0, nil, nil)
				m.Read(2)
				m.Await(func() bool { return m.Commit(f.Ctx, []driver.Offset{f.At(0, m.Next[0])}) == nil })
			}
			expect.Equal(t, "records", m.Polled, 12)
		})
	}
}

func TestAFollowerIsReadUntilItFails(t *testing.T) {
	c, f := onCluster(t, kfake.NumBrokers(2))
	expect.NoError(t, c.MoveTopicPartition(f.Topic, 0, 0))
	produce(t, f, 0, nil, nil)
	var asked testbed.List[int32]
	onFetch(c, func(kmsg.FetchRequestTopicPartition) *kmsg.FetchResponseTopicPartition {
		asked.Add(c.CurrentNode())
		answer := kmsg.NewFetchResponseTopicPartition()
		switch len(asked.All()) {
		case 1:
			answer.PreferredReadReplica = 1
		case 2:
			answer.ErrorCode = kerr.OffsetOutOfRange.Code
		default:
			return nil
		}
		return &answer
	})
	m := f.Join(kafkatest.Eager, map[string]string{"client.rack": "b"})
	m.Start[0] = 1
	m.Read(1)
	expect.List(t, "the brokers asked", asked.All()[:3], 0, 1, 0)
}

func TestABrokerWithoutTopicIDs(t *testing.T) {
	_, f := onCluster(t, kfake.NumBrokers(1), kfake.MaxVersions(kversion.V2_4_0()))
	produce(t, f, 0, nil, nil)
	m := f.Join(kafkatest.Eager, nil)
	m.Read(2)
	expect.NoError(t, m.Commit(f.Ctx, []driver.Offset{f.At(0, 2)}))
	got, err := m.Committed(f.Ctx, f.Only(0))
	expect.NoError(t, err)
	expect.Equal(t, "the commit", got[0].Offset, 2)
}

func TestAFetchByNameMayWaitLongerThanTheSocketTimeout(t *testing.T) {
	_, f := onCluster(t, kfake.NumBrokers(1), kfake.MaxVersions(kversion.V2_4_0()))
	m := f.Join(kafkatest.Eager, map[string]string{"socket.timeout.ms": "2000", "fetch.wait.max.ms": "2500"})
	m.Await(func() bool { _, ended := m.Ends[0]; return ended || len(m.News) > 0 })
	expect.NoError(t, errors.Join(m.News...))
}

func TestTheConsumerProtocolDoesNotFallBack(t *testing.T) {
	t.Run("an old broker", func(t *testing.T) {
		_, f := onCluster(t, kfake.NumBrokers(1), kfake.MaxVersions(kversion.V3_0_0()))
		drivertest.WantError(t, f.Join(kafkatest.Consumer, nil).AwaitFailure(), driver.Misconfigured, 0, "set group.protocol to classic")
	})
	t.Run("a broker that has it turned off", func(t *testing.T) {
		c, f := drivertest.NewKfakeFixture(t, franz.Driver{})
		c.ControlKey(kmsg.ConsumerGroupHeartbeat.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			answer := r.ResponseKind().(*kmsg.ConsumerGroupHeartbeatResponse)
			answer.ErrorCode = kerr.UnsupportedVersion.Code
			return answer, nil, true
		})
		drivertest.WantError(t, f.Join(kafkatest.Consumer, nil).AwaitFailure(), driver.Misconfigured, driver.Code(kerr.UnsupportedVersion.Code),
			"set group.protocol to classic")
	})
}

func eachProtocol(t *testing.T, test func(*testing.T, kafkatest.Protocol)) {
	t.Parallel()
	for _, p := range []kafkatest.Protocol{kafkatest.Eager, kafkatest.Cooperative, kafkatest.Consumer} {
		t.Run(p.String(), func(t *testing.T) { test(t, p) })
	}
}

func TestAMemberThatIsNotPolledLeavesAndReturns(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := drivertest.NewFixture(t, franz.Driver{}, 2)
		idle := f.Join(p, map[string]string{"max.poll.interval.ms": "2000"})
		idle.AwaitOwned(2)
		f.Fill(0, 1)
		other := f.Join(p, nil)
		other.AwaitOwned(2)
		testbed.Eventually(t, "the member to know that it has left", func() bool { _, err := idle.Membership(); return err != nil })
		drivertest.WantError(t, idle.Commit(f.Ctx, []driver.Offset{f.At(0, 1)}), driver.Rejected, driver.UnknownMemberID)
		polled := idle.Polled
		idle.AwaitOwned(0)
		expect.Equal(t, "records after the partitions had gone", idle.Polled, polled)
		idle.AwaitOwned(1, other)
	})
}

func TestASecondProcessWithTheSameInstanceID(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := drivertest.NewFixture(t, franz.Driver{}, 1)
		static := map[string]string{"group.instance.id": "pod"}
		winner := f.Join(p, static)
		winner.AwaitOwned(1)
		loser, code := f.Join(p, static), driver.UnreleasedInstanceID
		if p != kafkatest.Consumer { // under the classic protocol the newer process wins
			winner, loser, code = loser, winner, driver.FencedInstanceID
			winner.AwaitOwned(1)
		}
		drivertest.WantError(t, loser.AwaitFailure(), driver.Fenced, code)
		expect.NoError(t, loser.Close(f.Ctx))
		f.Fill(0, 1)
		winner.Read(1)
		expect.NoError(t, winner.Commit(f.Ctx, []driver.Offset{f.At(0, 1)}))
	})
}

func TestTopicsThatComeGrowAndGo(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := drivertest.NewFixture(t, franz.Driver{}, 1)
		f.DeleteTopic(f.Topic)
		m := f.Join(p, map[string]string{"topic.metadata.refresh.interval.ms": "300"})
		m.Await(func() bool { _, err := m.Membership(); return err == nil })
		f.CreateTopic(f.Topic, 1)
		m.AwaitOwned(1)
		f.AddPartitions(f.Topic, 1)
		m.AwaitOwned(2)
		f.DeleteTopic(f.Topic)
		m.AwaitOwned(0)
		f.CreateTopic(f.Topic, 3)
		m.AwaitOwned(3)
	})
}
