package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/failure/topics"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
)

// Config describes a requester. Brokers and ReplyTopic are required. [New] copies it.
type Config struct {
	// Brokers are host:port addresses of some of the cluster's brokers. If there
	// are none, those in the property bootstrap.servers are used.
	Brokers []string
	// ReplyTopic is where replies are asked for. It must exist, or within StartTimeout.
	ReplyTopic string
	// ReplyPartition, unless nil, is the one partition of it that is asked for and
	// read. With one each, processes do not read each other's replies.
	ReplyPartition *int32
	// Timeout bounds each call of Do. Zero means the deadline of its context, or
	// 5 s if that has none.
	Timeout time.Duration
	// StartTimeout is how long New waits to reach a broker, then for ReplyTopic,
	// and then for that topic's end. Zero means 10 s.
	StartTimeout time.Duration

	// The rest is as in [producer.Config], and serves the reading of replies too.
	Driver         producer.Driver
	Properties     map[string]string
	OAuthToken     func(context.Context) (producer.OAuthToken, error)
	Logger         *slog.Logger
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	Propagator     propagation.TextMapPropagator
}

// check finds the mistakes that a container would report under other names.
func (c Config) check() error {
	var errs []error
	if c.ReplyTopic == "" {
		errs = append(errs, errors.New("request: ReplyTopic is empty; name the topic that replies come to"))
	} else if !topics.Legal(c.ReplyTopic) {
		errs = append(errs, fmt.Errorf("request: ReplyTopic is %q; a topic's name is 1 to 249 letters, digits, dots, underscores and hyphens", c.ReplyTopic))
	}
	if len(c.Brokers) == 0 && c.Properties["bootstrap.servers"] == "" {
		errs = append(errs, errors.New(`request: Brokers is empty; name at least one, such as "localhost:9092"`))
	}
	if p := c.ReplyPartition; p != nil && *p < 0 {
		errs = append(errs, fmt.Errorf("request: ReplyPartition is %d; leave it nil to read every partition", *p))
	}
	if c.Timeout != 0 && c.Timeout < 100*time.Microsecond {
		errs = append(errs, fmt.Errorf("request: Timeout is %v; want one with a unit, such as 5 * time.Second, or 0 for the default", c.Timeout))
	}
	return errors.Join(errs...)
}

func (c Config) startTimeout() time.Duration {
	return min(cmp.Or(c.StartTimeout, 10*time.Second), math.MaxInt64/4)
}

func (c Config) container(h listener.Handler) container.Config {
	cc := container.Config{
		Name: c.ReplyTopic, Brokers: c.Brokers, GroupType: container.NoGroup, StartAt: container.End(), Handler: h,
		StartTimeout: c.startTimeout(), Driver: c.Driver, Properties: c.Properties, OAuthToken: c.OAuthToken,
		Logger: c.Logger, TracerProvider: c.TracerProvider, MeterProvider: c.MeterProvider, Propagator: c.Propagator,
	}
	if p := c.ReplyPartition; p != nil {
		cc.Partitions = []container.TopicPartition{{Topic: c.ReplyTopic, Partition: *p}}
	} else {
		cc.Topics = []string{c.ReplyTopic}
	}
	return cc
}

func (c Config) producer() producer.Config {
	return producer.Config{
		Brokers: c.Brokers, Driver: c.Driver, Properties: c.Properties, OAuthToken: c.OAuthToken,
		Logger: c.Logger, TracerProvider: c.TracerProvider, MeterProvider: c.MeterProvider, Propagator: c.Propagator,
	}
}
