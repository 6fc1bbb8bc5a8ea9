// Package oncall gives orders to a group through its control topic, and reads the answers.
package oncall

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// lookInterval is the time between looks for an answer.
const lookInterval = 100 * time.Millisecond

// A Topic is one group's view of a control topic, as last read.
type Topic struct {
	*control.State

	cluster     *cluster.Cluster
	name, group string
	partitions  []listener.TopicPartition
	next        map[int32]int64
	// passedOver counts the records that could not be understood, and lastPassedOver says why for the last.
	passedOver     int
	lastPassedOver error
}

// Open reads a control topic to its end.
func Open(ctx context.Context, c *cluster.Cluster, group, name string) (*Topic, error) {
	ps, err := c.ChoosePartitions(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	t := &Topic{State: control.NewState(group), cluster: c, name: name, group: group, partitions: ps, next: map[int32]int64{}}
	return t, t.refresh(ctx)
}

// refresh reads what has been written since the last read.
func (t *Topic) refresh(ctx context.Context) error {
	spans, err := t.cluster.Spans(ctx, t.partitions)
	for i := 0; err == nil && i < len(spans); i++ {
		s := spans[i]
		s.First = max(s.First, t.next[s.Partition])
		if err = t.cluster.Read(ctx, s, t.apply); err == nil {
			t.next[s.Partition] = s.End
		}
	}
	return err
}

func (t *Topic) apply(m driver.Message) error {
	if err := t.Apply(recordOf(m)); err != nil {
		t.passedOver++
		t.lastPassedOver = fmt.Errorf("partition %d offset %d: %w", m.Partition, m.Offset, err)
	}
	return nil
}

func recordOf(m driver.Message) *listener.Record {
	return &listener.Record{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Timestamp: m.Timestamp, Key: m.Key, Value: m.Value}
}

// complete makes o an order to the topic's group, given now by someone.
func (t *Topic) complete(o control.Order, by string) (control.Order, error) {
	o.Key.Group, o.ID, o.By, o.At = t.group, strings.ToLower(rand.Text()[:10]), by, time.Now().UTC()
	if o.Key.Kind == control.Skip {
		o.Key.Name = o.ID
	}
	o.RawKey = o.Key.Encode()
	inForce := t.Orders()
	if len(inForce) >= control.MaxOrders && !slices.ContainsFunc(inForce, func(old control.Order) bool { return slices.Equal(old.RawKey, o.RawKey) }) {
		return o, fmt.Errorf("%d orders are in force, which is the limit; withdraw some", control.MaxOrders)
	}
	return o, o.Check()
}

// A Change gives some orders and withdraws others.
type Change struct {
	Give, Withdraw []control.Order
	// Keep, in place of those, are orders that are in force already. Only their answer is awaited.
	Keep []control.Order
}

// Empty reports whether c names no order.
func (c Change) Empty() bool { return len(c.Give)+len(c.Withdraw)+len(c.Keep) == 0 }

// An Answer says who has carried out a Change.
type Answer struct {
	Pods []string
	// Lingering are the pods that still report an order that has been withdrawn.
	Lingering []string
	// Complete says that no further pod is expected to answer.
	Complete bool
	// Needless says that a pod found the record of a skip finished already.
	Needless bool
}

// Explain says in a sentence what a means for c. status names where the operator can see the orders in force.
func (a Answer) Explain(c Change, status string) string {
	pods, withdrawn := strings.Join(a.Pods, ", "), len(c.Withdraw) > 0
	switch {
	case withdrawn && !a.Complete:
		return fmt.Sprintf("withdrawn, but there is no answer yet from %s; a pod that has died gives none", strings.Join(a.Lingering, ", "))
	case withdrawn && pods == "":
		return "withdrawn; no running pod had carried it out"
	case withdrawn && c.Withdraw[0].Key.Kind == control.Skip:
		return fmt.Sprintf("withdrawn too late: %s had skipped the record already", pods)
	case withdrawn:
		return "withdrawn in " + pods
	case a.Needless:
		return fmt.Sprintf("nothing was skipped: %s found the record finished already", pods)
	case a.Complete:
		return "carried out by " + pods
	case pods == "":
		return "nobody has carried it out yet; it stays in force, and " + status + " shows who does"
	}
	return fmt.Sprintf("carried out by %s; the other pods have not answered yet, so see %s", pods, status)
}

// Write writes c to the topic, and returns a function that tells the answer so far.
func (t *Topic) Write(ctx context.Context, c Change) (answer func() Answer, err error) {
	members, err := t.cluster.Members(ctx, t.group)
	if err != nil {
		return nil, err
	}
	if len(c.Keep) > 0 {
		return func() Answer { return t.given(c.Keep, len(members)) }, nil
	}
	var records []delivery.Outgoing
	for _, o := range c.Give {
		records = append(records, delivery.Outgoing{Topic: t.name, Partition: delivery.AnyPartition, Key: o.RawKey, Value: o.Encode()})
	}
	for _, o := range c.Withdraw {
		records = append(records, delivery.Outgoing{Topic: t.name, Partition: delivery.AnyPartition, Key: o.RawKey})
	}
	var obeying []string // the pods that had carried out what is withdrawn
	for _, r := range t.Reports() {
		if !r.Stale(time.Now()) && slices.ContainsFunc(c.Withdraw, r.HasCarriedOut) {
			obeying = append(obeying, r.Pod)
		}
	}
	// Once the request is out, the operator needs to hear its answer.
	if err := t.cluster.Send(context.WithoutCancel(ctx), records); err != nil {
		return nil, fmt.Errorf("writing to %q, which may yet succeed; see 'harken status': %w", t.name, err)
	}
	if len(c.Give) == 0 {
		return func() Answer { return t.withdrawn(c.Withdraw, obeying) }, nil
	}
	return func() Answer { return t.given(c.Give, len(members)) }, nil
}

// given answers for orders to a group that has so many members.
func (t *Topic) given(orders []control.Order, members int) (a Answer) {
	for _, o := range t.Spent() {
		if o.ID == orders[0].ID {
			return Answer{Pods: []string{o.Spent.Pod}, Complete: true, Needless: !o.Spent.CarriedOut}
		}
	}
	for _, r := range t.Reports() {
		if !slices.ContainsFunc(orders, func(o control.Order) bool { return !r.HasCarriedOut(o) }) {
			a.Pods, members = append(a.Pods, r.Pod), members-r.Members
		}
	}
	a.Complete = len(a.Pods) > 0 && (members <= 0 || orders[0].Key.Kind == control.Skip)
	return a
}

func (t *Topic) withdrawn(orders []control.Order, obeying []string) (a Answer) {
	reports := t.Reports()
	for _, pod := range obeying {
		if slices.ContainsFunc(reports, func(r control.Report) bool { return r.Pod == pod && slices.ContainsFunc(orders, r.HasCarriedOut) }) {
			a.Lingering = append(a.Lingering, pod)
		} else {
			a.Pods = append(a.Pods, pod)
		}
	}
	a.Complete = len(a.Lingering) == 0
	return a
}

// Await reads on until the answer is complete or the time is up, and returns it as it then is.
func (t *Topic) Await(ctx context.Context, answer func() Answer, wait time.Duration) (Answer, error) {
	for deadline := time.Now().Add(wait); ; {
		err := t.refresh(ctx)
		if a := answer(); err != nil || a.Complete || time.Now().After(deadline) {
			return a, err
		}
		select {
		case <-ctx.Done():
			return Answer{}, ctx.Err()
		case <-time.After(lookInterval):
		}
	}
}
