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
	offsets, err := t.cluster.Offsets(ctx, t.group)
	progress := Progress{Committed: make(map[listener.TopicPartition]int64, len(offsets.Committed)), Share: len(offsets.Unfinished) > 0}
	for p, o := range offsets.Committed {
		progress.Committed[p] = o.Offset
	}
	if err == nil && len(offsets.Committed) == 0 { // a share group has none until it finishes a record
		progress.Share, _ = t.cluster.IsShareGroup(ctx, t.group) // without an answer, the reports are still worth showing
	}
	return ContentsOf(t.State).Status(progress, time.Now()), err
}

// Progress is what the brokers say of a group.
type Progress struct {
	Committed map[listener.TopicPartition]int64
	// Share says that it is a share group, in which several pods hold records of one partition.
	Share bool
}

// Contents are a copy of what a control topic holds for a group. Any goroutine may read them.
type Contents struct {
	orders, spent []control.Order
	reports       []control.Report
}

// ContentsOf copies a state.
func ContentsOf(s *control.State) Contents { return Contents{s.Orders(), s.Spent(), s.Reports()} }

// Status describes a group that has come so far.
func (c Contents) Status(progress Progress, now time.Time) (s Status) {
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
	s.Holds = holdsOf(s.Pods, progress)
	return s
}

// holdsOf leaves out what is out of date, since a pod that has died still has its report. A commit
// that has passed the record shows that. So does a later report of what only one pod can have:
// the partition or, in a share group, the record.
func holdsOf(reports []control.Report, progress Progress) (holds []Hold) {
	type claim struct {
		listener.TopicPartition
		offset int64
	}
	reportedBy := map[claim]string{}
	for _, r := range slices.SortedFunc(slices.Values(reports), func(a, b control.Report) int { return b.At.Compare(a.At) }) {
		for _, h := range r.Holds {
			c := claim{TopicPartition: listener.TopicPartition{Topic: h.Topic, Partition: h.Partition}}
			if progress.Share {
				c.offset = h.Offset
			}
			reportedBy[c] = cmp.Or(reportedBy[c], r.Pod)
			if commit, ok := progress.Committed[c.TopicPartition]; reportedBy[c] == r.Pod && (!ok || commit <= h.Offset || h.Reason == control.Refused) {
				holds = append(holds, Hold{h, r.Pod})
			}
		}
	}
	slices.SortStableFunc(holds, func(a, b Hold) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	return holds
}
