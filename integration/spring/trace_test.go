package spring_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// afterAll stands in for the topic of an event that follows those of every topic.
const afterAll = "~"

type event struct {
	topic string
	time  time.Time
	text  string
}

// A trace holds what the handler, the recoverer and the test did. Commits are
// not taken on Harken's word: they are merged in from the broker's side.
type trace struct {
	source string

	mu     sync.Mutex
	events []event
}

func (tr *trace) add(topic, text string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.events = append(tr.events, event{topic, time.Now(), text})
}

// name gives "B1" for offset 1 of the second partition, or "retry:B1" on a retry topic.
func (tr *trace) name(topic string, partition int32, offset int64) string {
	name := fmt.Sprintf("%c%d", 'A'+partition, offset)
	if suffix, ok := strings.CutPrefix(topic, tr.source+"-"); ok {
		return suffix + ":" + name
	}
	return name
}

// merge returns the events and commits in the order of time, topic by topic:
// each topic has a consumer of its own, and they do not wait for each other.
func (tr *trace) merge(commits []kafkatest.Commit) []string {
	tr.mu.Lock()
	events := slices.Clone(tr.events)
	tr.mu.Unlock()
	for _, c := range commits {
		events = append(events, event{c.Offsets[0].Topic, c.Time, tr.describe(c)})
	}
	slices.SortStableFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), a.time.Compare(b.time))
	})
	texts := make([]string, len(events))
	for i, e := range events {
		texts[i] = e.text
	}
	return texts
}

func (tr *trace) describe(c kafkatest.Commit) string {
	var offsets []string
	for _, o := range c.Offsets {
		name := tr.name(o.Topic, o.Partition, o.Offset)
		if testbed.Marks(o) != "" {
			name += "+"
		}
		offsets = append(offsets, name)
	}
	slices.Sort(offsets)
	kind, refused := "C", ""
	if c.TransactionalID != "" {
		kind = "T"
	}
	if !c.Accepted() {
		refused = "!"
	}
	return kind + "{" + strings.Join(offsets, ",") + "}" + refused
}

// shared drops the seeks and aborts from a trace of Spring's. They are its means
// of delivering a record again, where Harken keeps the record in memory.
func shared(trace string) []string {
	return slices.DeleteFunc(strings.Fields(trace), func(e string) bool {
		return e == "abort" || strings.HasPrefix(e, "S(")
	})
}
