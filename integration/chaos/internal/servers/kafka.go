package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/await"
)

// overrides are server properties. The quorum's defaults depose a controller
// that has only been waiting for a core.
const overrides = `group.consumer.session.timeout.ms=%d
group.consumer.heartbeat.interval.ms=500
controller.quorum.fetch.timeout.ms=4000
controller.quorum.request.timeout.ms=4000
`

const offsetsTopic = "__consumer_offsets"

// A Kafka is a cluster. It is read and written with franz-go, so that what
// judges a run shares no client with what it judges.
type Kafka struct {
	Brokers []string

	dir    string // empty if the cluster is somebody else's
	client *kgo.Client
	admin  *kadm.Client
}

// StartKafka starts a cluster of 1 or 3 brokers, with a session timeout for the
// consumer protocol.
func StartKafka(brokers int, session time.Duration) (*Kafka, error) {
	dir, err := os.MkdirTemp("", "harken-chaos-kafka")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "overrides.properties")
	var list string
	if err = os.WriteFile(path, fmt.Appendf(nil, overrides, session.Milliseconds()), 0o600); err == nil {
		list, err = script("kafka", []string{"HARKEN_KAFKA_PROPERTIES=" + path}, "start", dir, strconv.Itoa(brokers))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	k := &Kafka{dir: dir}
	if err := k.connect(list); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

// AttachKafka uses a running cluster, given as a bootstrap list.
func AttachKafka(list string) (*Kafka, error) {
	k := new(Kafka)
	return k, k.connect(list)
}

func (k *Kafka) connect(list string) (err error) {
	k.Brokers = strings.Split(list, ",")
	k.client, err = kgo.NewClient(kgo.SeedBrokers(k.Brokers...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(-1), kgo.MaxBufferedRecords(1<<20), kgo.DisableClientMetrics())
	k.admin = kadm.NewClient(k.client)
	return err
}

// Close stops and removes a cluster that StartKafka made.
func (k *Kafka) Close() error {
	if k.client != nil {
		k.client.Close()
	}
	if k.dir == "" {
		return nil
	}
	if _, err := script("kafka", nil, "stop", k.dir); err != nil {
		return err
	}
	return os.RemoveAll(k.dir)
}

// Restart shuts a broker down, or kills it, and starts it again. It returns once
// every replica has caught up, so that the next restart leaves two in sync.
func (k *Kafka) Restart(ctx context.Context, broker int, kill bool) error {
	if kill {
		if _, err := script("kafka", nil, "kill", k.dir, strconv.Itoa(broker)); err != nil {
			return err
		}
	}
	if _, err := script("kafka", nil, "restart", k.dir, strconv.Itoa(broker)); err != nil {
		return err
	}
	return k.awaitReplicas(ctx)
}

// Crash kills every broker, and starts them again after d.
func (k *Kafka) Crash(ctx context.Context, d time.Duration) error {
	if _, err := script("kafka", nil, "stop", k.dir); err != nil {
		return err
	}
	await.Sleep(ctx, d)
	errs := make([]error, len(k.Brokers))
	var starting sync.WaitGroup // none is ready before most of them run
	for i := range errs {
		starting.Go(func() { _, errs[i] = script("kafka", nil, "restart", k.dir, strconv.Itoa(i+1)) })
	}
	starting.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return k.awaitReplicas(ctx)
}

func (k *Kafka) awaitReplicas(ctx context.Context) error {
	return retry(ctx, "waiting for replicas", func(ctx context.Context) error {
		m, err := k.admin.Metadata(ctx)
		m.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s-%d is not in sync", p.Topic, p.Partition)
			}
		})
		return err
	})
}

// MoveCoordinators gives every group another coordinator, by giving each
// partition of the offsets topic another leader.
func (k *Kafka) MoveCoordinators(ctx context.Context) error {
	var before kadm.PartitionDetails
	return retry(ctx, "moving coordinators", func(ctx context.Context) error {
		m, err := k.admin.Metadata(ctx, offsetsTopic)
		if err = errors.Join(err, m.Topics.Error()); err != nil {
			return err
		}
		now := m.Topics[offsetsTopic].Partitions
		if before == nil {
			before = now
		}
		var moves kadm.AlterPartitionAssignmentsReq
		var set kadm.TopicsSet
		for n, p := range now {
			if i := slices.Index(p.Replicas, p.Leader); p.Leader == before[n].Leader {
				moves.Assign(offsetsTopic, n, slices.Concat(p.Replicas[i+1:], p.Replicas[:i+1]))
				set.Add(offsetsTopic, n)
			}
		}
		if set == nil {
			return nil
		}
		_, err1 := k.admin.AlterPartitionAssignments(ctx, moves)
		_, err2 := k.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, set)
		return errors.Join(errors.New("the leaders have not changed"), err1, err2)
	})
}

// CreateTopic creates a topic, and waits until its partitions answer.
func (k *Kafka) CreateTopic(ctx context.Context, name string, partitions int32) error {
	return retry(ctx, "creating "+name, func(ctx context.Context) error {
		if _, err := k.admin.CreateTopic(ctx, partitions, -1, nil, name); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		_, err := k.ends(ctx, name)
		return err
	})
}

// DeleteTopics tries once to delete topics.
func (k *Kafka) DeleteTopics(ctx context.Context, names ...string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = k.admin.DeleteTopics(ctx, names...)
}
