package errorhandler_test

import (
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

func TestReadLetterReadsWhatDeadLetterWrote(t *testing.T) {
	var rec listenertest.Recorder
	r := &listener.Record{Topic: "orders", Partition: 3, Offset: 42, Timestamp: time.UnixMilli(1_700_000_000_000)}
	err := fmt.Errorf("charging: %w", &fs.PathError{Op: "open", Path: "rates", Err: fs.ErrNotExist})
	expect.NoError(t, errorhandler.DeadLetter{}.Recover(rec.Context(t.Context()), errorhandler.Failure{Record: r, Err: err, Group: "billing"}))

	got, ok := errorhandler.ReadLetter(rec.Sent()[0].Headers)
	expect.Equal(t, "found", ok, true)
	expect.Text(t, got.Stack, "file does not exist")
	expect.Text(t, got.ErrorType, "fs.PathError")
	expect.Equal(t, "the letter", got, errorhandler.Letter{
		Origin: r.TopicPartition(), Offset: 42, Timestamp: r.Timestamp, Group: "billing",
		ErrorType: got.ErrorType, ErrorText: err.Error(), Stack: got.Stack,
	})
}

func TestReadLetterOfOtherRecords(t *testing.T) {
	header := func(key, value string) listener.Header { return listener.Header{Key: key, Value: []byte(value)} }
	for name, c := range map[string]struct {
		headers listener.Headers
		want    errorhandler.Letter
	}{
		"no headers":         {},
		"the user's headers": {headers: listener.Headers{header("type", "order")}},
		"a malformed origin": {headers: listener.Headers{header("kafka_dlt-original-topic", "no topic!")}},
		"after retry topics, with a short offset": {
			listener.Headers{
				header("kafka_original-topic", "orders"), header("kafka_original-partition", "\x00\x00\x00\x02"),
				header("kafka_original-offset", "\x07"), header("kafka_exception-fqcn", "java.lang.Exception"),
				header("retry_topic-attempts", "\x00\x00\x00\x04"),
			},
			errorhandler.Letter{Origin: listener.TopicPartition{Topic: "orders", Partition: 2}, Offset: -1, Attempts: 3, ErrorType: "java.lang.Exception"},
		},
	} {
		got, ok := errorhandler.ReadLetter(c.headers)
		expect.Equal(t, name, got, c.want)
		expect.Equal(t, name+": found", ok, c.want != errorhandler.Letter{})
	}
}
