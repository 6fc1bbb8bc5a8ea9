package spring_test

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math/big"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// produced is the timestamp of every source record, here and in the Java program.
var produced = time.UnixMilli(1_700_000_000_000)

var refusals = map[string]kafkatest.ErrorCode{
	"retriable": kafkatest.CoordinatorLoadInProgress,
	"rebalance": kafkatest.RebalanceInProgress,
}

// A twin plays one scenario on Harken, as Run.java does on Spring.
type twin struct {
	t            *testing.T
	scenario     scenario
	spring       outcome
	bed          *testbed.Bed
	topic, group string
	trace        *trace
	gate         *gate // nil if the records are there from the start
}

func newTwin(t *testing.T, s scenario, spring outcome) *twin {
	bed := testbed.New(t)
	w := &twin{t: t, scenario: s, spring: spring, bed: bed, group: bed.Name()}
	w.topic = bed.Topic(len(s.Records), "retention.ms=-1")
	w.trace = &trace{source: w.topic}
	if len(s.Records) > 1 && len(s.Committed) == 0 && len(s.RetryDelays) == 0 {
		w.gate = newGate(bed)
	} else {
		for p := range s.Records {
			w.fill(p)
		}
	}
	if s.Recoverer == "deadLetter" {
		bed.CreateTopic(w.topic+"-dlt", len(s.Records))
	}
	for p, offset := range s.Committed {
		bed.SetCommitted(w.group, w.topic, int32(p[0]-'A'), offset, "")
	}
	for _, why := range s.RefuseCommits {
		bed.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: refusals[why], Times: 1})
	}
	return w
}

func (w *twin) fill(partition int) {
	r := kafkatest.Record{
		Partition: int32(partition), Timestamp: produced, Key: []byte("key"), Value: []byte("value"),
		Headers: listener.Headers{{Key: "tenant", Value: []byte("north")}},
	}
	w.bed.Produce(w.topic, slices.Repeat([]kafkatest.Record{r}, w.scenario.Records[partition])...)
}

// play returns the trace. Of want it uses only how many events come before each
// step from outside, to know how long to wait.
func (w *twin) play(want []string) []string {
	s := &script{t: w.t, scenario: w.scenario, trace: w.trace, used: map[int]int{}, delivered: map[string]*listener.Record{}}
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	s.container, s.stop = newContainer(w.t, w.config(s)), cancel
	running.Go(func() {
		if err := s.container.Run(ctx); err != nil {
			w.t.Logf("Run: %v", err)
			w.trace.add(w.topic, "gave-up")
		}
	})
	if w.gate != nil {
		w.fillBehindGate(s.container)
	}
	w.fillRetryTopic(s.container)

	stopBystander := func() {}
	for _, step := range w.scenario.Then {
		w.mark(w.topic, "("+strings.ReplaceAll(step, " ", ":")+")", want)
		if step == "rebalance" {
			stopBystander = w.joinBystander()
		} else if err := s.perform(step, nil); err != nil {
			w.t.Errorf("%s: %v", step, err)
		}
	}
	if len(w.scenario.RetryDelays) > 0 {
		w.mark(afterAll, "(end)", want)
	} else {
		w.mark(w.topic, "(end)", want)
	}
	cancel()
	running.Wait()
	stopBystander()
	return w.events()
}

func (w *twin) config(script *script) container.Config {
	s := w.scenario
	cfg := baseConfig(w.t, w.bed, w.topic, w.group)
	cfg.AckMode, cfg.AckCount, cfg.AckTime = s.AckMode, s.AckCount, millis(s.AckTime)
	cfg.MaxPollRecords = s.MaxPoll
	cfg.ErrorHandler = policy(script)
	cfg.CreateTopics = true
	if s.Reset != "default" {
		cfg.Properties["auto.offset.reset"] = cmp.Or(s.Reset, "earliest")
	}
	if s.Transactions {
		cfg.TransactionalID = w.bed.Name()
	}
	switch {
	case s.Batch:
		cfg.BatchHandler = script
	case s.Spring["intercept"]:
		cfg.Handler = listener.Filter(func(*listener.Record) bool { return false })(script)
	default:
		cfg.Handler = script
	}
	if w.gate != nil {
		w.gate.install(&cfg)
	}
	cfg.Hooks.OnRevoked = func(context.Context, []container.TopicPartition) error {
		if events := w.events(); slices.Contains(events, "(rebalance)") && !slices.Contains(events, "(end)") {
			w.trace.add(w.topic, "revoked")
		}
		return nil
	}
	return cfg
}

