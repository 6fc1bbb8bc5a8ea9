package franz

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
)

// errTopicChanged has package sending replace the producer. franz-go 1.22.4 never
// adopts a topic that was created again (twmb/franz-go#1426), and cannot be made to wait
// until it has seen new partitions. Purging the topic would reuse sequence numbers.
var errTopicChanged = &driver.Error{Class: driver.Rejected, Code: driver.UnknownTopicID, Err: errors.New("the topic has new partitions, or was created again")}

// A destination is a topic that a producer writes to. It does not change once it is made.
type destination struct {
	id         driver.TopicID
	led        []int32               // the partitions that have a leader
	unanswered []*semaphore.Weighted // for each partition, the bytes that await an answer
	expires    time.Time
}

// anyPartition returns a partition at random, with a leader if one has.
func (d *destination) anyPartition() int32 {
	if len(d.led) == 0 {
		return rand.Int32N(int32(len(d.unanswered)))
	}
	return d.led[rand.IntN(len(d.led))]
}

// destinations holds a producer's own view of its topics, since franz-go does not
// show its view. Any goroutine may use it.
type destinations struct {
	client      *client
	batchBytes  int64         // the room for records in a batch
	maxAge      time.Duration // of metadata
	propagation time.Duration // how long a missing topic is given to appear
	autoCreate  bool

	mu           sync.Mutex
	known        map[string]*destination
	missingSince map[string]time.Time
}

const (
	batchHeaderBytes = 61
	// maxMissing bounds how many missing topics are remembered.
	maxMissing = 1000
)

func newDestinations(c *client, p properties) *destinations {
	return &destinations{
		client:      c,
		batchBytes:  max(1, int64(p.number(0, "batch.size"))-batchHeaderBytes),
		maxAge:      metadataAge(p),
		propagation: p.millis(0, "topic.metadata.propagation.max.ms"),
		autoCreate:  p.flag(false, "allow.auto.create.topics"),
		known:       map[string]*destination{}, missingSince: map[string]time.Time{},
	}
}

// find returns a topic. It asks a broker unless it has recently seen the topic
// with the given partition.
func (ds *destinations) find(ctx context.Context, topic string, partition int32) (*destination, error) {
	ds.mu.Lock()
	d := ds.known[topic]
	ds.mu.Unlock()
	if d != nil && int(partition) < len(d.unanswered) && time.Now().Before(d.expires) {
		return d, nil
	}
	for {
		t, err := ds.lookUp(ctx, topic)
		switch {
		case err != nil:
			return nil, err
		case len(t.partitions) > 0:
			return ds.store(topic, t)
		case ds.missingFor(topic) >= ds.propagation:
			return nil, describe("", kerr.UnknownTopicOrPartition)
		}
		await.Sleep(ctx, 100*time.Millisecond) // the next look reports why it was cut short
	}
}

// lookUp asks a broker about a topic. A missing one has no partitions.
func (ds *destinations) lookUp(ctx context.Context, topic string) (topicMetadata, error) {
	return ask(ctx, ds.client, "look up the topic", func(ctx context.Context) (topicMetadata, error) {
		topics, err := ds.client.metadata(ctx, []string{topic})
		if err != nil {
			return topicMetadata{}, err
		}
		t := topics[topic]
		if !errors.Is(t.err, kerr.UnknownTopicOrPartition) {
			return t, t.err
		}
		if ds.autoCreate {
			create := kmsg.NewPtrMetadataRequest()
			create.Topics, create.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &topic}}, true
			_, err = create.RequestWith(ctx, ds.client)
		}
		return topicMetadata{}, err
	})
}

func (ds *destinations) store(topic string, t topicMetadata) (*destination, error) {
	d := &destination{id: t.id, expires: time.Now().Add(ds.maxAge)}
	for _, p := range t.partitions {
		if p.Leader >= 0 {
			d.led = append(d.led, p.Partition)
		}
		d.unanswered = append(d.unanswered, semaphore.NewWeighted(ds.batchBytes))
	}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if old := ds.known[topic]; old != nil {
		if old.id.Differs(d.id) || len(old.unanswered) != len(d.unanswered) {
			return nil, errTopicChanged
		}
		d.unanswered = old.unanswered
	}
	ds.known[topic] = d
	delete(ds.missingSince, topic)
	return d, nil
}

// missingFor notes that a topic is missing, and returns for how long it has been.
func (ds *destinations) missingFor(topic string) time.Duration {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if _, ok := ds.missingSince[topic]; !ok {
		if len(ds.missingSince) >= maxMissing {
			clear(ds.missingSince)
		}
		ds.missingSince[topic] = time.Now()
	}
	return time.Since(ds.missingSince[topic])
}

// expire has the next call of find ask a broker about the topic.
func (ds *destinations) expire(topic string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if d := ds.known[topic]; d != nil {
		ds.known[topic] = &destination{id: d.id, unanswered: d.unanswered}
	}
}
