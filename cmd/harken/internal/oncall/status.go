package oncall

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/listener"
)

// spentShown is how long a skip that is spent stays in a Status.
const spentShown = 24 * time.Hour

// A Status is what a control topic says of a group.
type Status struct {
	Orders []OrderStatus // those in force, after the skips that were spent lately
	Holds  []Hold        // by partition and offset
	// Pods are the reports that are believed, and Silent those that are too old for that.
	Pods, Silent []control.Report
}

// An OrderStatus is an order, and the pods that have carried it out.
type OrderStatus struct {
	control.Order
	Pods []string
}

// A Hold is what holds up a partition in a pod.
type Hold struct {
	control.Hold
	Pod string `json:"pod"`
}

// State says whether the order is in force or spent.
func (o OrderStatus) State() string {
	switch {
	case o.Spent == nil:
		return "in force"
	case o.Spent.CarriedOut:
		return "spent"
	}
	return "spent, not needed"
}

// Status describes the group now.
func (t *Topic) Status(ctx context.Context) (Status, error) {
	commits, err := t.cluster.Committed(ctx, t.group)
	committed := make(map[listener.TopicPartition]int64, len(commits))
	for p, o := range commits {
		committed[p] = o.Offset
	}
	return ContentsOf(t.State).Status(committed, time.Now()), err
}

// Contents are a copy of what a control topic holds for a group. Any goroutine may read them.
type Contents struct {
	orders, spent []control.Order
	reports       []control.Report
}

// ContentsOf copies a state.
func ContentsOf(s *control.State) Contents { return Contents{s.Orders(), s.Spent(), s.Reports()} }

// Status describes a group that has committed these offsets.
func (c Contents) Status(committed map[listener.TopicPartition]int64, now time.Time) (s Status) {
	for _, r := range c.reports {
		if r.Stale(now) {
			s.Silent = append(s.Silent, r)
		} else {
			s.Pods = append(s.Pods, r)
		}
	}
	for _, o := range c.spent {
		if now.Sub(o.Spent.At) < spentShown {
			s.Orders = append(s.Orders, OrderStatus{o, []string{o.Spent.Pod}})
		}
	}
	for _, o := range c.orders {
		status := OrderStatus{o, []string{}}
		for _, r := range s.Pods {
			if r.HasCarriedOut(o) {
				status.Pods = append(status.Pods, r.Pod)
			}
		}
		s.Orders = append(s.Orders, status)
	}
	// A pod that has died still has its report. A later one for the same partition, or a
	// commit that has passed the record, shows that it is out of date.
	reportedBy := map[listener.TopicPartition]string{}
	for _, r := range slices.SortedFunc(slices.Values(s.Pods), func(a, b control.Report) int { return b.At.Compare(a.At) }) {
		for _, h := range r.Holds {
			p := listener.TopicPartition{Topic: h.Topic, Partition: h.Partition}
			reportedBy[p] = cmp.Or(reportedBy[p], r.Pod)
			if commit, ok := committed[p]; reportedBy[p] == r.Pod && (!ok || commit <= h.Offset || h.Reason == control.Refused) {
				s.Holds = append(s.Holds, Hold{h, r.Pod})
			}
		}
	}
	slices.SortStableFunc(s.Holds, func(a, b Hold) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	return s
}
