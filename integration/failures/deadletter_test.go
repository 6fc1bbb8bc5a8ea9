package failures

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func (f *fixture) deadLetterConfig(h listener.HandlerFunc) container.Config {
	cfg := f.config(1, h)
	cfg.ErrorHandler.Recover, cfg.ErrorHandler.BackOff = errorhandler.DeadLetter{}, every(5*time.Millisecond)
	return cfg
}

func TestADeadLetterIsTheRecordWithSpringsHeaders(t *testing.T) {
	f := setUp(t, 3)
	dlt := f.beside("-dlt", 3)
	at := time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	own := listener.Headers{{Key: "tenant", Value: []byte("a")}, {Key: "tenant", Value: []byte("b")}, {Key: "null"}}
	f.Produce(f.Source,
		kafkatest.Record{Partition: 2},
		kafkatest.Record{Partition: 2, Key: []byte("k"), Value: []byte{0xff, 0}, Headers: own, Timestamp: at},
		kafkatest.Record{Partition: 2, Key: []byte{}, Value: []byte{}})
	f.Start(f.deadLetterConfig(always(errBoom)))
	f.WaitOffset(2, 3)

	letters := f.Read(dlt)
	if len(letters) != 3 {
		t.Fatalf("%d dead letters, want 3", len(letters))
	}
	expect.Equal(t, "null stays null", letters[0].Key == nil && letters[0].Value == nil, true)
	expect.Equal(t, "empty stays empty", letters[2].Key != nil && letters[2].Value != nil, true)
	l := letters[1]
	expect.Equal(t, "partition", l.Partition, 2)
	expect.Equal(t, "key and value", string(l.Key)+string(l.Value), "k\xff\x00")
	expect.Equal(t, "the timestamp is new", l.Timestamp.After(at), true)
	expect.Equal(t, "the record's own headers", slices.EqualFunc(l.Headers[:3], own, func(a, b listener.Header) bool {
		return a.Key == b.Key && bytes.Equal(a.Value, b.Value) && (a.Value == nil) == (b.Value == nil)
	}), true)
	for key, want := range map[string]string{
		"exception-message":       "boom",
		"original-topic":          f.Source,
		"original-partition":      "\x00\x00\x00\x02",
		"original-offset":         "\x00\x00\x00\x00\x00\x00\x00\x01",
		"original-timestamp-type": "CreateTime",
		"original-consumer-group": f.Group,
	} {
		expect.Equal(t, key, header(l.Headers, "kafka_dlt-"+key), want)
	}
	expect.List(t, "original-timestamp", numbers(l.Headers, "kafka_dlt-original-timestamp"), at.UnixMilli())
}

func TestOneSmallTopicTakesTheDeadLettersOfAll(t *testing.T) {
	f := setUp(t, 3)
	other, dlt := f.Topic(1), f.Topic(1)
	f.Produce(f.Source, kafkatest.Values(2, "a")...)
	f.Produce(other, kafkatest.Values(0, "b")...)
	cfg := f.deadLetterConfig(always(errBoom))
	cfg.Topics, cfg.ErrorHandler.Recover = []string{f.Source, other}, &errorhandler.DeadLetter{Topic: dlt}
	f.Start(cfg)
	expect.List(t, "dead letters", slices.Sorted(slices.Values(values(f.WaitRecords(dlt, 2)))), "a", "b")
}

func TestTheOffsetWaitsForTheWrite(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{"-dlt", "-retry"} {
		for kind, fault := range map[string]kafkatest.Fault{
			"refused": {Code: kafkatest.TopicAuthorizationFailed},
			"held":    {Hold: true},
		} {
			t.Run(kind+suffix, func(t *testing.T) {
				f := setUp(t, 2)
				cfg := f.deadLetterConfig(failing("A1", 1, errBoom))
				if cfg.Workers = 2; suffix == "-retry" {
					cfg.ErrorHandler.RetryTopics, cfg.ErrorHandler.Recover = delays(time.Hour), nil
				}
				fault.On, fault.Topic = kafkatest.OnProduce, f.beside(suffix, 2)
				injected := f.Inject(fault)
				f.Fill(f.Source, 0, 3)
				f.Start(cfg)
				if injected.Wait(1); !fault.Hold {
					f.WaitLog("recovery failed", "offset=1", fault.Topic)
				}
				// A whole cycle of another partition passes, commit and all.
				f.Fill(f.Source, 1, 5)
				f.WaitOffset(1, 5)
				if got := f.committed(); got > 1 {
					t.Errorf("committed %d before the write", got)
				}

				injected.Clear()
				f.WaitOffset(0, 3)
				expect.List(t, "written", values(f.Read(fault.Topic)), "1")
				expect.List(t, "delivered", f.Offsets(0), 0, 1, 2)
			})
		}
	}
}