func policy(script *script) errorhandler.Policy {
	s := script.scenario
	p := errorhandler.Policy{
		Attempts: s.Attempts,
		BackOff:  func() backoff.BackOff { return backoff.NewConstantBackOff(millis(s.BackOff)) },
	}
	for _, d := range s.RetryDelays {
		p.RetryTopics.Delays = append(p.RetryTopics.Delays, millis(d))
	}
	switch {
	case len(s.RetryDelays) > 0:
		p.Recover = errorhandler.DeadLetter{}
	case s.Recoverer != "stop" && s.Recoverer != "default":
		p.Recover = script
	}
	return p
}

// fillRetryTopic waits until the retry topic is being read, so that joining its
// group uses up none of the delay.
func (w *twin) fillRetryTopic(c *container.ListenerContainer) {
	if len(w.scenario.Waiting) == 0 {
		return
	}
	topic := w.topic + "-retry"
	awaitStatus(w.t, c, "the retry topic to be assigned", func(p container.PartitionStatus) bool { return p.Topic == topic })
	var records []kafkatest.Record
	for _, name := range slices.Sorted(maps.Keys(w.scenario.Waiting)) {
		due := time.Now().UnixMilli() + w.scenario.Waiting[name]
		records = append(records, kafkatest.Record{
			Partition: int32(name[0] - 'A'), Key: []byte("key"), Value: []byte("value"),
			Headers: listener.Headers{{Key: attemptsHeader, Value: []byte{0, 0, 0, 2}}, {Key: dueHeader, Value: big.NewInt(due).Bytes()}},
		})
	}
	w.bed.Produce(topic, records...)
}

// joinBystander adds a member that reads another topic, so that the group
// rebalances and nothing moves.
func (w *twin) joinBystander() (stop func()) {
	cfg := baseConfig(w.t, w.bed, w.bed.Topic(1), w.group)
	cfg.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil })
	_, stopAndWait := start(w.t, cfg)
	return func() {
		if err := stopAndWait(); err != nil {
			w.t.Errorf("the second member: %v", err)
		}
	}
}

// mark adds the marker once there are as many events as want has before it. If
// they do not come, the comparison of the traces shows which are missing.
func (w *twin) mark(topic, marker string, want []string) {
	deadline := time.Now().Add(testbed.Patience / 2)
	for len(w.events()) < slices.Index(want, marker) && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(300 * time.Millisecond) // gives an event too many the chance to show
	w.trace.add(topic, marker)
}

// events takes commits only from the groups that Spring used, each for its own
// topic, so that a group with another name leaves a gap in the trace.
func (w *twin) events() []string {
	groups := map[string]string{"t": "g"}
	maps.Copy(groups, w.spring.Groups)
	var commits []kafkatest.Commit
	for topic, group := range groups {
		for _, c := range w.bed.Commits(w.group + group[1:]) {
			if slices.ContainsFunc(c.Offsets, func(o kafkatest.Offset) bool { return o.Topic == w.topic+topic[1:] }) {
				commits = append(commits, c)
			}
		}
	}
	return w.trace.merge(commits)
}

func baseConfig(t *testing.T, bed *testbed.Bed, topic, group string) container.Config {
	return container.Config{
		Brokers:      bed.Addrs(),
		Group:        group,
		Topics:       []string{topic},
		DrainTimeout: 2 * time.Second, // some scenarios never ack
		Properties:   kafkatest.Properties(kafkatest.Eager),
		Logger:       slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

func newContainer(t *testing.T, cfg container.Config) *container.ListenerContainer {
	t.Helper()
	c, err := container.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// start runs a container until the test ends or stop is called, which returns Run's error.
func start(t *testing.T, cfg container.Config) (c *container.ListenerContainer, stop func() error) {
	t.Helper()
	c = newContainer(t, cfg)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- c.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { _ = stop() })
	return c, stop
}
