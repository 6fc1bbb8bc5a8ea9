package member

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/failure"
)

// A committer is the goroutine that sends commits, one at a time, from Run's
// start until the stop is complete.
type committer struct {
	*shared
	sink   sink
	caller *call.Caller
	hooks  *hookRunner
}

func (c *committer) run() {
	defer c.sink.close()
	for stopped := false; ; c.commit() {
		c.mon.await(func(e *engine.Engine) bool {
			stopped = e.Stopped()
			return stopped || e.CommitReady() && (e.Stopping() || !c.hooks.onCommitIsBehind())
		}, clock.Never)
		if stopped {
			return
		}
	}
}

func (c *committer) commit() {
	send := c.sink.prepareCommit()
	var r *commit.Request
	var last bool
	c.mon.read(func(e *engine.Engine, _ clock.Time) { r, last = e.TakeCommit(), e.HandingOver() })
	if r == nil {
		return
	}
	if last && c.cfg.CommitMetadata != nil {
		c.resetRecreated(r.Offsets)
	}
	userErr := c.addMetadata(r.Offsets)
	err := userErr
	if err == nil && c.cfg.CommitMetadata != nil {
		err = c.checkStillOwned()
	}
	if err == nil {
		err = send(c.life, r)
	}
	var refusal failure.Outcome
	if _, refused := errors.AsType[*driver.RefusedError](err); refused {
		refusal = c.caller.Classify(fmt.Errorf("the broker refused a record that was sent: %w", err))
	}
	c.mon.do(func(e *engine.Engine, now clock.Time) {
		if e.Committed(err, refusal, now); userErr != nil {
			e.Abort(userErr, now)
		}
	})
}

// checkStillOwned fails if a partition of the commit that was taken has been given up
// since, while its metadata was made. The next commit then carries the others.
func (c *committer) checkStillOwned() (err error) {
	c.mon.read(func(e *engine.Engine, _ clock.Time) {
		if e.CommittingGone() {
			err = errors.New("a partition was given up before its commit could be sent")
		}
	})
	return err
}

// resetRecreated puts the start of the topic in the place of each offset that
// belongs to an earlier topic of its name. The user's metadata leaves no room for
// the topic's id, and after a last commit nobody would notice.
func (c *committer) resetRecreated(offsets []driver.Offset) {
	ctx, cancel := context.WithTimeout(c.life, min(c.cfg.Engine.CommitTimeout/4, watchTimeout))
	defer cancel()
	var names []string
	for _, o := range offsets {
		names = append(names, o.Topic)
	}
	topics, _ := c.Consumer.DescribeTopics(ctx, distinct(names)...) // without an answer, the offsets stand
	for i, o := range offsets {
		if o.TopicID.Differs(topics[o.Topic].ID) {
			offsets[i].Offset, offsets[i].Epoch = 0, driver.None
		}
	}
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (c *committer) addMetadata(offsets []driver.Offset) error {
	if c.cfg.CommitMetadata == nil {
		return nil
	}
	err := call.Safely(func() error {
		for i, o := range offsets {
			offsets[i].Metadata = c.cfg.CommitMetadata(o.TopicPartition, o.Offset)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("CommitMetadata: %w", err)
	}
	return nil
}
