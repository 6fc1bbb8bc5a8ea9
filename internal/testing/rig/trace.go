package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A Delivery is the start of one handler call.
type Delivery struct {
	Time    time.Time
	Records []*listener.Record
	Batch   bool
}

// Handler records each delivery and then calls h. Nil succeeds.
func (r *Rig) Handler(h listener.HandlerFunc) listener.Handler {
	return listener.HandlerFunc(func(ctx context.Context, rec *listener.Record) error {
		r.record(false, rec)
		if h == nil {
			return nil
		}
		return h(ctx, rec)
	})
}

// BatchHandler is [Rig.Handler] for batches.
func (r *Rig) BatchHandler(h listener.BatchHandlerFunc) listener.BatchHandler {
	return listener.BatchHandlerFunc(func(ctx context.Context, rs []*listener.Record) error {
		r.record(true, rs...)
		if h == nil {
			return nil
		}
		return h(ctx, rs)
	})
}

func (r *Rig) record(batch bool, rs ...*listener.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliveries = append(r.deliveries, Delivery{time.Now(), rs, batch})
	r.count += len(rs)
}

// Deliveries returns the calls that have started, in order.
func (r *Rig) Deliveries() []Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.deliveries)
}

// Delivered returns the records of [Rig.Deliveries], repeats included.
func (r *Rig) Delivered() (rs []*listener.Record) {
	for _, d := range r.Deliveries() {
		rs = append(rs, d.Records...)
	}
	return rs
}

// WaitDelivered waits until [Rig.Delivered] has at least n records, and returns them.
func (r *Rig) WaitDelivered(n int) []*listener.Record {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprintf("%d deliveries", n), func() bool { return r.Count() >= n })
	return r.Delivered()
}

// Count is the length of [Rig.Delivered], and cheap enough to poll.
func (r *Rig) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

// Offsets returns the offsets delivered from a partition of the rig's topic, in order of delivery.
func (r *Rig) Offsets(p int32) (offsets []int64) {
	for _, rec := range r.Delivered() {
		if rec.TopicPartition() == r.Partition(p) {
			offsets = append(offsets, rec.Offset)
		}
	}
	return offsets
}

// Trace returns the deliveries and the group's commit requests in the order in
// which they happened, as in "A0 [A1 B0] C{A2,B1}". A1 is offset 1 of partition
// 0, brackets are a batch, and C{} is one request. In it "+" marks an offset
// with metadata, and a "!" after it a request that was refused or never answered.
func (r *Rig) Trace() string {
	type event struct {
		at   time.Time
		text string
	}
	var events []event
	for _, d := range r.Deliveries() {
		names := make([]string, len(d.Records))
		for i, rec := range d.Records {
			names[i] = Name(rec.Partition, rec.Offset)
		}
		text := strings.Join(names, " ")
		if d.Batch {
			text = "[" + text + "]"
		}
		events = append(events, event{d.Time, text})
	}
	for _, c := range r.Commits(r.Group) {
		events = append(events, event{c.Time, commitText(c)})
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })
	texts := make([]string, len(events))
	for i, e := range events {
		texts[i] = e.text
	}
	return strings.Join(texts, " ")
}

// CommitTrace is [Rig.Trace] without the deliveries.
func (r *Rig) CommitTrace() string {
	var texts []string
	for _, c := range r.Commits(r.Group) {
		texts = append(texts, commitText(c))
	}
	return strings.Join(texts, " ")
}

// Name is a partition and offset as [Rig.Trace] writes them.
func Name(partition int32, offset int64) string { return fmt.Sprintf("%c%d", 'A'+partition, offset) }

func commitText(c kafkatest.Commit) string {
	names := make([]string, len(c.Offsets))
	for i, o := range c.Offsets {
		if names[i] = Name(o.Partition, o.Offset); testbed.Marks(o) != "" {
			names[i] += "+"
		}
	}
	text := "C{" + strings.Join(names, ",") + "}"
	if !c.Accepted() {
		text += "!"
	}
	return text
}
