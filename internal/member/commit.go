package member

import (
	"fmt"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
)

// maxReports is how far commits may run ahead of a slow OnCommit.
const maxReports = 1024

// commitLoop is the goroutine that sends commits, one at a time, from Run's
// start until the stop is complete.
func (m *Member) commitLoop() {
	if m.cfg.Transactions != nil {
		defer m.cfg.Transactions.Close()
	}
	for {
		select {
		case <-m.background.Done():
			return
		case <-m.commitReady:
			m.commit()
		}
	}
}

func (m *Member) commit() {
	// The generation is read before the engine vouches for the partitions. If
	// they go in between, the transaction is fenced.
	var membership driver.Membership
	var err error
	if m.cfg.Transactions != nil {
		membership, err = m.cfg.Consumer.Membership()
	}
	m.mu.Lock()
	c := m.eng.TakeCommit()
	m.mu.Unlock()
	if c == nil {
		return
	}
	if err == nil {
		err = m.addMetadata(c.Offsets)
	}
	if err == nil {
		err = m.send(c, membership)
	}
	var refusal engine.Outcome
	if is[*driver.RefusedError](err) {
		refusal = m.classify(fmt.Errorf("the broker refused a record that was sent: %w", err))
	}
	m.lock()
	m.eng.Committed(err, refusal, m.now)
	behind := len(m.reports.jobs) >= maxReports
	m.unlock()
	if behind {
		m.await(func() bool { return len(m.reports.jobs) < maxReports || m.eng.Stopping() }, engine.Never)
	}
}

func (m *Member) addMetadata(offsets []driver.Offset) error {
	if m.cfg.CommitMetadata == nil {
		return nil
	}
	err := guard(func() error {
		for i, o := range offsets {
			offsets[i].Metadata = m.cfg.CommitMetadata(o.TopicPartition, o.Offset)
		}
		return nil
	})
	if err != nil {
		return &driver.Error{Class: driver.Misconfigured, Err: fmt.Errorf("CommitMetadata: %w", err)}
	}
	return nil
}

func (m *Member) send(c *engine.Commit, membership driver.Membership) (err error) {
	span := m.cfg.Telemetry.StartCommit(m.background, c.Offsets)
	defer func() { span.End(err) }()
	if m.cfg.Transactions == nil {
		return m.cfg.Consumer.Commit(m.background, c.Offsets)
	}
	return m.cfg.Transactions.Transact(m.background, driver.Transaction{Records: c.Records, Offsets: c.Offsets, Membership: membership})
}
