package rdkafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver/shared"
)

// slowFlight is how long a flight may go without a report before its topics are doubted.
const slowFlight = 2 * time.Second

// errUnsent is the fate of a record that has not been reported on.
var errUnsent = errors.New("the record was not sent")

// A fate is what became of one record.
type fate struct {
	err       error
	partition int32
	offset    int64
}

// A flight is a run of records that are handed to librdkafka together.
type flight struct {
	records []delivery.Outgoing
	fates   []fate
	reports chan kafka.Event // has room for all, so that one given up blocks nobody
	waiting int
	failed  bool
}

// launch queues ms in order, up to the first that librdkafka refuses.
func (p *producer) launch(ctx context.Context, ms []delivery.Outgoing) (*flight, error) {
	f := &flight{records: ms, fates: slices.Repeat([]fate{{err: errUnsent}}, len(ms)), reports: make(chan kafka.Event, len(ms))}
	var (
		record  kafka.Message
		renewed []string // topics whose metadata was read for this flight
	)
	for i := range ms {
		m := &ms[i]
		record = kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: &m.Topic, Partition: m.Partition},
			Key:            m.Key, Value: m.Value, Headers: headersOut(m.Headers), Timestamp: m.Timestamp,
			Opaque: &f.fates[i],
		}
		err := p.raw.Produce(&record, f.reports)
		for err != nil {
			switch code := codeOf(err); {
			case code == kafka.ErrQueueFull:
				if err := p.sleep(ctx, 2*time.Millisecond); err != nil {
					return nil, err
				}
			case misaddressed(code) && !slices.Contains(renewed, m.Topic):
				// The refusal rests on metadata that may be minutes old.
				renewed = append(renewed, m.Topic)
				p.renew(ctx, m.Topic)
			case code == kafka.ErrUnknownPartition && m.PartitionIsHint && record.TopicPartition.Partition != kafka.PartitionAny:
				record.TopicPartition.Partition = kafka.PartitionAny
			default:
				f.fates[i], f.failed = fate{err: err, partition: m.Partition}, true
				return f, nil
			}
			err = p.raw.Produce(&record, f.reports)
		}
		f.waiting++
	}
	return f, nil
}

// renew reads a topic's metadata. If that fails, the old metadata stands.
func (p *producer) renew(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, _ = p.partitionCount(ctx, topic)
}

// renewWaiting reads the metadata of the topics that keep f waiting. Nothing
// else tells a transaction, for minutes, that its topic has been deleted.
func (p *producer) renewWaiting(ctx context.Context, f *flight) {
	var renewed []string
	for i, fate := range f.fates {
		if topic := f.records[i].Topic; errors.Is(fate.err, errUnsent) && !slices.Contains(renewed, topic) {
			renewed = append(renewed, topic)
			go p.renew(ctx, topic) // it ends with the producer, if not before
		}
	}
}

// nextReport waits for a report on f.
func (p *producer) nextReport(ctx context.Context, f *flight) (kafka.Event, error) {
	select {
	case event := <-f.reports: // much cheaper than the select below
		return event, nil
	default:
	}
	for {
		select {
		case event := <-f.reports:
			return event, nil
		case <-time.After(slowFlight):
			p.renewWaiting(ctx, f)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.life.Done():
			return nil, errClosed
		}
	}
}

// land waits for the flight's reports, or for one that stop accepts.
func (p *producer) land(ctx context.Context, f *flight, stop func(error) bool) error {
	for ; f.waiting > 0; f.waiting-- {
		event, err := p.nextReport(ctx, f)
		if err != nil {
			return err
		}
		report := event.(*kafka.Message)
		err = report.TopicPartition.Error
		*report.Opaque.(*fate) = fate{err, report.TopicPartition.Partition, int64(report.TopicPartition.Offset)}
		if err != nil {
			f.failed = true
			if stop(err) {
				return nil
			}
		}
	}
	if !f.failed {
		p.connections.Answered()
	}
	return nil
}

// setReceipts tells each record of f what is known of it.
func (f *flight) setReceipts() {
	for i, fate := range f.fates {
		switch m := &f.records[i]; {
		case fate.err == nil:
			m.Receipt = delivery.Receipt{Written: true, Partition: fate.partition, Offset: fate.offset}
		case misaddressed(codeOf(fate.err)), len(f.fates) == 1 && batchRefused(codeOf(fate.err)):
			m.Receipt = delivery.Receipt{Err: describe(sending(m), fate.err)}
		}
	}
}

// misaddressed reports whether a record was refused for where it was going.
func misaddressed(code kafka.ErrorCode) bool {
	switch code {
	case kafka.ErrUnknownTopic, kafka.ErrUnknownPartition, kafka.ErrUnknownTopicOrPart,
		kafka.ErrTopicException, kafka.ErrTopicAuthorizationFailed:
		return true
	}
	return false
}

// batchRefused reports whether the broker refused a batch for what it held.
// Every record of the batch gets the error, whichever is at fault.
func batchRefused(code kafka.ErrorCode) bool {
	return tooLarge(code) || code == kafka.ErrInvalidRecord || code == kafka.ErrInvalidDifferentRecord || code == kafka.ErrInvalidTimestamp
}

func tooLarge(code kafka.ErrorCode) bool {
	return code == kafka.ErrMsgSizeTooLarge || code == kafka.ErrRecordListTooLarge
}

// amend changes a record that was refused on its own account, and reports
// whether it is worth sending again.
func amend(m *delivery.Outgoing, code kafka.ErrorCode) bool {
	switch {
	case tooLarge(code) && len(m.Leaner) > 0:
		m.Headers, m.Leaner = m.Leaner[0], m.Leaner[1:]
	case code == kafka.ErrUnknownPartition && m.PartitionIsHint && m.Partition != delivery.AnyPartition:
		m.Partition = delivery.AnyPartition
	default:
		return false
	}
	return true
}

// unsendable returns the first record that has no valid address, and why.
func unsendable(ms []delivery.Outgoing) (int, error) {
	for i := range ms {
		m := &ms[i]
		if i == 0 || m.Topic != ms[i-1].Topic {
			if err := shared.CheckTopic(m.Topic); err != nil {
				return i, describe("send", err)
			}
		}
		if m.Partition < delivery.AnyPartition {
			return i, describe(sending(m), kafka.NewError(kafka.ErrUnknownPartition, "", false))
		}
	}
	return 0, nil
}

func sending(m *delivery.Outgoing) string {
	if m.Partition == delivery.AnyPartition {
		return fmt.Sprintf("send to topic %q", m.Topic)
	}
	return fmt.Sprintf("send to topic %q partition %d", m.Topic, m.Partition)
}
