package franz

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

// transactions implements [sending.Transactions]. franz-go 1.22.4 commits offsets
// in a transaction only from a client that is the group's member too, and ends a
// transaction only if it has produced (we know of no report). So the requests for
// offsets are our own, and so is the EndTxn that franz-go would leave out.
type transactions struct {
	client  *client
	id      string
	timeout time.Duration

	// mustReopen is set once franz-go's state may differ from the broker's.
	mustReopen atomic.Bool

	// These are about the open transaction.
	producerID  int64
	epoch       int16
	hasRecords  atomic.Bool
	offsets     *offsetsRequest // nil if it has none
	commitAsked bool
}

// An offsetsRequest goes on when its caller gives up, so that an abort can wait for it.
type offsetsRequest struct {
	done chan struct{}
	err  error // read once done is closed
}

func (t *transactions) options(p properties) []kgo.Opt {
	// From the next versions on, every EndTxn raises the epoch (KIP-890). franz-go
	// would not learn of it after one of ours, and be fenced.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	return []kgo.Opt{
		kgo.TransactionalID(t.id), kgo.TransactionTimeout(t.timeout), kgo.MaxVersions(versions),
		kgo.ConcurrentTransactionsBackoff(max(p.millis(0, "retry.backoff.ms"), time.Millisecond)),
	}
}

func (t *transactions) Init(ctx context.Context) error {
	err := t.repeat(ctx, func() error {
		_, _, err := t.client.ProducerID(ctx)
		return err
	})
	if driver.CodeOf(err) != 0 && ctx.Err() == nil { // franz-go would not ask again
		return sending.Ending(err)
	}
	return err
}

func (t *transactions) Begin(ctx context.Context) (err error) {
	t.hasRecords.Store(false)
	t.offsets, t.commitAsked = nil, false
	// The id is known, so neither call makes a request.
	if t.producerID, t.epoch, err = t.client.ProducerID(context.WithoutCancel(ctx)); err == nil {
		err = t.client.BeginTransaction()
	}
	if err != nil {
		return sending.Ending(describe("", err))
	}
	return nil
}

func (t *transactions) SendOffsets(ctx context.Context, offsets []driver.Offset, m driver.Membership) error {
	own, ok := m.(membership)
	if !ok {
		return sending.ErrForeignMembership
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = t.id, t.producerID, t.epoch, own.group
	commit := t.offsetCommit(offsets, own)
	r := &offsetsRequest{done: make(chan struct{})}
	t.offsets = r
	go func() {
		defer close(r.done)
		r.err = t.inTime(func(ctx context.Context) error { return t.commitOffsets(ctx, add, commit) })
	}()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return t.client.connections.GaveUp("wait for the broker", ctx.Err(), nil)
	}
}

// offsetCommit returns a request that the broker refuses unless m is current.
func (t *transactions) offsetCommit(offsets []driver.Offset, m membership) *kmsg.TxnOffsetCommitRequest {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = t.id, t.producerID, t.epoch
	req.Group, req.Generation, req.MemberID, req.InstanceID = m.group, m.generation, m.memberID, m.instanceID
	byTopic := map[string][]kmsg.TxnOffsetCommitRequestTopicPartition{}
	for _, o := range offsets {
		byTopic[o.Topic] = append(byTopic[o.Topic], kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: o.Partition, Offset: o.Offset, LeaderEpoch: o.Epoch, Metadata: &o.Metadata,
		})
	}
	for topic, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	return req
}

func (t *transactions) commitOffsets(ctx context.Context, add *kmsg.AddOffsetsToTxnRequest, commit *kmsg.TxnOffsetCommitRequest) error {
	err := t.repeat(ctx, func() error {
		resp, err := add.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	if err != nil {
		return err
	}
	return t.repeat(ctx, func() error {
		resp, err := commit.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return fmt.Errorf("topic %q partition %d: %w", topic.Topic, p.Partition, err)
				}
			}
		}
		return nil
	})
}

func (t *transactions) Commit(caller context.Context) error {
	t.commitAsked = true
	// By then the broker has ended the transaction one way or the other, and a new
	// client can find out which.
	ctx, cancel := context.WithTimeout(caller, 3*t.timeout)
	defer cancel()
	var err error
	if t.offsets != nil && !t.hasRecords.Load() {
		err = t.endTxn(ctx, true)
	}
	if err == nil {
		err = describe("", t.client.EndTransaction(ctx, kgo.TryCommit))
	}
	switch code := driver.CodeOf(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil && caller.Err() == nil:
		return sending.UnknownOutcome(sending.Overdue(err))
	case ctx.Err() != nil, code == 0, code == driver.InvalidTxnState, code.Class().EndsClient():
		return sending.UnknownOutcome(err)
	}
	// The abort will fail if the commit took effect after all. franz-go refuses to
	// send it, and to go on afterwards.
	t.mustReopen.Store(true)
	return err
}

func (t *transactions) Abort() error {
	if t.offsets != nil {
		if <-t.offsets.done; driver.ClassOf(t.offsets.err) == driver.ClientFailed { // unanswered
			return t.offsets.err
		}
	}
	return t.inTime(func(ctx context.Context) error {
		if err := t.client.AbortBufferedRecords(ctx); err != nil {
			return describe("", err)
		}
		// Before a commit, this code means that the broker has no transaction to abort.
		if err := t.endTxn(ctx, false); err != nil && (driver.CodeOf(err) != driver.InvalidTxnState || t.commitAsked) {
			return err
		}
		// franz-go has to forget the transaction too. It may repeat the abort, which is harmless.
		if t.mustReopen.Load() || t.client.EndTransaction(ctx, kgo.TryAbort) != nil {
			return sending.ErrReopen
		}
		return nil
	})
}

func (t *transactions) endTxn(ctx context.Context, commit bool) error {
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = t.id, t.producerID, t.epoch, commit
	return t.repeat(ctx, func() error {
		resp, err := req.RequestWith(ctx, t.client)
		switch {
		case err != nil:
			return err
		case !commit && resp.ErrorCode == kerr.UnknownServerError.Code:
			return errors.New("the coordinator failed to abort") // without the code, it is tried again
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
}

// inTime gives f as long as a transaction may last. If that is not enough, the
// error ends the client.
func (t *transactions) inTime(f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(t.client.Context(), t.timeout)
	defer cancel()
	err := f(ctx)
	switch {
	case err == nil || ctx.Err() == nil || errors.Is(err, sending.ErrReopen):
		return err
	case t.client.Context().Err() != nil:
		return errClosed
	}
	return sending.Overdue(err)
}

// repeat makes a request until a coordinator has given its last word, or ctx ends.
func (t *transactions) repeat(ctx context.Context, request func() error) error {
	wait := backOff(5*time.Millisecond, 500*time.Millisecond)
	var last error
	for failures := 1; ctx.Err() == nil; failures++ {
		raw := request()
		if codeOf(raw) == driver.InvalidProducerEpoch { // a coordinator's older name for it
			raw = kerr.ProducerFenced
		}
		err := describe("", raw)
		passes := codeOf(raw) == 0 || kerr.IsRetriable(raw) || errors.Is(raw, kerr.ConcurrentTransactions)
		if err == nil || !passes || driver.ClassOf(err) != driver.Retriable {
			return err
		}
		if t.client.Context().Err() != nil {
			return errClosed
		}
		if !errors.Is(raw, ctx.Err()) {
			last = err
		}
		await.Sleep(ctx, wait(failures)) // the loop looks at ctx
	}
	return t.client.connections.GaveUp("wait for the coordinator", ctx.Err(), last)
}
