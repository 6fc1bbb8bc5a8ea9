package sending

import (
	"errors"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

// errNotSent stands in the report of a record that the producer gave none for.
var errNotSent = errors.New("the record was not sent")

// noReports returns the reports on n records, by index, before any has come.
func noReports(n int) []Report {
	return slices.Repeat([]Report{{Partition: delivery.AnyPartition, Err: errNotSent}}, n)
}

func (r Report) written() bool { return r.Err == nil }

// failed reports whether the record has an error of the producer's.
func (r Report) failed() bool { return r.Err != nil && !errors.Is(r.Err, errNotSent) }

func (r Report) receipt() delivery.Receipt {
	return delivery.Receipt{Written: true, Partition: r.Partition, Offset: r.Offset}
}

// misaddressed reports whether a record was refused for where it was going.
func misaddressed(err error) bool {
	switch driver.CodeOf(err) {
	case driver.UnknownTopicOrPartition, driver.UnknownTopicID, driver.InvalidTopic, driver.TopicAuthorizationFailed:
		return true
	}
	return false
}

// BatchRefused reports whether the broker refused a batch for what it held.
// Every record of the batch gets the error, whichever is at fault.
func BatchRefused(err error) bool {
	code := driver.CodeOf(err)
	return tooLarge(err) || code == driver.InvalidRecord || code == driver.InvalidTimestamp
}

func tooLarge(err error) bool {
	code := driver.CodeOf(err)
	return code == driver.MessageTooLarge || code == driver.RecordListTooLarge
}

// Refused reports whether err is about some record's address or contents.
func Refused(err error) bool { return misaddressed(err) || BatchRefused(err) }

// staleTopic reports whether the producer knows a topic in a form that no longer
// exists. A new producer finds the topic as it is now.
func staleTopic(err error) bool { return driver.CodeOf(err) == driver.UnknownTopicID }

// amend answers a refusal that is m's own. It changes m, or the role r of the
// producer that is to send it, and reports whether there is anything left to try.
func amend(m *delivery.Outgoing, r *role, err error) bool {
	switch {
	case tooLarge(err) && m.MayCompress && *r != compressing:
		*r = compressing
	case tooLarge(err) && len(m.Leaner) > 0:
		m.Headers, m.Leaner = m.Leaner[0], m.Leaner[1:]
	case hintRefused(m, err):
		m.Partition = delivery.AnyPartition
	default:
		return false
	}
	return true
}

func hintRefused(m *delivery.Outgoing, err error) bool {
	return driver.CodeOf(err) == driver.UnknownTopicOrPartition && m.PartitionIsHint && m.Partition != delivery.AnyPartition
}

// checkAddresses returns the first record that has no valid address, and why.
func checkAddresses(ms []delivery.Outgoing) (int, error) {
	for i := range ms {
		m := &ms[i]
		if i == 0 || m.Topic != ms[i-1].Topic {
			if err := shared.CheckTopic(m.Topic); err != nil {
				m.Receipt.Err = fmt.Errorf("send: %w", err)
				return i, m.Receipt.Err
			}
		}
		if m.Partition < delivery.AnyPartition {
			m.Receipt.Err = sendError(m, ErrNoPartition)
			return i, m.Receipt.Err
		}
	}
	return 0, nil
}

// sendError adds m's address to err, and whether m itself is at fault.
func sendError(m *delivery.Outgoing, err error) error {
	send := &listener.SendError{Topic: m.Topic, Refused: BatchRefused(err) || m.Partition < delivery.AnyPartition, Err: err}
	if m.Partition != delivery.AnyPartition {
		send.Partition = new(m.Partition)
	}
	return &driver.Error{Class: driver.ClassOf(err), Code: driver.CodeOf(err), Topic: m.Topic, Err: send}
}
