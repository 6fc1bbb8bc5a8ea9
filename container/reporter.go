package container

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/logging"
)

const (
	// reportEvery is the time between looks at the members.
	reportEvery = time.Second
	// leastHoldsGap is the least time between two reports that differ only in their holds.
	// Every pod reads every report, and in an outage all have news all the time.
	leastHoldsGap = 5 * time.Second
	// failingAfter is how long a record fails before that is reported.
	failingAfter = 3 * time.Second
	// lastReportTimeout bounds the write at a stop, which is only a courtesy.
	lastReportTimeout = 2 * time.Second
)

// A reporter writes a container's report to the control topic, and marks skips as spent.
type reporter struct {
	settings *settings
	sender   delivery.Sender
	log      *logging.Logger
	members  []groupMember
	reports  func() []control.Report // of all the group's pods
	pod      string

	written   control.Report // without its time
	writtenAt time.Time
	uncertain bool // the last write failed, and may yet have been stored
}

func newReporter(s *settings, sender delivery.Sender, log *logging.Logger, members []groupMember, reports func() []control.Report) *reporter {
	host, _ := os.Hostname() // without one, the name is only less telling
	// The random part tells apart the containers of one host, and a pod from its earlier self.
	pod := cmp.Or(host, "pod") + "/" + strings.ToLower(rand.Text()[:6])
	log.Info("reporting to the control topic", "topic", s.ControlTopic, "pod", pod)
	return &reporter{settings: s, sender: sender, log: log, members: members, reports: reports, pod: pod}
}

// run reports until ctx ends, and then withdraws the report.
func (r *reporter) run(ctx context.Context) {
	tick := time.NewTicker(reportEvery)
	defer tick.Stop()
	for ctx.Err() == nil {
		urgent := false
		select {
		case <-ctx.Done():
			continue
		case <-r.settings.controls.changed:
			urgent = true
		case <-tick.C:
			r.log.Tick()
		}
		r.write(ctx, r.settings.CommitTimeout, r.compose(), urgent)
	}
	r.write(context.WithoutCancel(ctx), lastReportTimeout, control.Report{}, true)
}

// write sends report if it is news, with the spent skips and the deletion of abandoned reports.
func (r *reporter) write(ctx context.Context, timeout time.Duration, report control.Report, urgent bool) {
	s, now := r.settings, time.Now()
	var records []delivery.Outgoing
	add := func(key, value []byte) {
		records = append(records, delivery.Outgoing{Topic: s.ControlTopic, Partition: delivery.AnyPartition, Key: key, Value: value})
	}
	orders, _, _ := s.controls.inForce()
	for _, o := range orders { // until the record is read back, which withdraws the order
		if o.skip != nil && o.skip.Spent() {
			o.Spent = &control.Spent{Pod: r.pod, At: now.UTC(), CarriedOut: o.skip.CarriedOut()}
			add(o.RawKey, o.Encode())
		}
	}
	for _, other := range r.reports() {
		if other.Pod != r.pod && now.Sub(other.At) > control.AbandonedAfter {
			add(control.ReportKey(s.Group, other.Pod), nil)
		}
	}
	due := r.due(report, urgent, now)
	if due {
		dated := report
		dated.At = now.UTC()
		add(control.ReportKey(s.Group, r.pod), dated.Encode())
	}
	if records == nil {
		return
	}
	sending, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := r.sender.Send(sending, records)
	if due {
		r.written, r.writtenAt, r.uncertain = report, now, err != nil
	}
	if err != nil && ctx.Err() == nil {
		r.log.Limited(slog.LevelWarn, "cannot write to the control topic, so `harken status` may be out of date", err, slog.String("topic", s.ControlTopic))
	}
}

func (r *reporter) due(report control.Report, urgent bool, now time.Time) bool {
	age := now.Sub(r.writtenAt)
	if bytes.Equal(report.Encode(), r.written.Encode()) {
		return r.uncertain || !report.Empty() && age >= control.Heartbeat
	}
	return urgent || age >= leastHoldsGap || len(report.Holds) == 0 || len(r.written.Holds) == 0
}

var holdReasons = [...]control.Reason{
	status.Parked: control.Parked, status.Refused: control.Refused, status.Running: control.Running,
	status.Unacked: control.Unacked, status.Failing: control.Failing,
}

// compose returns the container's report, without its time.
func (r *reporter) compose() control.Report {
	s := r.settings
	report := control.Report{Members: s.Concurrency}
	if s.ErrorHandler.RetryTopics.SameGroup {
		report.Members = len(r.members)
	}
	orders, _, _ := s.controls.inForce()
	for _, o := range orders {
		if o.skip == nil || o.skip.CarriedOut() && !o.skip.Spent() {
			report.Orders = append(report.Orders, o.ID)
		}
	}
	holds := r.holds()
	report.MoreHolds = max(len(holds)-control.MaxHolds, 0)
	for _, h := range holds[:len(holds)-report.MoreHolds] {
		hold := control.Hold{Topic: h.Topic, Partition: h.Partition, Offset: h.Offset, Reason: holdReasons[h.Reason], Since: h.since}
		if h.Err != nil {
			hold.Error = control.ErrorText(h.Err.Error(), h.Keys, h.Values)
		}
		report.Holds = append(report.Holds, hold)
	}
	report.BreakerOpen = s.controls.pacer.Outage() != nil
	return report
}

type datedHold struct {
	status.Hold
	since time.Time
}

// holds returns what has held up the members for long enough to be reported, the most pressing first.
func (r *reporter) holds() (holds []datedHold) {
	slow := r.settings.StuckAfter / 10
	after := [...]time.Duration{status.Running: slow, status.Unacked: slow, status.Failing: failingAfter}
	for _, m := range r.members {
		all, start := m.Holds()
		for _, h := range all {
			if since := start.Add(h.Since); h.Reason == status.Refused {
				holds = append(holds, datedHold{Hold: h})
			} else if time.Since(since) >= after[h.Reason] {
				holds = append(holds, datedHold{h, since.UTC().Truncate(time.Millisecond)})
			}
		}
	}
	slices.SortFunc(holds, func(a, b datedHold) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), a.since.Compare(b.since), comparePartitions(a.TopicPartition, b.TopicPartition), cmp.Compare(a.Offset, b.Offset))
	})
	return holds
}
