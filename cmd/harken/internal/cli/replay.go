package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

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

// terminalRows is how many letters a replay lists on a terminal.
const terminalRows = 20

type replayOptions struct {
	selection
	asGroup string
	execute bool
}

func (a *app) replayCommand() *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use:   "replay --topic TOPIC",
		Short: "Send dead letters back to their source topic",
		Long: `List the dead letters that a replay would send back to their source topic, and
with --execute send them. Each is marked for the group in which it failed, and
Harken containers of other groups pass over it. Other consumers do not.

A replay stops at the end that it saw when it began. It leaves out letters that
an earlier replay sent, whatever that one's filters were, so after an
interruption just run it again.`,
		Example: `  harken dlt replay --brokers localhost:9092 --topic orders-dlt --group billing
  harken dlt replay --config client.properties --topic orders-dlt --error timeout --execute`,
	}
	o.addFlags(cmd)
	cmd.Flags().BoolVar(&o.execute, "execute", false, "send the letters")
	cmd.Flags().StringVar(&o.asGroup, "as-group", "", "the `group` to mark letters for if they name none")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		r := replay{app: a, replayOptions: o, cluster: c, list: letterList{app: a}, partitions: map[string]int{}, reported: time.Now()}
		r.brief = isTerminal(a.stdout) && !a.json
		return r.run(ctx)
	}, "topic")
}

// A replay is one run of "dlt replay".
type replay struct {
	*app
	replayOptions
	cluster   *cluster.Cluster
	list      letterList
	brief     bool               // only terminalRows letters are listed
	committer *cluster.Committer // nil without --execute

	history         *deadletter.History
	group, metadata string         // under which progress is committed
	partitions      map[string]int // of each source topic met
	batch           []deadletter.Letter
	bytes           int           // in batch
	sending         *startedBatch // the batch before it, or nil
	span            cluster.Span  // that is being read

	seen                    census
	sent, already, unusable int
	offsets, offsetsRead    int64 // in all spans, and in those before span
	reported                time.Time
}

func (r *replay) run(ctx context.Context) (err error) {
	// The history, with the topic's id, comes first: if the topic is replaced later, no
	// progress is recorded for the new one.
	if r.history, err = r.selection.history(ctx, r.cluster); err != nil {
		return err
	}
	spans, err := r.spans(ctx, r.cluster)
	if err != nil {
		return err
	}
	covered := r.filter
	covered.OnlyWithGroup = r.asGroup == ""
	if r.group, r.metadata, err = (deadletter.Journal{Name: r.journal, Topic: r.topic}).Entry(covered, r.history.TopicID); err != nil {
		return err
	}
	for _, s := range spans {
		r.offsets += s.End - s.First
	}
	if r.execute {
		if r.committer, err = r.cluster.Committer(ctx, r.group); err != nil {
			return err
		}
		defer r.committer.Close()
	}
	r.note("warning: consumers of the source topic that are not Harken containers will see replayed records again")
	for i := 0; err == nil && i < len(spans); i++ {
		err = r.partition(ctx, spans[i])
		r.offsetsRead += spans[i].End - spans[i].First
	}
	err = errors.Join(err, r.list.flush())

	outcome := "replayed " + count(r.sent, "dead letter")
	if !r.execute {
		outcome = "nothing was changed; add --execute to replay " + count(r.sent, "dead letter")
	}
	if r.already > 0 {
		outcome += fmt.Sprintf(" (left out: %d replayed before)", r.already)
	}
	r.note("%s", outcome)
	switch {
	case err != nil && r.execute:
		r.note("the replay is not complete; run the command again to go on")
	case err == nil && r.unusable > 0 && r.seen.ordinary():
		return r.seen.wrongTopic(ctx, r.cluster, r.topic)
	case err == nil && r.unusable > 0:
		return fmt.Errorf("%s cannot be replayed, for the reasons above", count(r.unusable, "dead letter"))
	}
	return err
}

