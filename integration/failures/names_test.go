package failures

import (
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

func TestRetryAndDeadLetterTopicsTakeOtherNames(t *testing.T) {
	f := setUp(t, 1)
	f.expect(".again-0")
	last, dlt := f.expect(".again-1"), f.expect(".DLT")
	f.Fill(f.Source, 0, 1)
	cfg := f.retryConfig(always(errBoom), time.Millisecond, 2*time.Millisecond, 2*time.Millisecond)
	cfg.ErrorHandler.RetryTopics.Suffix, cfg.ErrorHandler.RetryTopics.ByIndex = ".again", true
	cfg.ErrorHandler.Recover, cfg.CreateTopics = errorhandler.DeadLetter{Suffix: ".DLT"}, true
	run := f.Start(cfg)
	f.WaitOffset(0, 1)
	f.WaitCommit(f.Group+".again-1", last, 0, 2)
	run.Stop()

	expect.Equal(t, "route", f.route(), "t#1 t.again-0#2 t.again-1#3 t.again-1#4")
	letter, _ := errorhandler.ReadLetter(f.WaitRecords(dlt, 1)[0].Headers)
	expect.Equal(t, "origin", letter.Origin, f.Partition(0))
	expect.Equal(t, "group", letter.Group, f.Group)
}

func TestARecordPastTheTimeoutIsHandledButNotForwarded(t *testing.T) {
	f := setUp(t, 1)
	retry := f.beside("-retry", 1)
	f.Produce(f.Source, kafkatest.Record{Timestamp: time.Now().Add(-2 * time.Hour)}, kafkatest.Record{Timestamp: time.Now()})
	cfg := f.retryConfig(always(errBoom), time.Millisecond)
	cfg.ErrorHandler.RetryTopics.Timeout = time.Hour
	run := f.Start(cfg)
	f.WaitCommit(f.Group+"-retry", retry, 0, 1)
	run.Stop()

	expect.Equal(t, "route", f.route(), "t#1 t#1 t-retry#2")
	recovered := f.recovered.All()
	expect.Equal(t, "recoveries", len(recovered), 2)
	expect.Equal(t, "the old record's last topic", recovered[0].Record.Topic, f.Source)
	expect.Equal(t, "the new record's last topic", recovered[1].Record.Topic, retry)
}
