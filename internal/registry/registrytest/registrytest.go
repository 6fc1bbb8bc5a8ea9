// Package registrytest holds what the tests of listener/schema and its formats share.
package registrytest

import (
	"encoding/binary"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// Secret stands for a payload or a password, which no error may quote.
const Secret = "s3cret"

// Record returns a record whose value is a payload with a schema id in front.
func Record[P string | []byte](id int, payload P) *listener.Record {
	return &listener.Record{Value: append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), payload...)}
}

// Received returns a message as a consumer would get it.
func Received(m listener.Message) *listener.Record {
	return &listener.Record{Topic: m.Topic, Key: m.Key, Value: m.Value, Headers: m.Headers}
}

// Bad checks that err blames the record for good, and that its text has every one of parts.
func Bad(t testing.TB, err error, parts ...string) {
	t.Helper()
	check(t, err, true, false, parts)
}

// Outage is [Bad] for an error that must be a Nack.
func Outage(t testing.TB, err error, parts ...string) {
	t.Helper()
	check(t, err, false, true, parts)
}

// Ordinary is [Bad] for an error that must be neither a DecodeError nor a Nack.
func Ordinary(t testing.TB, err error, parts ...string) {
	t.Helper()
	check(t, err, false, false, parts)
}

func check(t testing.TB, err error, wantBad, wantNack bool, parts []string) {
	t.Helper()
	if expect.Error(t, err, parts...); err == nil {
		return
	}
	_, bad := errors.AsType[*listener.DecodeError](err)
	_, nack := errors.AsType[*listener.NackError](err)
	if bad != wantBad || nack != wantNack {
		t.Errorf("DecodeError is %v and Nack is %v, want %v and %v: %v", bad, nack, wantBad, wantNack, err)
	}
	if strings.Contains(err.Error(), Secret) {
		t.Errorf("the error quotes a secret: %v", err)
	}
}

// Panics checks that f panics with a text that has part.
func Panics(t testing.TB, part string, f func()) {
	t.Helper()
	defer func() {
		t.Helper()
		text, _ := recover().(string)
		expect.Text(t, text, part)
	}()
	f()
}

// Within checks that f allocates at most so many MiB. It counts the whole process, so the
// test must not be parallel.
func Within(t testing.TB, mib uint64, f func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > mib<<20 {
		t.Errorf("%d KiB were allocated, want at most %d MiB", used>>10, mib)
	}
}
