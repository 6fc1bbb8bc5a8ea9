package decode

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestASlowFailureIsWaitedForOnceInEachRest(t *testing.T) {
	var elapsed, requests atomic.Int64
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1); down.Load() {
			elapsed.Add(int64(slow))
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		_, _ = io.WriteString(w, `{"schema": "\"int\""}`)
	}))
	defer server.Close()
	var warnings []string
	d, err := New(schema.Config{URL: server.URL, Timeout: time.Minute}, func(text string) { warnings = append(warnings, text) })
	expect.NoError(t, err)
	defer d.Close()
	d.now = func() time.Time { return time.Unix(0, elapsed.Load()) }
	decode := func(id byte) string {
		data := []byte{0, 0, 0, 0, id, 2}
		key, value, err := d.Record(t.Context(), &listener.Record{Key: data, Value: data})
		expect.NoError(t, err)
		return string(key.JSON) + string(value.JSON)
	}

	expect.Equal(t, "before the outage", decode(1), "11")
	down.Store(true)
	for id := range byte(50) {
		expect.Equal(t, "a new schema in the outage", decode(2+id), "")
	}
	expect.Equal(t, "a known schema in the outage", decode(1), "11")
	expect.Equal(t, "the requests", requests.Load(), 2)
	expect.Equal(t, "the warnings", len(warnings), 1)
	expect.Text(t, strings.Join(warnings, ""), "504")

	down.Store(false)
	elapsed.Add(int64(rest))
	expect.Equal(t, "after the outage", decode(3), "11")
}

func TestACallerThatLeavesSpoilsNothingForTheNext(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		leave()
		<-left
		_, _ = io.WriteString(w, `{"schema": "\"int\""}`)
	}))
	defer server.Close()
	d, err := New(schema.Config{URL: server.URL, Timeout: time.Minute}, func(text string) { t.Error(text) })
	expect.NoError(t, err)
	defer d.Close()
	record := &listener.Record{Value: []byte{0, 0, 0, 0, 1, 2}}

	_, _, err = d.Record(ctx, record)
	close(left)
	expect.Equal(t, "the first caller's error", err, context.Canceled)
	_, value, err := d.Record(t.Context(), record)
	expect.NoError(t, err)
	expect.Equal(t, "the next caller's value", string(value.JSON), "1")
}

func TestAnIDMayMeanAnotherSchemaInEachTopic(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		types := map[string]string{"counts-value": "int", "flags-value": "boolean"}
		_, _ = io.WriteString(w, `{"schema": "\"`+types[r.URL.Query().Get("subject")]+`\""}`)
	}))
	defer server.Close()
	d, err := New(schema.Config{URL: server.URL, Timeout: time.Minute}, func(text string) { t.Error(text) })
	expect.NoError(t, err)
	defer d.Close()
	for topic, want := range map[string]string{"counts": "0", "flags": "false"} {
		_, value, err := d.Record(t.Context(), &listener.Record{Topic: topic, Value: []byte{0, 0, 0, 0, 1, 0}})
		expect.NoError(t, err)
		expect.Equal(t, topic, string(value.JSON), want)
	}
}
