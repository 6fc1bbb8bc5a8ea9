package dlt

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
)

// A batch is sent, and its progress committed, at either of these sizes. It is
// the most that a replay can repeat after being killed.
const (
	batchLetters = cluster.SendSize
	batchBytes   = 4 << 20
)

// A replayRun is one preview or one execution of a Replay.
type replayRun struct {
	cluster  *cluster.Cluster
	observer Observer
	asGroup  string
	history  *deadletter.History

	filter   deadletter.Filter // that is being replayed
	progress *progress         // of filter; nil in a preview

	partitions map[string]int // of each source topic met
	batch      []deadletter.Letter
	bytes      int           // in batch
	sending    *startedBatch // the batch before it, or nil
	counts     Counts
	readAtZero int64 // counts.Read, less the offset in the partition that is being read
}

func (r *replayRun) partition(ctx context.Context, s cluster.Span) error {
	r.readAtZero = r.counts.Read - s.First
	begun := false
	err := r.cluster.Read(ctx, s, func(m driver.Message) error {
		r.reached(m.Offset)
		l := deadletter.Read(m)
		if r.counts.Seen.Add(l); !r.due(l) {
			return nil
		}
		if err := r.checkSource(ctx, l); err != nil {
			return errors.Join(r.flush(ctx), err)
		}
		// Send nothing until it is clear that progress can be recorded.
		if r.progress != nil && !begun {
			if err := r.progress.commit(ctx, l, l.Offset); err != nil {
				return err
			}
			begun = true
		}
		r.batch, r.bytes = append(r.batch, l), r.bytes+len(l.Key)+len(l.Value)+len(l.Exception.Stack)
		if len(r.batch) < batchLetters && r.bytes < batchBytes {
			return nil
		}
		return r.flush(ctx)
	})
	if err == nil {
		err = r.flush(ctx)
	}
	sent, sendErr := r.await()
	if err = errors.Join(err, sendErr, r.report(sent)); err == nil {
		r.counts.Read = r.readAtZero + s.End
	}
	return err
}

// reached tells the observer that the partition has been dealt with up to an offset.
func (r *replayRun) reached(offset int64) {
	r.counts.Read = r.readAtZero + offset
	r.observer.Progressed(r.counts)
}

// due reports whether l is to be sent, and counts a selected letter that is not.
func (r *replayRun) due(l deadletter.Letter) bool {
	switch {
	case !r.filter.Match(l):
	case l.Origin.Topic == "":
		r.passOver(l, NoSource)
	case r.history.Covers(l):
		r.counts.Already++
	case l.Group == "" && r.asGroup == "":
		r.passOver(l, NoGroup)
	default:
		return true
	}
	return false
}

func (r *replayRun) passOver(l deadletter.Letter, why Defect) {
	r.counts.Unusable++
	r.observer.PassedOver(l, why)
}

// checkSource counts the partitions of l's source, and so finds a missing topic
// before it can fail a batch half way.
func (r *replayRun) checkSource(ctx context.Context, l deadletter.Letter) error {
	if r.partitions[l.Origin.Topic] > 0 {
		return nil
	}
	ps, err := r.cluster.Partitions(ctx, l.Origin.Topic)
	if err != nil {
		return fmt.Errorf("the source of partition %d offset %d: %w", l.Partition, l.Offset, err)
	}
	r.partitions[l.Origin.Topic] = len(ps)
	return nil
}

// A startedBatch is a batch whose sending has begun.
type startedBatch struct {
	letters []deadletter.Letter
	result  chan error // gets one value, once the letters are sent and that is recorded
}

// flush starts to send the batch, so that the next can be read meanwhile. It first
// waits until the batch before is recorded: no more than one may ever be repeated.
func (r *replayRun) flush(ctx context.Context) error {
	batch := r.batch
	r.batch, r.bytes = make([]deadletter.Letter, 0, batchLetters), 0
	var records []delivery.Outgoing
	for i := 0; r.progress != nil && i < len(batch); i++ {
		l := batch[i]
		records = append(records, l.Replay(cmp.Or(l.Group, r.asGroup), r.partitions[l.Origin.Topic]))
	}
	sent, err := r.await()
	if err = cmp.Or(err, ctx.Err()); err == nil && len(batch) > 0 {
		r.sending = r.start(ctx, batch, records)
	}
	return errors.Join(err, r.report(sent))
}

// start sends the records of a batch in the background. An interruption does not end that, and so
// causes no repeats.
func (r *replayRun) start(ctx context.Context, batch []deadletter.Letter, records []delivery.Outgoing) *startedBatch {
	f := &startedBatch{letters: batch, result: make(chan error, 1)}
	if r.progress == nil {
		f.result <- nil
		return f
	}
	go func() {
		ctx, last := context.WithoutCancel(ctx), batch[len(batch)-1]
		err := r.cluster.Send(ctx, records)
		if err == nil {
			err = r.progress.commit(ctx, last, last.Offset+1)
		}
		f.result <- err
	}()
	return f
}

// await waits for the batch that is being sent, if there is one, and returns its letters.
func (r *replayRun) await() ([]deadletter.Letter, error) {
	f := r.sending
	if f == nil {
		return nil, nil
	}
	r.sending = nil
	if err := <-f.result; err != nil {
		first, last := f.letters[0], f.letters[len(f.letters)-1]
		return nil, fmt.Errorf("partition %d offsets %d to %d, which the next run may repeat: %w", first.Partition, first.Offset, last.Offset, err)
	}
	return f.letters, nil
}

// report counts letters that have been sent, and tells the observer.
func (r *replayRun) report(sent []deadletter.Letter) error {
	for _, l := range sent {
		r.counts.Sent++
		if err := r.observer.Sent(l); err != nil {
			return err
		}
	}
	if len(sent) > 0 {
		r.reached(sent[len(sent)-1].Offset + 1)
	}
	return nil
}
