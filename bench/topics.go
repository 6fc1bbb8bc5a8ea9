package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	valueSize = 100
	// liveInterval is the time between records on a quiet topic.
	liveInterval = 5 * time.Millisecond
)

// A cluster makes, fills and inspects the benchmark's topics.
type cluster struct {
	brokers []string
	client  *kgo.Client
	admin   *kadm.Client
	prefix  string // of every name, so that runs can share a cluster
	names   int
	created []string
	shared  map[dataset]string
}

func connect(brokers []string) (*cluster, error) {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(16<<10), // a Java producer's batch.size
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(50*time.Millisecond),
		kgo.UnknownTopicRetries(100),
	)
	if err != nil {
		return nil, err
	}
	return &cluster{
		brokers: brokers, client: client, admin: kadm.NewClient(client),
		prefix: fmt.Sprintf("harken-bench-%08x", rand.Uint32()), shared: map[dataset]string{},
	}, nil
}

// close deletes the topics that c made.
func (c *cluster) close() error {
	defer c.client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, err := c.admin.DeleteTopics(ctx, c.created...)
	return err
}

func (c *cluster) newName() string {
	c.names++
	return fmt.Sprintf("%s-%d", c.prefix, c.names)
}

// topicOf returns a topic that holds d, the same one each time.
func (c *cluster) topicOf(ctx context.Context, d dataset) (string, error) {
	if topic, ok := c.shared[d]; ok {
		return topic, nil
	}
	topic, err := c.newTopic(ctx, d)
	if err == nil {
		c.shared[d] = topic
	}
	return topic, err
}

// newTopic fills the partitions evenly, with keys drawn at random from those
// that belong to each.
func (c *cluster) newTopic(ctx context.Context, d dataset) (string, error) {
	topic := c.newName()
	if _, err := c.admin.CreateTopic(ctx, int32(d.Partitions), -1, nil, topic); err != nil {
		return "", fmt.Errorf("creating topic %s: %w", topic, err)
	}
	c.created = append(c.created, topic)
	random, value := rand.New(rand.NewPCG(1, 1)), make([]byte, valueSize)
	outcome := kgo.AbortingFirstErrPromise(c.client)
	for i := range d.Records {
		partition := i % d.Partitions
		key := random.IntN(d.Keys/d.Partitions)*d.Partitions + partition
		r := &kgo.Record{Topic: topic, Partition: int32(partition), Key: binary.BigEndian.AppendUint64(nil, uint64(key)), Value: value}
		c.client.Produce(ctx, r, outcome.Promise())
	}
	if err := outcome.Err(); err != nil {
		return "", fmt.Errorf("filling topic %s: %w", topic, err)
	}
	return topic, nil
}

// trickle sends the records that a latency run times, each with the time at
// which it was handed to the producer.
func (c *cluster) trickle(ctx context.Context, j job) error {
	for i := range j.Records - j.Data.Records {
		time.Sleep(liveInterval)
		r := &kgo.Record{Topic: j.Topic, Partition: int32(i % j.Data.Partitions), Value: make([]byte, valueSize)}
		binary.BigEndian.PutUint64(r.Value, uint64(time.Now().UnixNano()))
		if err := c.client.ProduceSync(ctx, r).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// commitsOf returns the offsets that the broker has for j's group, by partition.
func (c *cluster) commitsOf(ctx context.Context, j job) (map[int32]int64, error) {
	fetched, err := c.admin.FetchOffsets(kadm.RequireStable(ctx), j.Group)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for partition, o := range fetched[j.Topic] {
		offsets[partition] = o.At
	}
	return offsets, fetched.Error()
}

// countCommitted counts what a read_committed consumer sees in a topic.
func (c *cluster) countCommitted(ctx context.Context, topic string) (n int, err error) {
	ends, err := c.admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return 0, err
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	unread := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unread[partition] = end.Offset
		}
	}
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return 0, err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				n++
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		})
	}
	return n, nil
}
