package main

import (
	"fmt"
	"strings"
	"sync"
)

// A timeline is one partition's deliveries and commits. The handler and
// OnCommit write to it from different goroutines.
type timeline struct {
	mu        sync.Mutex
	events    []string
	committed int64
	exposed   int64 // the most records that were delivered and not yet committed
}

func (t *timeline) deliver(offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, fmt.Sprint(offset))
	t.exposed = max(t.exposed, offset+1-t.committed)
}

func (t *timeline) commit(offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, fmt.Sprintf("[%d]", offset))
	t.committed = offset
}

func (t *timeline) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.events, " ")
}
