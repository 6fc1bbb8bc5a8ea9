package failures

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

const (
	attemptsHeader = "retry_topic-attempts"
	dueHeader      = "retry_topic-backoff-timestamp"
	groupHeader    = "kafka_dlt-original-consumer-group"
)

func (f *fixture) retryConfig(h listener.HandlerFunc, ds ...time.Duration) container.Config {
	cfg := f.config(0, h)
	cfg.ErrorHandler.RetryTopics = delays(ds...)
	return cfg
}

// route lists the deliveries by topic and attempt, as in "t#1 t-retry#2".
func (f *fixture) route() string {
	var hops []string
	for _, r := range f.Delivered() {
		hops = append(hops, fmt.Sprintf("t%s#%d", strings.TrimPrefix(r.Topic, f.Source), r.Attempt))
	}
	return strings.Join(hops, " ")
}

func dueAt(ms int64) listener.Header {
	return listener.Header{Key: dueHeader, Value: binary.BigEndian.AppendUint64(nil, uint64(ms))}
}

func TestARecordGoesThroughSpringsDefaultChain(t *testing.T) {
	f := setUp(t, 1)
	retry, dlt := f.beside("-retry", 1), f.beside("-dlt", 1)
	f.Fill(f.Source, 0, 1)
	const delay = 300 * time.Millisecond
	cfg := f.retryConfig(always(errBoom), delay, delay)
	cfg.ErrorHandler.Recover = errorhandler.DeadLetter{}
	run := f.Start(cfg)
	f.WaitOffset(0, 1)
	expect.Equal(t, "forwarded before the commit", len(f.Read(retry)) > 0, true)
	f.WaitCommit(f.Group+"-retry", retry, 0, 2)
	run.Stop()

	expect.Equal(t, "route", f.route(), "t#1 t-retry#2 t-retry#3")
	ds := f.Deliveries()
	for i := 1; i < len(ds); i++ {
		if gap := ds[i].Time.Sub(ds[i-1].Time); gap < delay {
			t.Errorf("retry %d came after %v, want at least %v", i, gap, delay)
		}
	}
	written := append(f.Read(retry), f.Read(dlt)...)
	expect.Equal(t, "records written", len(written), 3)
	for i, r := range written {
		expect.List(t, "attempts", numbers(r.Headers, attemptsHeader), []int64{2, 3, 4}[:i+1]...)
		expect.List(t, "one original offset", numbers(r.Headers, "kafka_original-offset"), 0)
		expect.Equal(t, "original topic", header(r.Headers, "kafka_original-topic"), f.Source)
		expect.Equal(t, "group", header(r.Headers, groupHeader), f.Group)
		expect.Equal(t, "bytes of the due time", len(header(r.Headers, dueHeader)), 6)
	}
}

func TestAPermanentErrorPassesTheRetryTopicsBy(t *testing.T) {
	f := setUp(t, 1)
	retry, dlt := f.beside("-retry", 1), f.beside("-dlt", 1)
	f.Fill(f.Source, 0, 1)
	cfg := f.retryConfig(always(errorhandler.Permanent(errBoom)), time.Second, time.Second)
	cfg.ErrorHandler.Recover = errorhandler.DeadLetter{}
	f.consume(cfg, 1)
	expect.Equal(t, "retry records", len(f.Read(retry)), 0)
	expect.List(t, "attempts", numbers(f.Read(dlt)[0].Headers, attemptsHeader), 2)
}

func TestAttemptsApplyOnEachTopicAndOriginStays(t *testing.T) {
	f := setUp(t, 3)
	f.beside("-retry-10", 1)
	last := f.beside("-retry-20", 1)
	f.SetCommitted(f.Group, f.Source, 2, 4, "")
	f.Fill(f.Source, 2, 5)
	cfg := f.retryConfig(always(errBoom), 10*time.Millisecond, 20*time.Millisecond)
	cfg.ErrorHandler.Attempts = 2
	run := f.Start(cfg)
	f.WaitCommit(f.Group+"-retry-20", last, 0, 1)
	run.Stop()
	expect.Equal(t, "route", f.route(), "t#1 t#2 t-retry-10#3 t-retry-10#4 t-retry-20#5 t-retry-20#6")
	for _, r := range f.Delivered() {
		origin, offset := r.Origin()
		expect.Equal(t, "origin", fmt.Sprint(origin, offset), f.Source+"-2 4")
	}
	expect.Equal(t, "the recoverer's group", f.recovered.All()[0].Group, f.Group)
}

func TestWithoutARecovererTheLastRetryTopicKeepsTheRecord(t *testing.T) {
	f := setUp(t, 1)
	retry := f.beside("-retry", 1)
	f.Fill(f.Source, 0, 1)
	cfg := f.retryConfig(always(errBoom), time.Millisecond)
	cfg.ErrorHandler.Recover = nil
	expect.Error(t, f.Start(cfg).Wait(), retry+"-0 offset 0", "boom")
	expect.Equal(t, "the retry topic's commit", f.Committed(f.Group+"-retry", retry, 0).Offset <= 0, true)
}

