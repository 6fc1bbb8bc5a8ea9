package call

import (
	"errors"
	"fmt"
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

// ErrGoexit stands for the result of the user's code when that has not returned, such as
// after t.Fatal in a handler.
var ErrGoexit = errors.New("a function of the Config ended its goroutine with runtime.Goexit")

// CrashIfPanicked ends the process unless recovered, which recover returned, is nil. It is
// for a panic that has left an engine in an unknown state. The panic is raised on a new
// goroutine, because this one may be a handler's, whose panics are recovered.
func CrashIfPanicked(recovered any) {
	if recovered != nil {
		crash := fmt.Sprintf("%v\n\nThis is a fault in Harken, at\n%s", recovered, debug.Stack())
		go func() { panic(crash) }()
		select {}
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