func TestAStopDoesNotWaitForEverForADeadLetter(t *testing.T) {
	f := setUp(t, 1)
	held := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: f.beside("-dlt", 1), Hold: true})
	defer held.Clear()
	f.Fill(f.Source, 0, 3)
	cfg := f.deadLetterConfig(failing("A1", 1, errBoom))
	cfg.DrainTimeout = 50 * time.Millisecond
	run := f.Start(cfg)
	held.Wait(1)
	run.Stop()
	expect.Equal(t, "commit", f.committed(), 1)
}

func TestOurHeadersAreCutBeforeARecordIsRefused(t *testing.T) {
	f := setUp(t, 1)
	const limit = 4096
	dlt := f.beside("-dlt", 1, "max.message.bytes=4096")
	var records []kafkatest.Record
	for _, size := range []int{10, limit - 1200, limit - 120, limit + 1} {
		records = append(records, kafkatest.Record{Value: noise(size), Headers: listener.Headers{{Key: "own", Value: []byte("kept")}}})
	}
	f.Produce(f.Source, records...)
	long := base64.StdEncoding.EncodeToString(noise(750))
	run := f.Start(f.deadLetterConfig(always(errors.New(long))))
	f.WaitLog("recovery failed", "offset=3", dlt, "large")
	run.Stop()

	expect.Equal(t, "commit", f.committed(), 3)
	letters := f.Read(dlt)
	expect.List(t, "dead letters", values(letters), values(records[:3])...)
	for _, l := range letters {
		expect.Equal(t, "the record's own header", header(l.Headers, "own"), "kept")
	}
	const message = "kafka_dlt-exception-message"
	expect.Equal(t, "with room, the whole message", header(letters[0].Headers, message), long)
	expect.Equal(t, "with less, the origin", header(letters[1].Headers, "kafka_dlt-original-topic"), f.Source)
	expect.Equal(t, "with less, less message", len(header(letters[1].Headers, message)) <= 128, true)
	expect.Equal(t, "with none, headers", len(letters[2].Headers), 1)
}

func TestAMissingTopicIsReportedAtStart(t *testing.T) {
	f := setUp(t, 3)
	f.Fill(f.Source, 0, 1)
	f.beside("-retry-1000", 3)
	cfg := f.deadLetterConfig(nil)
	cfg.ErrorHandler.RetryTopics = delays(time.Second, time.Minute)
	cfg.StartTimeout = 5 * time.Second
	err := f.Start(cfg).Wait()
	expect.Error(t, err, f.Source+"-dlt", f.Source+"-retry-60000", "3 partitions", "CreateTopics")
	expect.Equal(t, "the topic that exists is blamed", strings.Contains(err.Error(), "-retry-1000"), false)
	expect.Equal(t, "trace", f.Trace(), "")
}

func TestCreateTopicsCopiesThePartitionCount(t *testing.T) {
	f := setUp(t, 5)
	retry, dlt := f.expect("-retry"), f.expect("-dlt")
	f.Fill(f.Source, 4, 1)
	cfg := f.deadLetterConfig(always(errBoom))
	cfg.ErrorHandler.RetryTopics, cfg.CreateTopics = delays(time.Millisecond), true
	run := f.Start(cfg)
	expect.Equal(t, "the dead letter's partition", f.WaitRecords(dlt, 1)[0].Partition, 4)
	expect.Equal(t, "the retry record's partition", f.Read(retry)[0].Partition, 4)
	run.WaitAssigned(10)
}

func TestPodsThatStartTogetherAllCreateTheTopics(t *testing.T) {
	f := setUp(t, 3)
	dlt := f.expect("-dlt")
	f.Fill(f.Source, 0, 1)
	for range 3 {
		cfg := f.deadLetterConfig(always(errBoom))
		cfg.Group, cfg.CreateTopics = f.Name(), true
		f.Start(cfg)
	}
	f.WaitRecords(dlt, 3)
}

func TestARecovererOfYourOwnCanSend(t *testing.T) {
	f := setUp(t, 1)
	alerts, dlt := f.Topic(1), f.beside("-dlt", 1)
	f.Fill(f.Source, 0, 1)
	cfg := f.config(1, always(errBoom))
	cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(ctx context.Context, failure errorhandler.Failure) error {
		return errors.Join(
			listener.Send(ctx, listener.Message{Topic: alerts, Value: []byte(failure.Err.Error())}),
			errorhandler.DeadLetter{}.Recover(ctx, failure))
	})
	f.consume(cfg, 1)
	expect.List(t, "alerts", values(f.Read(alerts)), "boom")
	expect.List(t, "dead letters", values(f.Read(dlt)), "0")
}

// noise returns bytes that do not compress.
func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}