func TestARecordThatIsNotDueHoldsUpOnlyItsPartition(t *testing.T) {
	f := setUp(t, 1)
	retry := f.beside("-retry", 2)
	run := f.Start(f.retryConfig(nil, time.Hour))
	run.WaitAssigned(3)
	due := time.Now().Add(time.Second).Truncate(time.Millisecond)
	f.Produce(retry, kafkatest.Record{Headers: listener.Headers{dueAt(due.UnixMilli())}}, kafkatest.Record{},
		kafkatest.Record{Partition: 1, Headers: listener.Headers{dueAt(due.Add(time.Hour).UnixMilli())}})
	f.WaitCommit(f.Group+"-retry", retry, 0, 2)
	expect.Equal(t, "deliveries", f.attempts(), "A0#2 A1#2")
	if early := due.Sub(f.Deliveries()[0].Time); early > 0 {
		t.Errorf("delivered %v early", early)
	}
}

func TestNoRetryRecordIsDeliveredEarly(t *testing.T) {
	f := setUp(t, 2)
	retry := f.beside("-retry", 2)
	const waves, each, delay = 12, 5, 250 * time.Millisecond
	cfg := f.retryConfig(func(_ context.Context, r *listener.Record) error {
		if r.Attempt == 1 {
			time.Sleep(5 * time.Millisecond) // spreads the due times over more than one delay
			return errBoom
		}
		return nil
	}, delay)
	f.Start(cfg).WaitAssigned(4)
	for i := range int32(waves) {
		f.Fill(f.Source, i%2, each)
	}
	f.WaitCommit(f.Group+"-retry", retry, 0, waves*each/2)
	f.WaitCommit(f.Group+"-retry", retry, 1, waves*each/2)
	failed := map[string]time.Time{}
	for _, d := range f.Deliveries() {
		origin := fmt.Sprint(d.Records[0].Origin())
		if at, ok := failed[origin]; !ok {
			failed[origin] = d.Time
		} else if gap := d.Time.Sub(at); gap < delay {
			t.Errorf("%s was retried after %v", origin, gap)
		}
	}
	expect.Equal(t, "deliveries", len(f.Deliveries()), 2*waves*each)
}

func TestADelayOfHoursHoldsNoRecordsAndCostsNoMembership(t *testing.T) {
	f := setUp(t, 1)
	retry := container.TopicPartition{Topic: f.beside("-retry", 1)}
	const n = 50
	f.Fill(f.Source, 0, n)
	cfg := f.retryConfig(always(errBoom), 3*time.Hour)
	var events testbed.List[string]
	interval := shortenMembership(&cfg, &events)
	run := f.Start(cfg)
	f.WaitOffset(0, n)
	run.WaitStatus(retry, "the wait to be shown", func(s container.PartitionStatus) bool { return s.Waiting != "" })
	since := time.Now()
	s := run.WaitStatus(retry, "the poll interval to pass, and the lag to be shown", func(s container.PartitionStatus) bool {
		return s.InFlight > 0 || s.Lag == n && time.Since(since) > interval+time.Second
	})
	expect.Equal(t, "records in memory", s.InFlight, 0)
	expect.Equal(t, "deliveries", len(f.Delivered()), n)
	expect.List(t, "rebalances", events.All(), "assigned", "assigned")
	expect.Equal(t, "Live", run.Live(), nil)
	expect.Equal(t, "Ready", run.Ready(), nil)
}

func TestLatestSkipsNothingOnARetryTopic(t *testing.T) {
	f := setUp(t, 1)
	retry := f.beside("-retry", 1)
	f.Fill(f.Source, 0, 3)
	f.Fill(retry, 0, 2)
	cfg := f.retryConfig(nil, time.Second)
	cfg.Properties["auto.offset.reset"] = "latest"
	f.Start(cfg)
	f.WaitOffset(0, 3)
	f.WaitCommit(f.Group+"-retry", retry, 0, 2)
	expect.Equal(t, "route", f.route(), "t-retry#2 t-retry#2")
}

func TestTwoGroupsShareARetryTopic(t *testing.T) {
	f := setUp(t, 1)
	retry := f.beside("-retry", 1)
	f.Fill(f.Source, 0, 4)
	groups := []string{f.Group, f.Name()}
	var retried [2]testbed.List[string]
	for i, group := range groups {
		cfg := f.retryConfig(func(_ context.Context, r *listener.Record) error {
			if r.Topic == retry {
				retried[i].Add(string(r.Value))
			} else if r.Offset == int64(i) || r.Offset == 3 {
				return errBoom
			}
			return nil
		}, time.Millisecond)
		cfg.Group = group
		f.Start(cfg)
	}
	for i, group := range groups {
		f.WaitCommit(group+"-retry", retry, 0, 4)
		expect.List(t, "retried", retried[i].All(), fmt.Sprint(i), "3")
	}
}

