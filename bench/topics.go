package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	defaultValueSize = 100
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

func newClient(brokers []string, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(16 << 10), // a Java producer's batch.size
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.UnknownTopicRetries(100),
	}, options...)...)
}

func connect(brokers []string) (*cluster, error) {
	client, err := newClient(brokers)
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
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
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

func (c *cluster) create(ctx context.Context, topic string, partitions int) error {
	if _, err := c.admin.CreateTopic(ctx, int32(partitions), -1, nil, topic); err != nil {
		return fmt.Errorf("creating topic %s: %w", topic, err)
	}
	c.created = append(c.created, topic)
	return nil
}

// newTopic fills the partitions evenly, with keys drawn at random from those
// that belong to each.
func (c *cluster) newTopic(ctx context.Context, d dataset) (string, error) {
	topic := c.newName()
	if err := c.create(ctx, topic, d.Partitions); err != nil {
		return "", err
	}
	if d.Letters {
		if err := c.create(ctx, sourceOf(topic), d.Partitions); err != nil {
			return "", err
		}
	}
	producer := c.client
	if d.Zstd {
		compressing, err := newClient(c.brokers, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(1<<20))
		if err != nil {
			return "", err
		}
		defer compressing.Close()
		producer = compressing
	}
	random, value := rand.New(rand.NewPCG(1, 1)), d.value()
	outcome := kgo.AbortingFirstErrPromise(producer)
	for i := range d.Records {
		partition := i % d.Partitions
		key := random.IntN(d.Keys/d.Partitions)*d.Partitions + partition
		r := &kgo.Record{Topic: topic, Partition: int32(partition), Key: binary.BigEndian.AppendUint64(nil, uint64(key)), Value: value}
		if d.Letters {
			r.Headers = letterHeaders(sourceOf(topic), partition, i/d.Partitions)
		}
		producer.Produce(ctx, r, outcome.Promise())
	}
	if err := outcome.Err(); err != nil {
		return "", fmt.Errorf("filling topic %s: %w", topic, err)
	}
	return topic, nil
}

func (d dataset) value() []byte {
	value := make([]byte, cmp.Or(d.ValueSize, defaultValueSize))
	_, _ = rand.NewChaCha8([32]byte{}).Read(value[:d.Random]) // it never fails
	return value
}

// trickle sends the records that a live run waits for, each with the time at
// which it was handed to the producer.
func (c *cluster) trickle(ctx context.Context, j job) error {
	tick := time.NewTicker(liveInterval)
	defer tick.Stop()
	for i := range j.Records - j.Data.Records {
		<-tick.C
		r := &kgo.Record{Topic: j.Topic, Partition: int32(i % j.Data.Partitions), Value: j.Data.value()}
		binary.BigEndian.PutUint64(r.Value, uint64(time.Now().UnixNano()))
		if err := c.client.ProduceSync(ctx, r).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// commitsOf returns the offsets that the broker has for a group, by partition.
func (c *cluster) commitsOf(ctx context.Context, group, topic string) (map[int32]int64, error) {
	fetched, err := c.admin.FetchOffsets(kadm.RequireStable(ctx), group)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for partition, o := range fetched[topic] {
		offsets[partition] = o.At
	}
	return offsets, fetched.Error()
}

// acceptedOf returns how many records of each partition a share group has finished.
// That comes from its lag, since the broker stores a group's start offset late.
func (c *cluster) acceptedOf(ctx context.Context, group, topic string) (map[int32]int64, error) {
	ends, err := c.endsOf(ctx, topic)
	if err != nil {
		return nil, err
	}
	groups, err := c.admin.DescribeShareGroupOffsets(ctx, group)
	if err != nil {
		return nil, err
	}
	accepted := map[int32]int64{}
	for partition, o := range groups[group].Offsets[topic] {
		if o.Lag >= 0 {
			accepted[partition] = ends[partition] - o.Lag
		}
	}
	return accepted, groups.Error()
}

// endsOf returns each partition's next offset, which is also its number of records.
func (c *cluster) endsOf(ctx context.Context, topic string) (map[int32]int64, error) {
	listed, err := c.admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for partition, o := range listed[topic] {
		ends[partition] = o.Offset
	}
	return ends, listed.Error()
}

// storedBytes returns the size in the broker's log of the records below offsets.
// A fetch carries them in the same form. A topic's records are all alike, so part
// of a partition counts in proportion.
func (c *cluster) storedBytes(ctx context.Context, topic string, offsets map[int32]int64) (total int64, err error) {
	ends, err := c.endsOf(ctx, topic)
	if err != nil {
		return 0, err
	}
	var partitions kadm.TopicsSet
	for partition := range ends {
		partitions.Add(topic, partition)
	}
	brokers, err := c.admin.DescribeAllLogDirs(ctx, partitions)
	if err != nil {
		return 0, fmt.Errorf("asking for the size of topic %s: %w", topic, err)
	}
	sizes := map[int32]int64{}
	for _, dirs := range brokers {
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			sizes[p.Partition] = max(sizes[p.Partition], p.Size) // each replica has one
		})
	}
	for partition, next := range offsets {
		if next > 0 {
			total += sizes[partition] * next / ends[partition]
		}
	}
	return total, nil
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
