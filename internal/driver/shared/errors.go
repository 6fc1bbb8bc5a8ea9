// Package shared holds what every driver needs and no client library decides:
// the wording of errors, the retry of queries, OAuth tokens and log limits.
package shared

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure/topics"
)

// ErrClosed is what a client returns after Close.
var ErrClosed = &driver.Error{Class: driver.ClientFailed, Err: errors.New("the Kafka client is closed")}

// WithText returns an error that wraps err but has another text.
func WithText(text string, err error) error { return &textError{text, err} }

type textError struct {
	text string
	err  error
}

func (e *textError) Error() string { return e.text }
func (e *textError) Unwrap() error { return e.err }

// Explain returns a client library's error as "doing: err; advice". Either of
// doing and advice may be "".
func Explain(doing string, err error, advice string) error {
	text := Printable(err.Error())
	if doing != "" {
		text = doing + ": " + text
	}
	if advice != "" {
		text = strings.TrimSuffix(text, ".") + "; " + advice
	}
	return WithText(text, err)
}

// Printable replaces control characters with spaces, so that what a broker said
// cannot steer a terminal or forge a log line.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

// CheckTopic refuses a name that Kafka would refuse.
func CheckTopic(name string) error {
	if topics.Legal(name) {
		return nil
	}
	return &driver.Error{Class: driver.Rejected, Code: driver.InvalidTopic, Err: fmt.Errorf(
		"%.260q is not a topic name; use 1 to 249 letters, digits, dots, hyphens and underscores", name)}
}

// DefaultClientID returns the client.id of a client whose properties have none.
// It has the host's name, so that an operator can tell who owns a partition.
func DefaultClientID() string {
	host, _ := os.Hostname() // without one, the id is only less telling
	return strings.TrimSuffix("harken-"+host, "-")
}
