package failures

import (
	"crypto/rand"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/kafkatest"
)

func (f *fixture) setting(topic, name string) int64 {
	f.t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(f.Addrs()...))
	expect.NoError(f.t, err)
	defer admin.Close()
	described, err := admin.DescribeTopicConfigs(f.t.Context(), topic)
	expect.NoError(f.t, err)
	for _, c := range described[0].Configs {
		if n, err := strconv.ParseInt(c.MaybeValue(), 10, 64); c.Key == name && err == nil {
			return n
		}
	}
	f.t.Fatalf("topic %s has no %s", topic, name)
	return 0
}

func TestCreatedTopicsTakeWhatTheirSourceTook(t *testing.T) {
	t.Parallel()
	f := &fixture{Rig: rig.New(t, 1, "max.message.bytes=3000000"), t: t}
	retry, dead := f.expect("-retry"), f.expect("-dlt")
	cfg := f.config(1, always(errBoom))
	cfg.ErrorHandler.RetryTopics, cfg.ErrorHandler.Recover, cfg.CreateTopics = delays(time.Millisecond), errorhandler.DeadLetter{}, true
	run := f.Start(cfg)
	defer run.Stop()
	f.WaitRecords(retry, 0)
	if got := f.setting(retry, "max.message.bytes"); got < 3_000_000 {
		t.Fatalf("the retry topic takes %d bytes", got)
	}
	large := make([]byte, 2_000_000)
	_, _ = rand.Read(large) // it never fails, and the result does not compress
	f.Produce(f.Source, kafkatest.Record{Value: large})
	expect.Equal(t, "the dead letter's size", len(f.WaitRecords(dead, 1)[0].Value), len(large))
}

func TestACreatedRetryTopicKeepsARecordForLongerThanItsDelay(t *testing.T) {
	const delay = 30 * 24 * time.Hour
	f := setUp(t, 1)
	retry := f.expect("-retry")
	cfg := f.config(1, always(errBoom))
	cfg.ErrorHandler.RetryTopics, cfg.CreateTopics = delays(delay), true
	defer f.Start(cfg).Stop()
	f.WaitRecords(retry, 0)
	if got := time.Duration(f.setting(retry, "retention.ms")) * time.Millisecond; got <= delay {
		t.Errorf("it keeps a record for %v", got)
	}
}

func TestTopicsThatAreCreatedSoonAfterTheStartAreWaitedFor(t *testing.T) {
	f := setUp(t, 1)
	f.DeleteTopic(f.Source)
	cfg := f.config(1, always(errBoom))
	cfg.ErrorHandler.Recover, cfg.StartTimeout = errorhandler.DeadLetter{}, time.Minute
	defer f.Start(cfg).Stop()
	time.Sleep(time.Second)
	f.CreateTopic(f.Source, 1)
	f.Fill(f.Source, 0, 1)
	time.Sleep(time.Second)
	f.WaitRecords(f.beside("-dlt", 1), 1)
}
