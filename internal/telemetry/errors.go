package telemetry

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// maxText bounds, in bytes, any text that a user chose.
const maxText = 2048

var classNames = map[driver.Class]string{
	driver.Retriable:   "kafka.retriable",
	driver.Rebalancing: "kafka.rebalancing",
	driver.Rejected:    "kafka.rejected",
	driver.TooLarge:    "kafka.too_large",
}

// An ownError is a result that this package gives a record.
type ownError struct{ errorType, text string }

func (e *ownError) Error() string     { return e.text }
func (e *ownError) ErrorType() string { return e.errorType }

// errorType returns the value of error.type for err. It is empty only for nil.
func errorType(err error) string {
	switch {
	case err == nil:
		return ""
	case is[*listener.NackError](err):
		return "nack"
	case is[*listener.DecodeError](err):
		return "decode"
	case is[*listener.PanicError](err):
		return "panic"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	}
	if e, ok := errors.AsType[*driver.Error](err); ok {
		if e.Class.EndsClient() {
			return "kafka.fatal"
		}
		return classNames[e.Class]
	}
	return cleanText(semconv.ErrorType(unmarked(err)).Value.AsString())
}

// unmarked returns err without the wrappers that only tell the container what
// to do about it.
func unmarked(err error) error {
	for e := err; e != nil; e = errors.Unwrap(e) {
		switch e.(type) { //nolint:errorlint // the loop walks the chain
		case *listener.BatchError, *delivery.PrefixPendingError, *errorhandler.PermanentError, *errorhandler.StopError:
			if inner := errors.Unwrap(e); inner != nil {
				err = inner
			}
		}
	}
	return err
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// endSpan ends a span with its outcome. Unlike span.RecordError, it records only
// text that an exporter will take.
func endSpan(span trace.Span, err error, at time.Time) {
	if err != nil && span.IsRecording() {
		errType, text := errorType(err), cleanText(err.Error())
		span.SetAttributes(semconv.ErrorTypeKey.String(errType))
		span.SetStatus(codes.Error, text)
		span.AddEvent(semconv.ExceptionEventName, trace.WithTimestamp(at),
			trace.WithAttributes(semconv.ExceptionType(errType), semconv.ExceptionMessage(text)))
	}
	span.End(trace.WithTimestamp(at))
}

// cleanText cuts s short and makes it valid UTF-8. One invalid string fails a
// whole OTLP export.
func cleanText(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), maxText)], "?")
}