func TestAFirstFailureOverwritesHeadersFromUpstream(t *testing.T) {
	f := setUp(t, 1)
	retry := f.beside("-retry", 1)
	f.Produce(f.Source, kafkatest.Record{Headers: listener.Headers{
		{Key: groupHeader, Value: []byte("upstream")},
		{Key: "kafka_original-topic", Value: []byte("elsewhere")},
		{Key: attemptsHeader, Value: []byte{0, 0, 0, 9}},
		dueAt(time.Now().Add(time.Hour).UnixMilli()),
	}})
	f.Start(f.retryConfig(always(errBoom), time.Millisecond))
	f.WaitCommit(f.Group+"-retry", retry, 0, 1)
	expect.Equal(t, "route", f.route(), "t#1 t-retry#2")
	origin, _ := f.Delivered()[1].Origin()
	expect.Equal(t, "origin", origin, f.Partition(0))
}

// If each of these records cost one delay, the test would run out of patience ten times over.
func TestStrangersHeadersHoldAPartitionForOneDelay(t *testing.T) {
	t.Parallel()
	for kind, fetchBytes := range map[string]string{"in one fetch": "1048576", "in many": "1024"} {
		t.Run(kind, func(t *testing.T) {
			f := setUp(t, 1)
			retry := f.beside("-retry", 1)
			const batches, each, delay = 100, 10, 700 * time.Millisecond
			random := rand.New(rand.NewPCG(3, 3))
			for range batches {
				records := make([]kafkatest.Record, each)
				for i := range records {
					records[i].Headers = hostileHeaders(random)
				}
				f.Produce(retry, records...)
			}
			cfg := f.retryConfig(func(_ context.Context, r *listener.Record) error {
				if origin, offset := r.Origin(); r.Attempt < 2 || offset < 0 || origin.Partition < 0 || origin.Topic != f.Source && origin.Topic != retry {
					t.Errorf("attempt %d of %v offset %d", r.Attempt, origin, offset)
				}
				if r.Offset%10 == 0 { // these may be forwarded, headers and all
					return errBoom
				}
				return errorhandler.Permanent(errBoom)
			}, delay)
			cfg.Properties["max.partition.fetch.bytes"] = fetchBytes
			run := f.Start(cfg)
			f.drain(retry, f.Group+"-retry")
			run.Stop()
			expect.Equal(t, "recovered", len(f.recovered.All()), batches*each)
		})
	}
}

func hostileHeaders(random *rand.Rand) (hs listener.Headers) {
	for _, key := range []string{
		attemptsHeader, dueHeader, "retry_topic-original-timestamp", "harken_deliveries",
		"kafka_original-topic", "kafka_original-partition", "kafka_original-offset", "kafka_original-timestamp",
	} {
		value := make([]byte, random.IntN(10))
		for i := range value {
			value[i] = []byte{0, 0x7f, 0x80, 0xff}[random.IntN(4)]
		}
		hs = append(hs, listener.Header{Key: key, Value: value})
	}
	future := []int64{time.Now().Add(time.Hour).UnixMilli(), time.Now().AddDate(500, 0, 0).UnixMilli(), math.MaxInt64, math.MinInt64}
	return append(hs, dueAt(future[random.IntN(len(future))]))
}

func TestHeadersStayBoundedRoundAfterRound(t *testing.T) {
	f := setUp(t, 1)
	f.beside("-retry", 1)
	dlt := f.beside("-dlt", 1)
	cfg := f.retryConfig(always(errBoom), slices.Repeat([]time.Duration{time.Millisecond}, 20)...)
	cfg.ErrorHandler.Recover = errorhandler.DeadLetter{}
	f.Start(cfg)
	var hs listener.Headers
	var counts []int
	for round := range 3 { // a careless replay, which keeps every header
		f.Produce(f.Source, kafkatest.Record{Headers: hs})
		hs = f.WaitRecords(dlt, round+1)[round].Headers
		counts = append(counts, len(hs))
	}
	expect.List(t, "headers after each round", counts, counts[0], counts[0], counts[0])
	expect.Equal(t, "values of a control header", len(numbers(hs, attemptsHeader)), 16)
	expect.Equal(t, "deliveries", len(f.Delivered()), 3*21)
}

func TestRetryTopicsCanBeReadInTheContainersOwnGroup(t *testing.T) {
	f := setUp(t, 1)
	retry := f.beside("-retry", 1)
	f.Fill(retry, 0, 3)
	f.SetCommitted(f.Group, retry, 0, 2, "")
	f.Fill(f.Source, 0, 1)
	cfg := f.retryConfig(nil, time.Second)
	cfg.ErrorHandler.RetryTopics.SameGroup, cfg.Properties["group.instance.id"] = true, "pod"
	f.Start(cfg)
	f.WaitOffset(0, 1)
	f.WaitCommit(f.Group, retry, 0, 3)
	expect.Equal(t, "deliveries", len(f.Delivered()), 2)
}
