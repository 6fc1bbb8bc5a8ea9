package letter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/listener"
)

// maxLinks is how many errors of a chain are described.
const maxLinks = 16

// wrappers are the types that say how to treat an error but not what went
// wrong. They go by name because some are unexported and one imports this
// package.
var wrappers = map[string]bool{
	"*fmt.wrapError":               true,
	"*fmt.wrapErrors":              true,
	"*errors.joinError":            true,
	"*errorhandler.PermanentError": true,
	"*listener.BatchError":         true,
	"*delivery.PrefixPendingError": true,
}

// describe puts a Go error in the terms of a Java exception. Its stack is that
// of a panic, if there was one, and otherwise its chain of causes.
func describe(err error) headers.Exception {
	if err == nil {
		return headers.Exception{}
	}
	e := headers.Exception{Class: fmt.Sprintf("%T", err), Message: fmt.Sprint(err)}
	var lines []string
	quiet := false // the text of a decoder's error may quote the payload
	for _, link := range appendChain(nil, err) {
		line := fmt.Sprintf("%T", link)
		if e.Cause == "" && !wrappers[line] {
			e.Cause = line
		}
		if !quiet {
			line += fmt.Sprintf(": %.1024v", link)
		}
		lines = append(lines, line)
		if _, ok := link.(*listener.DecodeError); ok { //nolint:errorlint // each link is looked at in turn
			quiet = true
		}
	}
	e.Stack = strings.Join(lines, "\nCaused by: ")
	if p, ok := errors.AsType[*listener.PanicError](err); ok && len(p.Stack) > 0 {
		e.Stack = string(p.Stack)
	}
	return e
}

// appendChain appends err and what it wraps, in the order of [errors.As].
func appendChain(chain []error, err error) []error {
	if err == nil || len(chain) == maxLinks {
		return chain
	}
	chain = append(chain, err)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, e := range joined.Unwrap() {
			chain = appendChain(chain, e)
		}
		return chain
	}
	return appendChain(chain, errors.Unwrap(err))
}
