package cli_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A service is a running container that remembers the values it has handled.
type service struct {
	container *container.ListenerContainer
	stop      func()

	mu      sync.Mutex
	handled []string
}

// serve runs a container whose handler fails where check does.
func serve(t *testing.T, b *kafkatest.Broker, config container.Config, check func(value string) error) *service {
	s := &service{}
	config.Brokers, config.Logger = b.Addrs(), slog.New(slog.DiscardHandler)
	if config.Properties == nil {
		config.Properties = kafkatest.Properties(kafkatest.Eager)
	}
	config.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
		if err := check(string(r.Value)); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handled = append(s.handled, string(r.Value))
		return nil
	})
	c, err := container.New(config)
	if err != nil {
		t.Fatal(err)
	}
	s.container = c
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Run(ctx); err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	s.stop = func() { cancel(); running.Wait() }
	t.Cleanup(s.stop)
	return s
}

// values returns what s has handled so far.
func (s *service) values() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.handled)
}

func accept(string) error { return nil }

func TestAFixedServiceGetsItsDeadLettersBack(t *testing.T) {
	t.Parallel()
	for name, retry := range map[string]errorhandler.RetryTopics{
		"directly":           {},
		"after retry topics": {Delays: []time.Duration{10 * time.Millisecond}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			b, topic, billing, audit := bed.Broker, bed.Topic(1), bed.Name(), bed.Name()
			values := []string{"EUR 1", "EUR 2", "USD 3", "USD 4"}
			b.Produce(topic, kafkatest.Values(0, values...)...)

			var fixed atomic.Bool
			services := map[string]*service{
				audit: serve(t, b, container.Config{Group: audit, Topics: []string{topic}}, accept),
				billing: serve(t, b, container.Config{
					Group: billing, Topics: []string{topic}, CreateTopics: true,
					ErrorHandler: errorhandler.Policy{Attempts: 1, RetryTopics: retry, Recover: errorhandler.DeadLetter{}},
				}, func(value string) error {
					if strings.HasPrefix(value, "USD") && !fixed.Load() {
						return errors.New("unknown currency")
					}
					return nil
				}),
			}
			b.WaitRecords(topic+"-dlt", 2)
			listing := start(t, b, "dlt list --topic", topic+"-dlt").exits(0, "2 dead letters").table()
			expect.Text(t, listing, topic+"[0]@2", topic+"[0]@3", "unknown currency")

			fixed.Store(true)
			start(t, b, "dlt replay --execute --group", billing, "--topic", topic+"-dlt").exits(0, "replayed 2")
			start(t, b, "dlt replay --execute --topic", topic+"-dlt").exits(0, "replayed 0")
			for group, s := range services {
				b.WaitCommit(group, topic, 0, 6)
				s.stop()
				if !slices.Equal(s.handled, values) {
					t.Errorf("%s handled %q, want %q", group, s.handled, values)
				}
			}
		})
	}
}

func TestARunningGroupHasOwnersAndIsNotReset(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		bed := testbed.New(t)
		b, topic, group := bed.Broker, bed.Topic(1), bed.Name()
		bed.Fill(topic, 0, 3)
		s := serve(t, b, container.Config{Group: group, Topics: []string{topic}, Properties: kafkatest.Properties(p)}, accept)
		b.WaitCommit(group, topic, 0, 3)

		rows := objects[lagRow](start(t, b, "lag --json --group", group).exits(0))
		// The in-process broker does not name assigned topics under the consumer protocol.
		nameless := p == kafkatest.Consumer && os.Getenv("HARKEN_TEST_BROKERS") == ""
		if len(rows) != 1 || *rows[0].Lag != 0 || rows[0].Owner == "" && !nameless {
			t.Errorf("got %+v", rows)
		}
		reset := "offsets reset --to earliest --execute --group " + group + " --topic " + topic
		expect.Text(t, start(t, b, reset).exits(1, "is running, with 1 member").table(), "repeats 3")
		s.stop()
		start(t, b, reset).exits(0)
		if got := b.Committed(group, topic, 0).Offset; got != 0 {
			t.Errorf("the group is at %d", got)
		}
	})
}
