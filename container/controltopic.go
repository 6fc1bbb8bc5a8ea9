package container

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/listener"
)

// A controlTopic follows the orders in Config.ControlTopic, with a container of its own
// that has no group, and runs the reporter that answers them. A nil controlTopic is that
// of a Config without one.
type controlTopic struct {
	settings *settings
	sender   delivery.Sender
	log      *logging.Logger
	life     context.Context // ends at close
	endLife  context.CancelFunc
	tasks    sync.WaitGroup

	mu       sync.Mutex // taken before that of the controls
	state    *control.State
	caughtUp bool // until then, orders that were later withdrawn would come and go
}

func newControlTopic(s *settings, sender delivery.Sender) *controlTopic {
	if s.ControlTopic == "" {
		return nil
	}
	t := &controlTopic{settings: s, sender: sender, log: logging.New(s.groupLog()), state: control.NewState(s.Group)}
	t.life, t.endLife = context.WithCancel(context.Background())
	return t
}

// open puts the topic's orders in force, and goes on following it until close.
func (t *controlTopic) open(ctx context.Context, cluster driver.Cluster) error {
	if t == nil {
		return nil
	}
	s := t.settings
	if err := t.prepare(ctx, cluster); err != nil {
		return err
	}
	reader, err := t.newReader()
	if err != nil {
		return err
	}
	t.tasks.Go(func() { t.follow(reader) })
	ctx, cancel := context.WithTimeout(ctx, 2*s.StartTimeout) // one to connect, and one to read
	defer cancel()
	if err := reader.WaitCaughtUp(ctx); err != nil {
		return fmt.Errorf("ControlTopic %q could not be read to its end, so a pause might be missed: %w", s.ControlTopic, errors.Unwrap(err))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.caughtUp = true
	t.applyOrders()
	return nil
}

// prepare sees that the topic exists, and warns if the broker would delete its orders.
func (t *controlTopic) prepare(ctx context.Context, cluster driver.Cluster) error {
	s := t.settings
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	have, err := cluster.Topics(ctx, s.ControlTopic)
	switch {
	case err != nil:
		return fmt.Errorf("looking for ControlTopic %q: %w", s.ControlTopic, err)
	case have[s.ControlTopic] > 0:
	case !s.CreateTopics:
		return fmt.Errorf("ControlTopic %q does not exist; create it with cleanup.policy=compact, or set CreateTopics", s.ControlTopic)
	default:
		if err := cluster.CreateTopic(ctx, s.ControlTopic, 1, control.TopicConfig()); err != nil {
			return fmt.Errorf("creating ControlTopic %q: %w", s.ControlTopic, err)
		}
		return nil
	}
	// Reading a topic's settings takes a right that a consumer may well lack.
	if config, err := cluster.TopicConfig(ctx, s.ControlTopic); err == nil && config["cleanup.policy"] != "compact" {
		t.log.Warn("the broker will delete old orders, which then hold only in pods that have read them; set cleanup.policy=compact on the control topic",
			"topic", s.ControlTopic, "cleanup.policy", config["cleanup.policy"])
	}
	return nil
}

// newReader returns a container that gives the topic's records to HandleBatch.
func (t *controlTopic) newReader() (*ListenerContainer, error) {
	s := t.settings
	properties := maps.Clone(s.Properties)
	if id := properties["client.id"]; id != "" {
		properties["client.id"] = id + "-control"
	}
	return New(Config{
		Name: s.ControlTopic, Brokers: s.Brokers, GroupType: NoGroup, Topics: []string{s.ControlTopic}, BatchHandler: t,
		Driver: s.Driver, Properties: properties, OAuthToken: s.OAuthToken,
		StartTimeout: s.StartTimeout, CommitTimeout: s.CommitTimeout, MaxInFlightBytes: 4 << 20,
		Logger:         logging.AtLeast(slog.LevelWarn, t.log.Logger),
		TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: noop.NewMeterProvider(),
	})
}

// follow runs reader, and another whenever one fails, until close.
func (t *controlTopic) follow(reader *ListenerContainer) {
	backOff := failure.Exponential(time.Second, 30*time.Second)
	for {
		err := reader.Run(t.life)
		if t.life.Err() != nil {
			return
		}
		t.log.Limited(slog.LevelError, "cannot read the control topic; the last orders stay in force", err)
		if !await.Sleep(t.life, backOff.NextBackOff()) {
			return
		}
		// If none can be made now, the old reader's Run returns an error at once, and so leads back here.
		if next, err := t.newReader(); err == nil {
			reader = next
		}
	}
}

// HandleBatch takes in records of the topic.
func (t *controlTopic) HandleBatch(_ context.Context, records []*listener.Record) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range records {
		if t.state.Recreated(r) {
			t.log.Warn("the control topic has been deleted and created again; its old orders no longer hold")
			t.state = control.NewState(t.settings.Group)
		}
		if err := t.state.Apply(r); err != nil {
			t.log.Limited(slog.LevelWarn, "passing over a record of the control topic", err, logging.At(r.TopicPartition(), r.Offset)...)
		}
	}
	if t.caughtUp {
		t.applyOrders()
	}
	return nil
}

// applyOrders puts the state's orders in force. t.mu must be held.
func (t *controlTopic) applyOrders() {
	added, removed := t.settings.controls.setOrders(t.state.Orders())
	for _, o := range removed {
		t.log.Info("order no longer in force", "order", o.String(), "id", o.ID)
	}
	for _, o := range added {
		t.log.Info("order in force", "order", o.String(), "id", o.ID, "by", o.By)
	}
}

func (t *controlTopic) reports() []control.Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.Reports()
}

// report has the members' trouble and the orders that they have carried out written to
// the topic, until close.
func (t *controlTopic) report(members []groupMember) {
	if t != nil {
		r := newReporter(t.settings, t.sender, t.log, members, t.reports)
		t.tasks.Go(func() { r.run(t.life) })
	}
}

// close withdraws the container's report and stops reading. It returns by the deadline.
func (t *controlTopic) close(deadline time.Time) {
	if t != nil {
		t.endLife()
		waitUntil(deadline, t.tasks.Wait)
		t.log.Flush()
	}
}
