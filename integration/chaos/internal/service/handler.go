package service

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/integration/chaos/internal/journal"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/pgstore"
)

const (
	slowWork = 200 * time.Millisecond
	// deliveryLimit is Kafka's default for how often a share group delivers a record.
	deliveryLimit = 5
)

var errPlanned = errors.New("a planned failure")

// A handler is the container's handler, batch handler and recoverer.
type handler struct {
	Spec
	recorder *recorder
	pool     *pgxpool.Pool
}

func (h *handler) Handle(ctx context.Context, r *listener.Record) error {
	return h.handle(ctx, h.recorder.current(), r)
}

func (h *handler) HandleBatch(ctx context.Context, rs []*listener.Record) error {
	ts := h.recorder.current()
	for i, r := range rs {
		if err := h.handle(ctx, ts, r); err != nil {
			return listener.FailedAt(i, err)
		}
	}
	return nil
}

func (h *handler) Recover(ctx context.Context, f errorhandler.Failure) error {
	ts := h.recorder.current()
	if err := ctx.Err(); err != nil {
		return err
	}
	spent := h.Shares() && f.Record.Attempt >= deliveryLimit && !errors.Is(f.Err, errPlanned)
	if spent {
		h.note(journal.Spent, ts, f.Record)
	}
	if err := (errorhandler.DeadLetter{}).Recover(ctx, f); err != nil || spent {
		return err
	}
	h.note(journal.Handled, ts, f.Record)
	return nil
}

// note journals a record under its place in the group's own topic. Of its
// deliveries from the retry topic, which belong to no tenure, only the end counts.
func (h *handler) note(kind journal.Kind, ts tenures, r *listener.Record) {
	if r.Topic != h.Name {
		if ts = nil; kind == journal.Began {
			return
		}
	}
	origin, offset := r.Origin()
	h.recorder.note(kind, ts, origin.Partition, offset)
}

func (h *handler) handle(ctx context.Context, ts tenures, r *listener.Record) error {
	if err := ctx.Err(); err != nil { // if it has not ended, ts is this call's
		return err
	}
	id, err := strconv.Atoi(string(r.Value))
	if err != nil {
		return errorhandler.Stop(err)
	}
	h.note(journal.Began, ts, r)

	var failure error
	if h.IsPoison(id) {
		failure = errorhandler.Permanent(errPlanned)
	} else if h.isFlaky(id) && r.Attempt <= max(1, len(h.retryDelays())) {
		failure = errPlanned
	}
	if h.EarlyAcks && failure == nil {
		_ = r.Ack()
	}
	work(h.Work)
	if h.isSlow(id) {
		time.Sleep(slowWork)
	}
	// A transaction has to undo what a failed call did. Without one that would
	// count as a repeat, where only those that come of kills are of interest.
	if failure == nil || h.ExactlyOnce {
		failure = errors.Join(failure, h.apply(ctx, id, r))
	}
	if failure != nil {
		return failure
	}
	h.note(journal.Handled, ts, r)
	// The hooks journal what makes an ack fail: a failed commit or a lost partition.
	switch {
	case h.LateAcks:
		time.AfterFunc(rand.N(20*h.Work), func() {
			h.note(journal.Acked, ts, r)
			_ = r.Ack()
		})
	case h.AckMode == ackmode.Manual || h.AckMode == ackmode.ManualImmediate:
		_ = r.Ack()
	}
	return nil
}

// work takes mean on average. No sleep is shorter than a millisecond or so.
func work(mean time.Duration) {
	if mean >= time.Millisecond {
		time.Sleep(rand.N(2 * mean))
	} else if rand.N(time.Millisecond) < mean {
		time.Sleep(time.Millisecond)
	}
}

func (h *handler) apply(ctx context.Context, id int, r *listener.Record) error {
	switch h.Job {
	case Pipeline:
		return listener.Send(ctx, listener.Message{Topic: h.Name + "-out", Key: r.Key, Value: r.Value})
	case Ledger:
		exec := h.pool.Exec
		if h.ExactlyOnce {
			exec = pgstore.Tx(ctx).Exec
		}
		_, err := exec(ctx, `insert into `+pgx.Identifier{h.Name}.Sanitize()+` as a values ($1, 1, $2) on conflict (account)
			do update set payments = a.payments + 1, balance = a.balance + $2`, string(r.Key), id+1)
		return err
	}
	return nil
}
