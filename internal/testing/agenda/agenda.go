// Package agenda runs the events of a simulation in the order of their times.
package agenda

import (
	"container/heap"
	"time"
)

// An Agenda is the events that are yet to run. The zero value is empty.
type Agenda struct {
	events events
	added  int
}

// Add schedules run. Events of one time run in the order in which they were added.
func (a *Agenda) Add(at time.Duration, run func()) {
	a.added++
	heap.Push(&a.events, &event{at, a.added, run})
}

// Empty reports whether no event is left.
func (a *Agenda) Empty() bool { return len(a.events) == 0 }

// Next removes the earliest event, and returns it with its time.
func (a *Agenda) Next() (at time.Duration, run func()) {
	e := heap.Pop(&a.events).(*event)
	return e.at, e.run
}

type event struct {
	at  time.Duration
	seq int
	run func()
}

type events []*event

func (es events) Len() int      { return len(es) }
func (es events) Swap(i, j int) { es[i], es[j] = es[j], es[i] }
func (es events) Less(i, j int) bool {
	return es[i].at < es[j].at || es[i].at == es[j].at && es[i].seq < es[j].seq
}
func (es *events) Push(x any) { *es = append(*es, x.(*event)) }
func (es *events) Pop() any {
	last := (*es)[len(*es)-1]
	*es = (*es)[:len(*es)-1]
	return last
}
