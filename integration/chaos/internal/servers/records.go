package servers

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/integration/chaos/internal/check"
)

// Produce sends a record whose value is id, and calls done with the result.
func (k *Kafka) Produce(ctx context.Context, topic, key string, id int, done func(error)) {
	r := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(strconv.Itoa(id))}
	k.client.Produce(ctx, r, func(_ *kgo.Record, err error) { done(err) })
}

// ends returns the end offset of each partition that has records.
func (k *Kafka) ends(ctx context.Context, topic string) (map[int32]int64, error) {
	listed, err := k.admin.ListEndOffsets(ctx, topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	if len(listed[topic]) == 0 {
		return nil, fmt.Errorf("%s has no partitions", topic)
	}
	ends := map[int32]int64{}
	for n, o := range listed[topic] {
		if o.Offset > 0 {
			ends[n] = o.Offset
		}
	}
	return ends, nil
}

// Committed returns a group's offsets on a topic, by partition.
func (k *Kafka) Committed(ctx context.Context, group, topic string) (committed map[int32]int64, err error) {
	err = retry(ctx, "fetching offsets", func(ctx context.Context) error {
		offsets, err := k.admin.FetchOffsets(ctx, group)
		committed = map[int32]int64{}
		for n, o := range offsets[topic] {
			committed[n] = max(o.At, 0)
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return errors.Join(err, offsets.Error())
	})
	return committed, err
}

// Read returns what a read_committed consumer sees of a topic, each partition in
// order. It waits for open transactions to end.
func (k *Kafka) Read(ctx context.Context, topic string) (records []check.Record, err error) {
	err = retry(ctx, "reading "+topic, func(ctx context.Context) error {
		records, err = k.read(ctx, topic)
		return err
	})
	return records, err
}

func (k *Kafka) read(ctx context.Context, topic string) ([]check.Record, error) {
	ends, err := k.ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	c, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers...), kgo.ConsumeTopics(topic), kgo.DisableClientMetrics(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer c.Close()
	var records []check.Record
	for len(ends) > 0 {
		fetches := c.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for _, r := range fetches.Records() {
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			id, err := strconv.Atoi(string(r.Value))
			if err != nil {
				return nil, err
			}
			records = append(records, check.Record{Partition: r.Partition, Offset: r.Offset, Key: string(r.Key), ID: id})
		}
	}
	return records, nil
}
