package sending

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// afterFailure is how long a Send that has failed waits for its other reports,
// so that each record has its own receipt.
const afterFailure = time.Second

type sender struct {
	pool
	topics    topicCache
	batchSize int
	alone     chan struct{} // held while a record is sent by itself
}

// NewSender returns a sender that does no I/O before its first Send, and
// replaces a producer that can do no more.
func NewSender(open Open, s driver.Settings) driver.Sender {
	return &sender{
		pool:      pool{open: open, settings: s},
		batchSize: number(propertiesFor(ordinary, s.Properties, false), "batch.size"),
		alone:     make(chan struct{}, 1),
	}
}

func (s *sender) Send(ctx context.Context, ms []delivery.Outgoing) error {
	if _, err := checkAddresses(ms); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil && len(ms) > 0 {
		// It is no SendError: a call that has used up its time has not met an outage.
		return fmt.Errorf("nothing was sent to topic %q: %w", ms[0].Topic, err)
	}
	for repeated := false; len(ms) > 0; {
		p, err := s.use(ctx, ordinary)
		if err != nil {
			return sendError(&ms[0], err)
		}
		group := ms[:groupSize(ms, s.batchSize, func(topic string) bool { return s.topics.hasLowLimit(ctx, p, topic, s.batchSize) })]
		s.topics.dropBadHints(ctx, p, group)
		reports, err := s.produce(ctx, p, group)
		if err != nil {
			return err
		}
		if !repeated && !slices.ContainsFunc(reports, Report.written) && slices.ContainsFunc(reports, func(r Report) bool { return staleTopic(r.Err) }) {
			repeated = true // on a new producer, and still together
			continue
		}
		for _, i := range toResend(group, reports) {
			if err := s.sendAlone(ctx, group[i:i+1], reports[i].Err); err != nil {
				return err
			}
		}
		ms = ms[len(group):]
	}
	return nil
}

// groupSize returns how many of the first records of ms may be on their way
// together. A record that is likely to be sent again must have none of its topic
// behind it, or they would overtake it. That is one that can be amended, or any
// of a topic whose limit is so low that it refuses whole batches.
func groupSize(ms []delivery.Outgoing, batchSize int, hasLowLimit func(topic string) bool) int {
	if len(ms) == 1 {
		return 1
	}
	seen := map[string]int{}
	for i, m := range ms {
		if seen[m.Topic]++; seen[m.Topic] == 2 && hasLowLimit(m.Topic) {
			return i
		}
		if m.PartitionIsHint || len(m.Leaner) > 0 || m.MayCompress && len(m.Key)+len(m.Value) > batchSize {
			return i + 1
		}
	}
	return len(ms)
}

// produce sends ms on p, sets their receipts and ends the use of p. The error is
// the first that sending a record again would not cure.
func (s *sender) produce(ctx context.Context, p *pooled, ms []delivery.Outgoing) (_ []Report, first error) {
	defer p.users.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reports := noReports(len(ms))
	for r := range p.Produce(ctx, ms) {
		reports[r.Index] = r
		m := &ms[r.Index]
		if driver.ClassOf(r.Err).EndsClient() || staleTopic(r.Err) {
			s.retire(p)
		}
		switch {
		case r.written():
			m.Receipt = r.receipt()
		case BatchRefused(r.Err), staleTopic(r.Err), hintRefused(m, r.Err):
		default:
			err := sendError(m, r.Err)
			if driver.ClassOf(err) == driver.Rejected {
				m.Receipt = delivery.Receipt{Err: err}
			}
			if first == nil {
				first = err
				s.topics.blamePartition(ctx, p, err)
				defer time.AfterFunc(afterFailure, cancel).Stop()
			}
		}
	}
	return reports, first
}

// toResend returns the indexes of the records that were not written, and of those
// that got past one of them in its partition. Writing those again lets the
// partition end in the right order. groupSize makes that rare.
func toResend(ms []delivery.Outgoing, reports []Report) (indexes []int) {
	var broken map[listener.TopicPartition]bool
	for i, r := range reports {
		at := listener.TopicPartition{Topic: ms[i].Topic, Partition: r.Partition}
		if r.written() && !broken[at] {
			continue
		}
		if broken == nil {
			broken = map[listener.TopicPartition]bool{}
		}
		broken[at], indexes = true, append(indexes, i)
	}
	return indexes
}

// sendAlone sends one record in a batch of its own, until it is written or has
// no other form to try. inGroup is what its first sending came to.
func (s *sender) sendAlone(ctx context.Context, one []delivery.Outgoing, inGroup error) error {
	m := &one[0]
	select {
	case s.alone <- struct{}{}:
		defer func() { <-s.alone }()
	case <-ctx.Done():
		return sendError(m, ctx.Err())
	}
	for r, tries := isolating, 1; ; tries++ {
		p, err := s.use(ctx, r)
		if err != nil {
			return sendError(m, err)
		}
		reports, err := s.produce(ctx, p, one)
		if err != nil {
			return err
		}
		switch err := reports[0].Err; {
		case err == nil:
			if tries == 1 && tooLarge(inGroup) {
				s.topics.noteLowLimit(m.Topic)
			}
			return nil
		case staleTopic(err) && tries == 1: // the next producer is a new one
		case !amend(m, &r, err):
			m.Receipt = delivery.Receipt{Err: sendError(m, err)}
			return m.Receipt.Err
		}
	}
}
