package transactions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 16) }

var errDeclined = errors.New("declined")

// A pipe is a transactional container's configuration with an output topic.
// Its handler sends each record's name, such as "A0", to the same partition there.
type pipe struct {
	*rig.Rig
	t          *testing.T
	partitions int
	out        string
	cfg        container.Config
}

// newPipe makes t parallel. The configs are the output topic's.
func newPipe(t *testing.T, partitions int, configs ...string) *pipe {
	t.Parallel()
	return pipeUnder(t, kafkatest.Eager, partitions, configs...)
}

func pipeUnder(t *testing.T, protocol kafkatest.Protocol, partitions int, configs ...string) *pipe {
	r := rig.New(t, partitions)
	r.Protocol = protocol
	p := &pipe{Rig: r, t: t, partitions: partitions, out: r.Topic(partitions, configs...), cfg: r.Config()}
	p.cfg.TransactionalID = "tx"
	p.cfg.CommitTimeout = time.Minute
	p.cfg.Properties["transaction.timeout.ms"] = "60000"
	p.cfg.ErrorHandler.BackOff = func() backoff.BackOff { return backoff.NewConstantBackOff(time.Millisecond) }
	p.handle(p.send)
	return p
}

func (p *pipe) handle(h listener.HandlerFunc) { p.cfg.Handler, p.cfg.BatchHandler = p.Handler(h), nil }

func (p *pipe) handleBatches(h listener.BatchHandlerFunc) {
	p.cfg.Handler, p.cfg.BatchHandler = nil, p.BatchHandler(h)
}

// handleEach has h called for each record, of a batch if batch is set.
func (p *pipe) handleEach(batch bool, h listener.HandlerFunc) {
	if !batch {
		p.handle(h)
		return
	}
	p.handleBatches(func(ctx context.Context, rs []*listener.Record) error {
		for i, r := range rs {
			if err := h(ctx, r); err != nil {
				return listener.FailedAt(i, err)
			}
		}
		return nil
	})
}

// batchesOf makes the first batch wait until it has n records.
func (p *pipe) batchesOf(n int) { p.cfg.MaxPollRecords, p.cfg.BatchWait = n, 2*time.Second }

// holdCommits leaves finished records uncommitted until something forces a commit.
func (p *pipe) holdCommits() { p.cfg.AckMode, p.cfg.AckTime = ackmode.Time, time.Hour }

// static gives every container the same transactional id, so that each aborts
// what the one before left open.
func (p *pipe) static() { p.cfg.Properties["group.instance.id"] = "pod" }

// sibling creates the source topic's dead-letter or retry topic.
func (p *pipe) sibling(suffix string, configs ...string) string {
	topic := p.Source + suffix
	p.CreateTopic(topic, p.partitions, configs...)
	p.t.Cleanup(func() { p.DeleteTopic(topic) })
	return topic
}

func (p *pipe) deadLetters(attempts int, configs ...string) string {
	p.cfg.ErrorHandler.Attempts, p.cfg.ErrorHandler.Recover = attempts, errorhandler.DeadLetter{}
	return p.sibling("-dlt", configs...)
}

func name(r *listener.Record) string { return rig.Name(r.Partition, r.Offset) }

func (p *pipe) message(r *listener.Record) listener.Message {
	return listener.Message{Topic: p.out, Partition: &r.Partition, Key: r.Key, Value: []byte(name(r))}
}

func (p *pipe) send(ctx context.Context, r *listener.Record) error {
	return listener.Send(ctx, p.message(r))
}

// fill adds n records to each partition, over five keys.
func (p *pipe) fill(n int) (stored []kafkatest.Record) {
	var records []kafkatest.Record
	for partition := range int32(p.partitions) {
		for i := range n {
			records = append(records, kafkatest.Record{Partition: partition, Key: fmt.Append(nil, "k", i%5), Value: fmt.Append(nil, i)})
		}
	}
	return p.Produce(p.Source, records...)
}

// finish waits until every partition is committed up to offset, and stops run.
func (p *pipe) finish(run *rig.Run, offset int64) {
	p.t.Helper()
	for partition := range int32(p.partitions) {
		p.WaitOffset(partition, offset)
	}
	run.Stop()
}

// waitFinished waits for n deliveries, and until partition 0 has none unfinished.
func (p *pipe) waitFinished(run *rig.Run, n int) {
	p.t.Helper()
	p.WaitDelivered(n)
	run.WaitStatus(p.Partition(0), "every record to finish", func(s container.PartitionStatus) bool { return s.InFlight == 0 })
}

// want checks the values that a read_committed consumer finds in a topic.
func (p *pipe) want(topic, values string) []kafkatest.Record {
	p.t.Helper()
	want := strings.Fields(values)
	records := p.WaitRecords(topic, len(want))
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("%s holds %.20q, want %.20q", topic, got, want)
	}
	return records
}

// wantOnce checks that the output names each of inputs once, in the order promised.
func (p *pipe) wantOnce(inputs []kafkatest.Record, ordering container.Ordering) {
	p.t.Helper()
	lanes := func(records []kafkatest.Record, value func(kafkatest.Record) string) map[string][]string {
		byLane := map[string][]string{}
		for _, r := range records {
			lane := map[container.Ordering]string{container.ByKey: string(r.Key), container.Unordered: value(r)}[ordering]
			lane = fmt.Sprint(r.Partition, "/", lane)
			byLane[lane] = append(byLane[lane], value(r))
		}
		return byLane
	}
	outputs := p.WaitRecords(p.out, len(inputs))
	if len(outputs) != len(inputs) {
		p.t.Errorf("%d outputs for %d inputs", len(outputs), len(inputs))
	}
	got := lanes(outputs, func(r kafkatest.Record) string { return string(r.Value) })
	for lane, want := range lanes(inputs, func(r kafkatest.Record) string { return rig.Name(r.Partition, r.Offset) }) {
		if !slices.Equal(got[lane], want) {
			p.t.Errorf("lane %s has %v, want %v", lane, got[lane], want)
		}
	}
}

// wantOffset checks the committed offset of partition 0.
func (p *pipe) wantOffset(want int64) {
	p.t.Helper()
	if want >= 0 {
		p.WaitOffset(0, want)
	}
	if got := p.Committed(p.Group, p.Source, 0).Offset; got != want {
		p.t.Errorf("the committed offset is %d, want %d", got, want)
	}
}

// wantCalls checks the handler's calls, as in "[A0 A1] [A1#2]", where #2 is an attempt.
func (p *pipe) wantCalls(want string) {
	p.t.Helper()
	var calls []string
	for _, d := range p.Deliveries() {
		var names []string
		for _, r := range d.Records {
			names = append(names, strings.TrimSuffix(fmt.Sprint(name(r), "#", r.Attempt), "#1"))
		}
		if d.Batch {
			names = []string{fmt.Sprint(names)}
		}
		calls = append(calls, names...)
	}
	if got := strings.Join(calls, " "); got != want {
		p.t.Errorf("the calls were %s, want %s", got, want)
	}
}

func eachHandler(t *testing.T, test func(t *testing.T, batch bool)) {
	t.Parallel()
	t.Run("record", func(t *testing.T) { test(t, false) })
	t.Run("batch", func(t *testing.T) { test(t, true) })
}
