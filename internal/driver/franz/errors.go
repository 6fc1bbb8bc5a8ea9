package franz

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

var errClosed error = shared.ErrClosed

// describe gives err its class and, where one is known, its cure. It says first
// what was being done, if anything.
func describe(doing string, err error) error {
	if err == nil {
		return nil
	}
	if _, done := errors.AsType[*driver.Error](err); done {
		return err
	}
	if errors.Is(err, kgo.ErrClientClosed) {
		return errClosed
	}
	code, failure := codeOf(err), failureOf(err)
	class := code.Class()
	if failure == shared.LoginRefused || failure == shared.MechanismRefused {
		class = driver.Rejected
	}
	return &driver.Error{Class: class, Code: code, Err: shared.Explain(doing, err, cmp.Or(failure.Advice(), code.Cure()))}
}

// codeOf returns the broker's error code in err, or 0.
func codeOf(err error) driver.Code {
	if e, ok := errors.AsType[*kerr.Error](err); ok {
		return driver.Code(e.Code)
	}
	return 0
}
