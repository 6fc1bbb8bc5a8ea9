// Package producer sends records from outside a handler, the way a container
// sends them: idempotently, acknowledged by all in-sync replicas, and to the
// partition that a Java producer would choose. Inside a handler use
// [listener.Send], which also joins the container's transaction.
package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/builtin"
	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// ErrClosed is returned by [Producer.Send] once [Producer.Close] has been called.
var ErrClosed = errors.New("producer: closed")

// Config describes a producer. Only Brokers is required, so [New] refuses the
// zero Config. New copies it.
type Config struct {
	// Brokers are host:port addresses of some of the cluster's brokers. If there
	// are none, those in the property bootstrap.servers are used.
	Brokers []string
	// Driver is the Kafka client library. Zero means librdkafka, or franz-go in
	// a build without cgo.
	Driver Driver
	// Properties are librdkafka settings for TLS, SASL and tuning; Java's names
	// are translated. Those that only a consumer has are passed over, so one
	// map can serve a container too.
	Properties map[string]string
	// OAuthToken supplies SASL/OAUTHBEARER tokens. It is called on a goroutine
	// of its own, at the first Send and again before each token expires. With
	// it, security.protocol defaults to SASL_SSL.
	OAuthToken func(context.Context) (OAuthToken, error)
	// Logger also receives the driver's log. Nil means [slog.Default].
	Logger *slog.Logger

	// TracerProvider, MeterProvider and Propagator are OpenTelemetry's globals if nil.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	Propagator     propagation.TextMapPropagator
}

// A Driver is a Kafka client library. The zero value is librdkafka, or franz-go in a
// build without cgo. Package container/franz returns franz-go in any build.
type Driver struct {
	slot //nolint:unused // reached through driver.In
}

type slot = driver.Slot //nolint:unused // embedded in Driver

// An OAuthToken is a SASL/OAUTHBEARER credential. Value and Expiry are required,
// so the zero value fails the login. It is read on another goroutine: do not
// change Extensions after returning it.
type OAuthToken struct {
	Value      string
	Expiry     time.Time
	Principal  string            // whom the token names
	Extensions map[string]string // SASL extensions, such as a logical cluster
}

// A Producer sends records. Any number of goroutines may use one at once, and
// a process seldom needs more than one. The zero value is not usable.
type Producer struct {
	kafka     driver.Sender
	telemetry *telemetry.Telemetry
	sender    delivery.Sender
	closed    atomic.Bool
}

// New returns a producer, or every mistake in c. It does no I/O: the first
// Send connects.
func New(c Config) (*Producer, error) {
	d := builtin.Or(&c.Driver)
	properties, ignored, errs := props.Translate(c.Properties)
	if c.OAuthToken != nil {
		properties = props.WithToken(properties)
	}
	errs = append(errs, d.Check(properties)...)
	if len(c.Brokers) == 0 {
		c.Brokers = props.Brokers(properties["bootstrap.servers"])
	}
	if len(c.Brokers) == 0 {
		errs = append(errs, errors.New(`Config.Brokers is empty; name at least one, such as "localhost:9092"`))
	}
	for i, broker := range c.Brokers {
		if strings.TrimSpace(broker) == "" {
			errs = append(errs, fmt.Errorf("Config.Brokers[%d] is blank; give a host:port address", i))
		}
	}
	if _, ok := properties["transactional.id"]; ok {
		errs = append(errs, errors.New(`property "transactional.id": a Producer has no transactions; remove it, or use a container's TransactionalID`))
	}
	if len(errs) > 0 {
		for i, err := range errs {
			errs[i] = fmt.Errorf("producer: %w", err)
		}
		return nil, errors.Join(errs...)
	}

	s := driver.Settings{Brokers: slices.Clone(c.Brokers), Properties: properties, Logger: cmp.Or(c.Logger, slog.Default())}
	if ignored = append(ignored, driver.PassedOver(d, properties)...); len(ignored) > 0 {
		s.Logger.Info("passing over properties that do not apply to Harken or to its driver", "properties", strings.Join(ignored, ", "))
	}
	if c.OAuthToken != nil {
		s.Token = func(ctx context.Context) (driver.Token, error) {
			t, err := c.OAuthToken(ctx)
			return driver.Token(t), err
		}
	}
	p := &Producer{
		kafka: d.NewSender(s),
		telemetry: telemetry.New(telemetry.Config{
			TracerProvider: c.TracerProvider, MeterProvider: c.MeterProvider, Propagator: c.Propagator, Brokers: s.Brokers,
		}).ForClient(s.Properties["client.id"]),
	}
	p.sender = p.telemetry.Sender(p.kafka)
	return p, nil
}

// Send returns nil once the broker has acknowledged every message. Messages of
// one call that share a partition are written in order, and many in one call
// cost little more than one. The trace in ctx travels in their headers.
//
// After an error some messages may have been written, or, if ctx ended, may
// still be. A missing topic or a refused login fails within seconds, and the
// first connection is given ten. A later outage is waited out until ctx ends or
// delivery.timeout.ms (two minutes) has passed. The topic's max.message.bytes
// limits a message's size. The Producer stays usable after any error.
//
// A topic whose limit is below the batch.size property (65,536) gets one message
// at a time. Finding that out takes the right DescribeConfigs; without it, lower
// batch.size, or a message that overtakes a refused batch is written a second
// time, in its place.
func (p *Producer) Send(ctx context.Context, ms ...listener.Message) error {
	if p.closed.Load() {
		return ErrClosed
	}
	p.telemetry.Refresh()
	err := listener.Send(delivery.WithSender(ctx, p.sender), ms...)
	switch {
	case err == nil:
		return nil
	case p.closed.Load():
		return fmt.Errorf("%w: %w", ErrClosed, err)
	}
	return fmt.Errorf("producer: %w", err)
}

// Close fails the sends under way and frees the producer. There is nothing to
// flush, since Send waits for its messages. It may be called more than once.
func (p *Producer) Close() {
	p.closed.Store(true)
	p.kafka.Close()
}