func (r *replay) partition(ctx context.Context, s cluster.Span) error {
	r.span = s
	begun := false
	err := r.cluster.Read(ctx, s, func(m driver.Message) error {
		r.showProgress(m.Offset)
		l := deadletter.Read(m)
		if r.seen.add(l); !r.due(l) {
			return nil
		}
		if err := r.checkSource(ctx, l); err != nil {
			return errors.Join(r.flush(ctx), err)
		}
		// Send nothing until it is clear that progress can be recorded.
		if r.execute && !begun {
			if err := r.commit(ctx, l, l.Offset); err != nil {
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
	return errors.Join(err, sendErr, r.report(sent))
}

// due reports whether l is to be sent, and counts a selected letter that is not.
func (r *replay) due(l deadletter.Letter) bool {
	switch {
	case !r.filter.Match(l):
	case l.Origin.Topic == "":
		r.passOver(l, "it does not name its source topic")
	case r.history.Covers(l):
		r.already++
	case l.Group == "" && r.asGroup == "":
		r.passOver(l, "it does not name the group in which it failed; give that with --as-group")
	default:
		return true
	}
	return false
}

func (r *replay) passOver(l deadletter.Letter, why string) {
	const mostNamed = 20
	if r.unusable++; r.unusable <= mostNamed {
		r.note("passing over partition %d offset %d: %s", l.Partition, l.Offset, why)
	}
}

// checkSource counts the partitions of l's source, and so finds a missing topic
// before it can fail a batch half way.
func (r *replay) checkSource(ctx context.Context, l deadletter.Letter) error {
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
func (r *replay) flush(ctx context.Context) error {
	batch := r.batch
	r.batch, r.bytes = make([]deadletter.Letter, 0, batchLetters), 0
	records := make([]delivery.Outgoing, len(batch))
	for i, l := range batch {
		records[i] = l.Replay(cmp.Or(l.Group, r.asGroup), r.partitions[l.Origin.Topic])
	}
	sent, err := r.await()
	if err = cmp.Or(err, ctx.Err()); err == nil && len(batch) > 0 {
		r.sending = r.start(ctx, batch, records)
	}
	return errors.Join(err, r.report(sent))
}

// start sends the records of a batch in the background. An interruption does not end that, and so
// causes no repeats.
func (r *replay) start(ctx context.Context, batch []deadletter.Letter, records []delivery.Outgoing) *startedBatch {
	f := &startedBatch{letters: batch, result: make(chan error, 1)}
	if !r.execute {
		f.result <- nil
		return f
	}
	go func() {
		ctx, last := context.WithoutCancel(ctx), batch[len(batch)-1]
		err := r.cluster.Send(ctx, records)
		if err == nil {
			err = r.commit(ctx, last, last.Offset+1)
		}
		f.result <- err
	}()
	return f
}

// await waits for the batch that is being sent, if there is one, and returns its letters.
func (r *replay) await() ([]deadletter.Letter, error) {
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

// report counts and lists letters that have been sent.
func (r *replay) report(sent []deadletter.Letter) error {
	for _, l := range sent {
		var err error
		switch r.sent++; {
		case r.sent <= terminalRows || !r.brief:
			err = r.list.add(l)
		case r.sent == terminalRows+1:
			err = r.list.flush()
			r.note("listing only the first %d; 'harken dlt list', or a pipe, shows all", terminalRows)
		}
		if err != nil {
			return err
		}
	}
	if len(sent) > 0 {
		r.showProgress(sent[len(sent)-1].Offset + 1)
	}
	return nil
}

// commit records that l's partition has been dealt with up to next.
func (r *replay) commit(ctx context.Context, l deadletter.Letter, next int64) error {
	return r.committer.Commit(ctx, driver.Offset{TopicPartition: l.TopicPartition, Offset: next, Metadata: r.metadata})
}

func (r *replay) showProgress(offset int64) {
	if (r.execute || r.brief) && time.Since(r.reported) >= time.Second {
		r.reported = time.Now()
		verb, read := "found", r.offsetsRead+offset-r.span.First
		if r.execute {
			verb = "replayed"
		}
		r.progress("%s %d so far; read %d of %d offsets (%d%%)", verb, r.sent, read, r.offsets, 100*read/r.offsets)
	}
}
