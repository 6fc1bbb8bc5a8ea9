package franz

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

// NewSender implements [driver.Driver].
func (Driver) NewSender(s driver.Settings) driver.Sender { return sending.NewSender(newProducer, s) }

// NewTransactor implements [driver.Driver].
func (Driver) NewTransactor(s driver.Settings, transactionalID string) driver.Transactor {
	return sending.NewTransactor(newProducer, s, transactionalID)
}

// A producer implements [sending.Producer].
type producer struct {
	client          *client
	destinations    *destinations
	partitioner     partitioner
	deliveryTimeout time.Duration
	transactions    // unused without a transactional id
	closeOnce       sync.Once
}

func newProducer(s driver.Settings, transactionalID string) (sending.Producer, error) {
	given := properties(s.Properties)
	p := &producer{deliveryTimeout: given.millis(0, "delivery.timeout.ms")}
	if p.deliveryTimeout <= 0 {
		p.deliveryTimeout = math.MaxInt32 * time.Millisecond
	}
	options, err := producerOptions(given)
	if err == nil {
		p.partitioner, err = partitionerNamed(given.word("", "partitioner"))
	}
	if err != nil {
		return nil, driver.WithClass(driver.Misconfigured, err)
	}
	if transactionalID == "" {
		// Lets a record that was in flight expire, as it does in Java.
		options = append(options, kgo.AllowIdempotentProduceCancellation())
	} else {
		p.id, p.timeout = transactionalID, given.millis(0, "transaction.timeout.ms")
		p.deliveryTimeout = min(p.deliveryTimeout, p.timeout)
		options = append(options, p.options(given)...)
	}
	if p.client, err = newClient(s, options...); err != nil {
		return nil, err
	}
	p.transactions.client = p.client
	p.destinations = newDestinations(p.client, given)
	return p, nil
}

func producerOptions(p properties) ([]kgo.Opt, error) {
	compression, err := compressionOption(p.word("none", "compression.type"), int(p.number(-1, "compression.level")))
	largest := int64(p.number(0, "message.max.bytes"))
	if kib := int64(p.number(0, "queue.buffering.max.kbytes")); kib > 0 {
		largest = min(largest, kib*1024)
	}
	largest = min(max(largest, 1000), 1_000_000_000)
	options := []kgo.Opt{
		compression,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(min(p.millis(1, "linger.ms"), time.Minute)),
		kgo.ProduceRequestTimeout(max(p.millis(30_000, "request.timeout.ms"), 100*time.Millisecond)),
		// This limits a record as well as a batch, so Produce itself keeps batches
		// within batch.size. That also bounds what is buffered.
		kgo.ProducerBatchMaxBytes(int32(largest)),
		kgo.BrokerMaxWriteBytes(max(100<<20, int32(largest)+64<<10)),
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.UnknownTopicRetries(max(4, int(p.millis(0, "topic.metadata.propagation.max.ms")/minMetadataAge))),
	}
	return options, err
}

func (p *producer) Connect(ctx context.Context) error { return p.client.connect(ctx) }

func (p *producer) Partitions(ctx context.Context, topic string) (int, error) {
	t, err := p.destinations.lookUp(ctx, topic)
	return len(t.partitions), err
}

func (p *producer) TopicConfig(ctx context.Context, topic string) (map[string]string, error) {
	return p.client.topicConfig(ctx, topic)
}

func (p *producer) Close() { p.closeOnce.Do(p.client.Close) }
