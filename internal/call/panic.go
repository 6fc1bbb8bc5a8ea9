package call

import (
	"runtime/debug"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// Safely calls the user's code, and returns a panic as an error.
func Safely(f func() error) (err error) {
	defer catch(&err)
	return f()
}

func catch(err *error) {
	if v := recover(); v != nil {
		*err = &listener.PanicError{Value: v, Stack: debug.Stack()}
	}
}

// BackOff returns the back-off for one failing record: the one that create makes,
// or the default if create is nil. If the user's panics, it calls panicked and
// goes on as the default, since an engine that uses it must not be unwound.
func BackOff(create func() backoff.BackOff, panicked func(error)) backoff.BackOff {
	return &safeBackOff{create: create, panicked: panicked, fallback: failure.Exponential(100*time.Millisecond, 10*time.Second)}
}

type safeBackOff struct {
	create   func() backoff.BackOff
	panicked func(error)
	users    backoff.BackOff
	fallback backoff.BackOff
}

func (b *safeBackOff) Reset() { b.users = nil; b.fallback.Reset() }

func (b *safeBackOff) NextBackOff() (d time.Duration) {
	if b.create == nil {
		return b.fallback.NextBackOff()
	}
	err := Safely(func() error {
		if b.users == nil {
			b.users = b.create()
			b.users.Reset()
		}
		d = b.users.NextBackOff()
		return nil
	})
	if err != nil {
		b.create = nil
		b.panicked(err)
		return b.fallback.NextBackOff()
	}
	return d
}
