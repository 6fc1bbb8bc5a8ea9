package franz

import (
	"errors"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/driver"
)

var errClosed = &driver.Error{Class: driver.ClientFailed, Err: errors.New("the Kafka client is closed")}

// An explained error has a text of ours over the error that it wraps.
type explained struct {
	text string
	err  error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.err }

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
	text := printable(err.Error())
	if doing != "" {
		text = doing + ": " + text
	}
	code := codeOf(err)
	if cure := code.Cure(); cure != "" {
		text = strings.TrimSuffix(text, ".") + "; " + cure
	}
	return &driver.Error{Class: code.Class(), Code: code, Err: &explained{text, err}}
}

// describeCode is describe for the error code in a response. It returns nil for 0.
func describeCode(doing string, code int16) error { return describe(doing, kerr.ErrorForCode(code)) }

// codeOf returns the broker's error code in err, or 0.
func codeOf(err error) driver.Code {
	if e, ok := errors.AsType[*kerr.Error](err); ok {
		return driver.Code(e.Code)
	}
	return 0
}

// printable keeps what a broker said from steering a terminal or forging a line.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}
