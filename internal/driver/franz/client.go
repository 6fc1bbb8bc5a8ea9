package franz

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// A client is a franz-go client with the options that consumers and producers share.
type client struct {
	*kgo.Client
	connections *shared.Connections
	logger      *slog.Logger
}

// newClient makes a client from s. Options in own win over the shared ones.
func newClient(s driver.Settings, own ...kgo.Opt) (*client, error) {
	p := properties(s.Properties)
	seeds := seedsOf(s)
	c := &client{connections: &shared.Connections{Brokers: strings.Join(seeds, ",")}, logger: cmp.Or(s.Logger, slog.Default())}
	security, err := securityOptions(s)
	if err == nil {
		c.Client, err = kgo.NewClient(slices.Concat([]kgo.Opt{
			kgo.SeedBrokers(seeds...),
			kgo.ClientID(cmp.Or(p.text("client.id"), shared.DefaultClientID())),
			kgo.WithLogger(newLog(c.logger, p.text("debug") != "")),
			kgo.DialTimeout(p.millis(30_000, "socket.connection.setup.timeout.ms")),
			kgo.RequestTimeoutOverhead(min(max(p.millis(10_000, "socket.timeout.ms"), 100*time.Millisecond), 15*time.Minute)),
			kgo.RetryBackoffFn(backOff(p.millis(100, "retry.backoff.ms"), p.millis(1000, "retry.backoff.max.ms"))),
			// With franz-go's 5 s, that is how long a new leader may take to be found.
			kgo.MetadataMinAge(minMetadataAge),
			kgo.MetadataMaxAge(metadataAge(p)),
			kgo.BrokerMaxReadBytes(min(max(p.number(100<<20, "receive.message.max.bytes"), 100<<20), 1<<30)),
			kgo.WithHooks(connectionHooks{c.connections}),
			kgo.DisableClientMetrics(),
			// A proxy accepts and hangs up while its broker restarts.
			kgo.AlwaysRetryEOF(),
		}, security, own)...)
	}
	if err != nil {
		return nil, driver.WithClass(driver.Misconfigured, describe("the properties do not make a Kafka client", err))
	}
	return c, nil
}

func seedsOf(s driver.Settings) []string {
	given := s.Brokers
	if len(given) == 0 {
		given = properties(s.Properties).list("bootstrap.servers", "metadata.broker.list")
	}
	var seeds []string
	for address := range strings.SplitSeq(strings.Join(given, ","), ",") {
		// librdkafka and Java let an address begin with its listener's protocol.
		if _, rest, ok := strings.Cut(address, "://"); ok {
			address = rest
		}
		if address = strings.TrimSpace(address); address != "" {
			seeds = append(seeds, address)
		}
	}
	return seeds
}

const minMetadataAge = 250 * time.Millisecond

// metadataAge is how often metadata is refreshed, within franz-go's limits.
func metadataAge(p properties) time.Duration {
	age := p.millis(300_000, "topic.metadata.refresh.interval.ms", "metadata.max.age.ms")
	if age <= 0 {
		return time.Hour
	}
	return min(max(age, minMetadataAge), time.Hour)
}

// backOff returns waits that double from first to longest, less up to a fifth at random.
func backOff(first, longest time.Duration) func(failures int) time.Duration {
	return func(failures int) time.Duration {
		wait := min(first<<min(max(failures-1, 0), 16), max(first, longest))
		return wait - rand.N(wait/5+1)
	}
}
