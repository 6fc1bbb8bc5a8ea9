package control

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/listener"
)

const (
	// MaxOrders is the most orders that may be in force for one group.
	MaxOrders = 1_000
	// maxRecord is the most bytes of key and value that are looked at.
	maxRecord = 512 << 10
	// keptSpent is how many spent skips a State remembers.
	keptSpent = 100
)

// A State is what a control topic holds for one group. It is for one goroutine at a time.
type State struct {
	group   string
	read    map[int32]place // the last record of each partition
	count   int             // of the orders so far
	orders  map[string]numbered
	spent   []Order
	reports map[string]Report
}

type place struct {
	offset int64
	latest time.Time // of all the partition's timestamps
}

type numbered struct {
	Order
	number int
}

// NewState returns the state of an empty topic.
func NewState(group string) *State {
	return &State{group: group, read: map[int32]place{}, orders: map[string]numbered{}, reports: map[string]Report{}}
}

// Recreated reports whether r shows that the topic has been deleted and created again: it
// has an offset that has been read, and is newer than all that was read. The caller must
// then go on with a new State.
func (s *State) Recreated(r *listener.Record) bool {
	last, ok := s.read[r.Partition]
	return ok && r.Offset <= last.offset && r.Timestamp.After(last.latest)
}

// Apply takes in the topic's next record. A record that it has seen before, or that is for
// another group, changes nothing. Nor does one for which it returns an error.
func (s *State) Apply(r *listener.Record) error {
	last, ok := s.read[r.Partition]
	if ok && r.Offset <= last.offset {
		return nil
	}
	if last.offset = r.Offset; r.Timestamp.After(last.latest) {
		last.latest = r.Timestamp
	}
	s.read[r.Partition] = last

	if size := len(r.Key) + len(r.Value); size > maxRecord {
		return fmt.Errorf("it has %d bytes, and the limit is %d", size, maxRecord)
	}
	var key Key
	if err := json.Unmarshal(r.Key, &key); err != nil || key.Group == "" {
		return errors.New(`its key is not a JSON object with a "group" and a "kind"`)
	}
	switch {
	case key.Group != s.group:
		return nil
	case key.Kind == reportKind:
		return s.applyReport(key.Name, r.Value)
	case r.Value == nil:
		delete(s.orders, string(r.Key))
		return nil
	}
	return s.applyOrder(key, r.Key, r.Value)
}

func (s *State) applyReport(pod string, value []byte) error {
	if value == nil {
		delete(s.reports, pod)
		return nil
	}
	report, err := decode[Report](value)
	if err == nil {
		report.Pod = pod
		s.reports[pod] = report
	}
	return err
}

func (s *State) applyOrder(key Key, rawKey, value []byte) error {
	o, err := decode[Order](value)
	o.Key, o.RawKey = key, slices.Clone(rawKey)
	if err = cmp.Or(err, o.Check()); err != nil {
		return err
	}
	_, replaces := s.orders[string(rawKey)]
	switch {
	case o.Spent != nil:
		delete(s.orders, string(rawKey))
		s.spent = append(s.spent[max(len(s.spent)+1-keptSpent, 0):], o)
	case !replaces && len(s.orders) >= MaxOrders:
		return fmt.Errorf("%d orders are in force, which is the limit; withdraw some", MaxOrders)
	default:
		s.count++
		s.orders[string(rawKey)] = numbered{o, s.count}
	}
	return nil
}

// decode returns an error that quotes nothing of value, which anyone may have written.
func decode[T Order | Report](value []byte) (v T, err error) {
	var head version
	switch err := json.Unmarshal(value, &head); {
	case err != nil || head.Version < 1:
		return v, errors.New(`its value is not a JSON object with a "version"`)
	case head.Version > Version:
		return v, fmt.Errorf("its version is %d, and this release reads up to %d; upgrade it", head.Version, Version)
	}
	err = json.Unmarshal(value, &v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return v, fmt.Errorf("its field %q is of the wrong type or out of range", wrong.Field)
	} else if err != nil {
		return v, errors.New("it has a time that is not in the form of RFC 3339")
	}
	return v, nil
}

// Orders returns the orders in force, in the order in which they were read.
func (s *State) Orders() []Order {
	var orders []Order
	for _, o := range slices.SortedFunc(maps.Values(s.orders), func(a, b numbered) int { return a.number - b.number }) {
		orders = append(orders, o.Order)
	}
	return orders
}

// Spent returns the latest skips that have been spent, oldest first.
func (s *State) Spent() []Order { return slices.Clone(s.spent) }

// Reports returns the pods' reports, stale ones too, sorted by pod.
func (s *State) Reports() []Report {
	return slices.SortedFunc(maps.Values(s.reports), func(a, b Report) int { return cmp.Compare(a.Pod, b.Pod) })
}
