package cluster

import (
	"context"
	"sync"

	"github.com/harken/harken/internal/driver"
)

// maxReads is the most reads at a time. Further ones wait.
const maxReads = 12

// readers lends out the clients that read records, and makes one only when none is idle.
type readers struct {
	lent chan struct{} // has a value for each client that is in use

	mu   sync.Mutex
	idle []driver.Consumer
}

func newReaders() *readers { return &readers{lent: make(chan struct{}, maxReads)} }

// take returns a client, which the caller must put back.
func (rs *readers) take(ctx context.Context, connect func() (driver.Consumer, error)) (driver.Consumer, error) {
	select {
	case rs.lent <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if reader := rs.popIdle(); reader != nil {
		return reader, nil
	}
	reader, err := connect()
	if err != nil {
		<-rs.lent
	}
	return reader, err
}

func (rs *readers) popIdle() (reader driver.Consumer) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if last := len(rs.idle) - 1; last >= 0 {
		reader, rs.idle = rs.idle[last], rs.idle[:last]
	}
	return reader
}

// put takes a client back. One that has failed may never deliver again, and is closed.
func (rs *readers) put(reader driver.Consumer, sound bool) {
	defer func() { <-rs.lent }()
	if !sound {
		closeConsumer(reader)
		return
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.idle = append(rs.idle, reader)
}

func (rs *readers) close() {
	for reader := rs.popIdle(); reader != nil; reader = rs.popIdle() {
		closeConsumer(reader)
	}
}
