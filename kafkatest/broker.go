// Package kafkatest runs a Kafka broker inside a test or a program, with
// helpers to fill it, to see what a container commits, and to make it fail.
//
// Clients reach the broker through a proxy, which records their commits and
// injects the faults. [Attach] puts the same proxy in front of a real cluster,
// so that one test runs on both. The helpers go around the proxy: they meet no
// fault and are not recorded.
//
// Ack, Commit, Fault, Offset, Record and the enumerations are plain values, which any
// goroutine may read.
//
// Helpers return no errors. One that cannot do its job, or that has waited for
// a minute, fails the test with Fatalf. Without a test, after [Start], it panics.
package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/testing/wiretap"
)

const (
	patience     = time.Minute
	pollInterval = 10 * time.Millisecond
	maxMetadata  = 4096 // Kafka's default offset.metadata.max.bytes, which kfake lacks
)

// TB is the part of [testing.TB] that a Broker uses, on the goroutine that calls a helper.
type TB interface {
	Cleanup(func())
	Fatalf(format string, args ...any)
	Helper()
}

// A Broker is an in-process broker, or a real cluster, behind a proxy. Get one
// from [New], [Attach] or [Start]; the zero value is not usable. Any goroutine
// may use it, but only the test's own is stopped properly by a helper that fails.
type Broker struct {
	t        TB
	fake     *kfake.Cluster // nil when attached
	upstream []string
	proxy    *wiretap.Proxy
	client   *kgo.Client
	admin    *kadm.Client
	ctx      context.Context // ends on Close, and with it every client
	cancel   context.CancelFunc
	closing  sync.Once

	runs      context.Context // ends, with its error, when a function given to Run fails
	runFailed context.CancelCauseFunc

	mu         sync.Mutex
	batchBytes map[string]int32 // max.message.bytes of the topics created with it
}

// New starts an in-process broker that is closed when the test ends.
func New(t TB) *Broker {
	t.Helper()
	b, err := Start()
	return adopt(t, b, err)
}

// Attach returns a Broker for a running cluster, given as host:port addresses
// that need neither TLS nor a login. Only clients that use its [Broker.Addrs]
// are recorded and meet its faults. The cluster and its topics outlast the test.
func Attach(t TB, brokers ...string) *Broker {
	t.Helper()
	b, err := open(nil, wiretap.Config{Brokers: slices.Clone(brokers)})
	return adopt(t, b, err)
}

// Start starts an in-process broker for a program that is not a test. The
// caller must close it. Its helpers panic with an error when they fail.
func Start() (*Broker, error) {
	fake, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.GroupMinSessionTimeout(100*time.Millisecond),
		kfake.BrokerConfigs(map[string]string{
			// librdkafka drops its connection if a heartbeat takes longer than this.
			"group.consumer.heartbeat.interval.ms": "500",
			"group.consumer.session.timeout.ms":    "6000",
			"group.share.heartbeat.interval.ms":    "200",
			"share.record.lock.sweep.interval.ms":  "50",
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("kafkatest: start broker: %w", err)
	}
	heedResubscriptions(fake)
	return open(fake, wiretap.Config{Brokers: fake.ListenAddrs(), MaxMetadata: maxMetadata})
}

func open(fake *kfake.Cluster, cfg wiretap.Config) (*Broker, error) {
	b := &Broker{t: program{}, fake: fake, upstream: cfg.Brokers, batchBytes: map[string]int32{}}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.runs, b.runFailed = context.WithCancelCause(context.Background())
	if err := b.connect(cfg); err != nil {
		b.Close()
		return nil, fmt.Errorf("kafkatest: connect to brokers %q: %w", cfg.Brokers, err)
	}
	return b, nil
}

func (b *Broker) connect(cfg wiretap.Config) (err error) {
	if b.proxy, err = wiretap.Start(cfg); err != nil {
		return err
	}
	if b.client, err = b.newClient(); err != nil {
		return err
	}
	b.admin = kadm.NewClient(b.client)
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return b.client.Ping(ctx)
}

func adopt(t TB, b *Broker, err error) *Broker {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
		return nil
	}
	b.t = t
	t.Cleanup(b.Close)
	return b
}

// Addrs returns the addresses to give a container as its Brokers.
func (b *Broker) Addrs() []string { return b.proxy.Addrs() }

// Close ends every connection, and the broker if it runs in process. It may be
// called more than once.
func (b *Broker) Close() {
	b.closing.Do(func() {
		b.cancel()
		if b.proxy != nil {
			b.proxy.Close()
		}
		if b.client != nil {
			b.client.Close()
		}
		if b.fake != nil {
			b.fake.Close()
		}
	})
}

func (b *Broker) newClient(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts,
		kgo.SeedBrokers(b.upstream...),
		kgo.ClientID("kafkatest"),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(pollInterval),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 25)) * pollInterval }),
	)...)
}

// do runs one helper's work, and reports its failure.
func (b *Broker) do(what string, work func(context.Context) error) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	err := errors.New("the Broker is closed")
	if ctx.Err() == nil {
		err = work(ctx)
	}
	if err != nil {
		b.t.Fatalf("%v", fmt.Errorf("kafkatest: %s: %w", what, err))
	}
}

// A pendingError says how far a wait has come.
type pendingError string

func (e pendingError) Error() string { return string(e) }

// until repeats try while it is pending, or meets an error that Kafka calls retriable.
func until(ctx context.Context, try func() error) error {
	var last error
	for ctx.Err() == nil {
		err := try()
		if last != nil && err != nil && ctx.Err() != nil {
			break
		}
		if _, pending := errors.AsType[pendingError](err); !pending && !kerr.IsRetriable(err) {
			return err
		}
		last = err
		time.Sleep(pollInterval)
	}
	if last == nil {
		return ctx.Err()
	}
	return fmt.Errorf("gave up waiting (%w): %w", ctx.Err(), last)
}

// explain adds the broker's own words to its error code.
func explain(err error, message string) error {
	if err == nil || message == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, message)
}

// program stands in for the test when there is none.
type program struct{}

func (program) Cleanup(func())                    {}
func (program) Helper()                           {}
func (program) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }
