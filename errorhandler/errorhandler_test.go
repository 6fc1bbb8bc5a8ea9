package errorhandler_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

func TestMarksSurviveWrapping(t *testing.T) {
	err := fmt.Errorf("charge: %w", errorhandler.Permanent(io.EOF))
	if _, ok := errors.AsType[*errorhandler.PermanentError](err); !ok || !errors.Is(err, io.EOF) || err.Error() != "charge: EOF" {
		t.Errorf("Permanent: %v", err)
	}
	err = fmt.Errorf("charge: %w", errorhandler.Stop(io.EOF))
	if _, ok := errors.AsType[*errorhandler.StopError](err); !ok || !errors.Is(err, io.EOF) || !strings.HasSuffix(err.Error(), "EOF") {
		t.Errorf("Stop: %v", err)
	}
	if err := errorhandler.Permanent(nil); err != nil {
		t.Errorf("Permanent(nil) = %v", err)
	}
	if stop, ok := errors.AsType[*errorhandler.StopError](errorhandler.Stop(nil)); !ok || stop.Error() == "" {
		t.Error("Stop(nil) does not stop")
	}
}

func TestSkipSendsNothing(t *testing.T) {
	var rec listenertest.Recorder
	err := errorhandler.Skip().Recover(rec.Context(t.Context()), errorhandler.Failure{Record: &listener.Record{}, Err: io.EOF})
	if err != nil || len(rec.Sent()) > 0 {
		t.Errorf("Recover = %v and sent %v", err, rec.Sent())
	}
}

type capture struct{ out delivery.Outgoing }

func (c *capture) Send(_ context.Context, ms []delivery.Outgoing) error {
	c.out = ms[0]
	return nil
}

func deadLetter(t *testing.T, d errorhandler.DeadLetter, r *listener.Record, cause error) delivery.Outgoing {
	t.Helper()
	var c capture
	if err := d.Recover(delivery.WithSender(t.Context(), &c), errorhandler.Failure{Record: r, Err: cause, Group: "billing"}); err != nil {
		t.Fatal(err)
	}
	return c.out
}

func TestDeadLetterKeepsTheRecord(t *testing.T) {
	r := &listener.Record{
		Topic: "orders", Partition: 3, Offset: 7, Timestamp: time.UnixMilli(5), Key: []byte{},
		Headers: listener.Headers{{Key: "a"}, {Key: "kafka_dlt-original-topic", Value: []byte("upstream")}, {Key: "a", Value: []byte{}}},
	}
	delivery.TicketOf(r).LogAppendTime = true
	own := []delivery.Header{{Key: "a"}, {Key: "a", Value: []byte{}}}

	out := deadLetter(t, errorhandler.DeadLetter{}, r, io.EOF)
	if out.Topic != "orders-dlt" || out.Partition != 3 || !out.PartitionIsHint || out.Key == nil || out.Value != nil || !out.Timestamp.IsZero() {
		t.Errorf("dead letter = %+v", out)
	}
	if !reflect.DeepEqual(out.Headers[:2], own) || len(out.Headers) != 12 || string(out.Headers[10].Value) != "LogAppendTime" {
		t.Errorf("headers = %q", out.Headers)
	}
	want := headers.Origin{Topic: "orders", Partition: 3, Offset: 7, Timestamp: r.Timestamp}
	if f := headers.Decode(out.Headers); f.Origin != want || f.Group != "billing" {
		t.Errorf("facts = %+v", f)
	}
	if len(out.Leaner) != 3 || len(out.Leaner[0]) != 11 || len(out.Leaner[1]) != 8 || !reflect.DeepEqual(out.Leaner[2], own) {
		t.Errorf("fallbacks = %q", out.Leaner)
	}
	if len(r.Headers) != 3 || string(r.Headers[1].Value) != "upstream" {
		t.Errorf("the record's headers became %q", r.Headers)
	}
	if out := deadLetter(t, errorhandler.DeadLetter{Topic: "morgue"}, r, nil); out.Topic != "morgue" {
		t.Errorf("Topic was ignored: %s", out.Topic)
	}
}

func TestDeadLetterDescribesTheError(t *testing.T) {
	path := &fs.PathError{Op: "open", Path: "x", Err: io.EOF}
	undecodable := listener.JSON(func(context.Context, time.Time, *listener.Record) error { return nil }).
		Handle(t.Context(), &listener.Record{Value: []byte(`"secret"`)})
	const decodeText = "listener: cannot decode the record: unmarshaling JSON into time.Time failed with a *time.ParseError"

	for _, tt := range []struct {
		err  error
		want headers.Exception
	}{
		{errorhandler.Permanent(fmt.Errorf("load: %w", path)), headers.Exception{
			Class: "*errorhandler.PermanentError", Cause: "*fs.PathError", Message: "load: open x: EOF",
			Stack: "*errorhandler.PermanentError: load: open x: EOF\nCaused by: *fmt.wrapError: load: open x: EOF\n" +
				"Caused by: *fs.PathError: open x: EOF\nCaused by: *errors.errorString: EOF",
		}},
		{errors.Join(listener.FailedAt(1, &delivery.PrefixPendingError{Err: &listener.PanicError{Value: "boom", Stack: []byte("goroutine 1")}})), headers.Exception{
			Class: "*errors.joinError", Cause: "*listener.PanicError", Message: "record 1 of the batch failed: panic: boom", Stack: "goroutine 1",
		}},
		{undecodable, headers.Exception{
			Class: "*listener.DecodeError", Cause: "*listener.DecodeError", Message: decodeText,
			Stack: "*listener.DecodeError: " + decodeText + "\nCaused by: *time.ParseError",
		}},
	} {
		out := deadLetter(t, errorhandler.DeadLetter{}, &listener.Record{Topic: "orders"}, tt.err)
		if got := headers.Decode(out.Headers).Exception; got != tt.want {
			t.Errorf("\n got %q\nwant %q", got, tt.want)
		}
	}
}

func TestDeadLetterThatIsNotSentIsAnError(t *testing.T) {
	var d errorhandler.DeadLetter
	f := errorhandler.Failure{Record: &listener.Record{Topic: "orders"}, Err: io.EOF}
	rec := listenertest.Recorder{SendErr: io.ErrClosedPipe}
	if err := d.Recover(rec.Context(t.Context()), f); !errors.Is(err, io.ErrClosedPipe) || !strings.Contains(err.Error(), "orders-dlt") {
		t.Errorf("refused: %v", err)
	}
	if err := d.Recover(t.Context(), f); !errors.Is(err, listener.ErrNoSender) {
		t.Errorf("outside a container: %v", err)
	}
	if err := d.Recover(new(listenertest.Recorder).Context(t.Context()), errorhandler.Failure{}); err == nil {
		t.Error("no record, and no error")
	}
}
