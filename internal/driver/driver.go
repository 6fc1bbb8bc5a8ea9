// Package driver says what Harken needs from a Kafka client library. Each
// folder below it that implements [Driver] adapts one library.
//
// The comments on these interfaces are the invariants that Harken's promises
// rest on. Package drivertest checks them, and every driver must pass it.
// Package shared holds the code that drivers have in common.
//
// These hold for every method:
//
//   - An error is an [*Error] or wraps one, so that [ClassOf] can tell what
//     would cure it. Its text holds no key, value or credential.
//   - A method that takes a context returns promptly once the context ends.
//   - Slices and maps that are passed in stay the caller's, unless the method
//     says that it changes them.
package driver

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// A Driver makes the clients of one Kafka library. Making a client may read its
// key and trust stores, but waits for no server.
type Driver interface {
	// Check returns every mistake in properties that can be found without
	// reaching a broker.
	Check(properties map[string]string) []error
	// NewConsumer returns a consumer for group that has not yet joined it. If
	// group is "", the consumer needs no right to any group, and the methods of
	// [Group] must not be called.
	NewConsumer(s Settings, group string) (Consumer, error)
	// NewSender returns a producer without transactions.
	NewSender(s Settings) Sender
	// NewTransactor returns a producer with the given transactional id.
	NewTransactor(s Settings, transactionalID string) Transactor
}

// A Selective driver has no use for some of the properties that its Check accepts.
type Selective interface {
	// PassesOver reports whether the property has no effect on this driver.
	PassesOver(name string) bool
}

// PassedOver returns the names of the properties that have no effect on d, sorted.
func PassedOver(d Driver, properties map[string]string) []string {
	s, ok := d.(Selective)
	if !ok {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(properties)), func(name string) bool { return !s.PassesOver(name) })
}

// Settings configure a consumer or a producer.
type Settings struct {
	Brokers []string
	// Properties are in librdkafka's names on every driver, for consumer and
	// producer alike. Each client takes those that apply to it.
	Properties map[string]string
	// Token, if set, supplies OAUTHBEARER tokens.
	Token  func(context.Context) (Token, error)
	Logger *slog.Logger
}

// A Token is an OAUTHBEARER credential.
type Token struct {
	Value      string
	Expiry     time.Time
	Principal  string
	Extensions map[string]string
}
