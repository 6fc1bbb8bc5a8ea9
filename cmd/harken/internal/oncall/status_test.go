package oncall

import (
	"fmt"
	"testing"
	"time"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// A script writes the control topic of the group billing.
type script struct {
	*control.State
	t    *testing.T
	next int64
}

func newScript(t *testing.T) *script { return &script{State: control.NewState("billing"), t: t} }

func (s *script) write(key, value []byte) {
	expect.NoError(s.t, s.Apply(&listener.Record{Offset: s.next, Key: key, Value: value}))
	s.next++
}

func (s *script) order(o control.Order) {
	o.Key.Group = "billing"
	s.write(o.Key.Encode(), o.Encode())
}

func (s *script) report(pod string, age time.Duration, r control.Report) {
	r.At = now.Add(-age)
	s.write(control.ReportKey("billing", pod), r.Encode())
}

func parked(partition int32, offset int64) control.Hold {
	return control.Hold{Topic: "orders", Partition: partition, Offset: offset, Reason: control.Parked}
}

func holding(holds ...control.Hold) control.Report { return control.Report{Holds: holds} }

func places(s Status) (all []string) {
	for _, h := range s.Holds {
		all = append(all, fmt.Sprintf("%d@%d in %s", h.Partition, h.Offset, h.Pod))
	}
	return all
}

func TestAnOrderNamesTheLivePodsThatCarriedItOut(t *testing.T) {
	s := newScript(t)
	s.order(control.Order{ID: "p", Key: control.Key{Kind: control.Pause}})
	s.order(control.Order{ID: "w", Key: control.Key{Kind: control.Workers}, Workers: 2})
	for offset, age := range []time.Duration{spentShown, time.Hour} {
		key := control.Key{Kind: control.Skip, Topic: "orders", Partition: new(int32(0)), Offset: new(int64(offset))}
		s.order(control.Order{ID: "s", Key: key, Spent: &control.Spent{Pod: "gone", At: now.Add(-age)}})
	}
	s.report("b", control.StaleAfter, control.Report{Orders: []string{"p"}})
	s.report("a", 0, control.Report{Orders: []string{"p", "withdrawn"}})
	s.report("dead", control.StaleAfter+time.Second, control.Report{Orders: []string{"p", "w"}, Holds: []control.Hold{parked(0, 1)}})

	status := ContentsOf(s.State).Status(Progress{}, now)
	var orders []string
	for _, o := range status.Orders {
		orders = append(orders, fmt.Sprint(o.Order, o.Pods))
	}
	expect.List(t, "the orders", orders, "skip orders-0 offset 1 [gone]", "pause everything [a b]", "workers 2 []")
	expect.List(t, "the holds", places(status))
	if len(status.Pods) != 2 || len(status.Silent) != 1 || status.Silent[0].Pod != "dead" {
		t.Errorf("got the pods %v, and the silent %v", status.Pods, status.Silent)
	}
}

func TestTheLatestReportOfAPartitionIsBelieved(t *testing.T) {
	s := newScript(t)
	s.report("killed", 10*time.Second, holding(parked(1, 5), parked(1, 6), parked(2, 3)))
	s.report("new", time.Second, holding(parked(1, 9), parked(1, 5), parked(0, 7)))
	expect.List(t, "the holds", places(ContentsOf(s.State).Status(Progress{}, now)), "0@7 in new", "1@5 in new", "1@9 in new", "2@3 in killed")
}

func TestInAShareGroupTheLatestReportOfARecordIsBelieved(t *testing.T) {
	s := newScript(t)
	s.report("a", 10*time.Second, holding(parked(1, 5), parked(1, 6)))
	s.report("b", time.Second, holding(parked(1, 9), parked(1, 5)))
	expect.List(t, "the holds", places(ContentsOf(s.State).Status(Progress{Share: true}, now)), "1@5 in b", "1@6 in a", "1@9 in b")
}

func TestAHoldThatTheCommitHasPassedIsLeftOut(t *testing.T) {
	s := newScript(t)
	s.report("a", 0, holding(parked(0, 4), parked(0, 5), parked(1, 0), control.Hold{Topic: "orders", Partition: 2, Offset: -1, Reason: control.Refused}))
	committed := map[listener.TopicPartition]int64{{Topic: "orders"}: 5, {Topic: "orders", Partition: 2}: 5}
	expect.List(t, "the holds", places(ContentsOf(s.State).Status(Progress{Committed: committed}, now)), "0@5 in a", "1@0 in a", "2@-1 in a")
}
