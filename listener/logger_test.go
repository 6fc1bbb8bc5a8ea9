package listener_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

func TestLoggerOutsideAContainerIsTheDefault(t *testing.T) {
	var rec listenertest.Recorder
	if listener.Logger(t.Context()) != slog.Default() || listener.Logger(rec.Context(t.Context())) != slog.Default() {
		t.Error("got another logger")
	}
}

func TestLoggerSaysWhatACallsRecordsHaveInCommon(t *testing.T) {
	a, b := listener.Record{Topic: "a", Partition: 1, Offset: 5}, listener.Record{Topic: "b", Partition: 1}
	for want, records := range map[string][]listener.Record{
		"": nil,
		" topic=a partition=1 offset=5 attempt=1":           {a},
		" topic=a partition=1 offset=5 records=2 attempt=3": {a, {Topic: "a", Partition: 1, Offset: 6, Attempt: 3}},
		" topic=a records=3 attempt=1":                      {a, {Topic: "a"}, a},
		" records=3 attempt=1":                              {a, b, a},
	} {
		var log strings.Builder
		rec := listenertest.Recorder{Logger: slog.New(slog.NewTextHandler(&log, nil))}
		rs := rec.Batch(records...)
		ctx := rec.ContextFor(t.Context(), rs...)
		clear(rs)
		listener.Logger(ctx).Info("hello")
		if _, got, _ := strings.Cut(log.String(), "msg=hello"); got != want+"\n" {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
