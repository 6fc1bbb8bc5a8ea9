package errorhandler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/headers/letter"
	"github.com/harken/harken/listener"
)

// DeadLetter is a [Recoverer] that sends the record to a dead-letter topic. The
// zero value is ready to use, from any goroutine.
//
// A dead letter has the record's key, value and headers, and its partition
// number if the topic has such a partition. Spring Kafka's headers are added,
// which say where the record came from and why it failed: the error's type, its
// text (up to 1 KiB), and a panic's stack or the chain of causes (up to 8 KiB).
// If the record is then too large, it is compressed with zstd, and then those
// headers are cut back, in the end to nothing; if it still is, Recover fails and
// the record stays uncommitted. Their names differ with retry topics;
// [ReadLetter] reads either kind.
type DeadLetter struct {
	// Topic is where dead letters go. Empty means the source topic's name with
	// Suffix added, also for a record that last failed on a retry topic.
	Topic string
	// Suffix is "-dlt" if empty. Before version 3.3, Spring's was ".DLT". It is
	// not used if Topic is set.
	Suffix string
}

// Recover sends the dead letter as [listener.Send] would, and so needs the
// context that the container passed in. Another recoverer may call it.
//
// It returns a [Stop] for a record that was read from the dead-letter topic
// itself, whose letter would be read and fail again without end.
func (d DeadLetter) Recover(ctx context.Context, f Failure) error {
	if f.Record == nil {
		return errors.New("errorhandler: no dead letter can be made of a Failure without a Record")
	}
	source := letter.SourceTopic(f.Record)
	out := letter.Dead(f.Record, f.Err, f.Group, cmp.Or(d.Topic, source+cmp.Or(d.Suffix, letter.DeadSuffix)), time.Now())
	if out.Topic == source || out.Topic == f.Record.Topic {
		return Stop(fmt.Errorf("errorhandler: the container reads %q, its own dead-letter topic, so a dead letter would go round "+
			"for ever; leave that topic out of Topics or TopicPattern. The record failed with: %w", out.Topic, f.Err))
	}
	err := listener.ErrNoSender
	if s := delivery.SenderOf(ctx); s != nil {
		err = s.Send(ctx, []delivery.Outgoing{out})
	}
	if err != nil {
		return fmt.Errorf("errorhandler: dead letter to %q: %w", out.Topic, err)
	}
	return nil
}
