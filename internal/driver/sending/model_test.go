package sending_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

// A model stands for a broker whose topics have one partition each. A record's
// size is the length of its value and its headers' values, and half of that when
// it is compressed. One goroutine uses it.
type model struct {
	limit       int  // of a batch
	batch       int  // the most records in a batch
	hideConfigs bool // DescribeConfigs is forbidden
	reopen      bool // Abort returns ErrReopen
	failNext    error

	log    []delivery.Outgoing // what a read_committed consumer sees
	ids    []string            // of the producers opened
	aborts int
}

const forbidden = "forbidden" // a topic

func refusal(code driver.Code) error {
	return &driver.Error{Class: code.Class(), Code: code, Err: errors.New("code " + strconv.Itoa(int(code)))}
}

func (b *model) open(s driver.Settings, id string) (sending.Producer, error) {
	b.ids = append(b.ids, id)
	return &modelProducer{model: b, transactional: id != "", compresses: s.Properties["compression.type"] == "zstd"}, nil
}

func (b *model) keys() (keys []string) {
	for _, m := range b.log {
		keys = append(keys, string(m.Key))
	}
	return keys
}

type modelProducer struct {
	*model
	transactional, compresses bool
	open                      []delivery.Outgoing // in the transaction
}

func size(m delivery.Outgoing) int {
	n := len(m.Value)
	for _, h := range m.Headers {
		n += len(h.Value)
	}
	return n
}

func (p *modelProducer) Produce(_ context.Context, ms []delivery.Outgoing) iter.Seq[sending.Report] {
	var reports []sending.Report
	unnamed := p.transactional && slices.ContainsFunc(ms, func(m delivery.Outgoing) bool { return m.Topic == forbidden })
	for batch := range slices.Chunk(ms, p.batch) {
		total := 0
		for _, m := range batch {
			total += size(m)
		}
		if p.compresses {
			total /= 2
		}
		for _, m := range batch {
			r := sending.Report{Index: len(reports), Indirect: unnamed}
			switch {
			case p.failNext != nil:
				r.Err, p.failNext = p.failNext, nil
			case unnamed, m.Topic == forbidden:
				r.Err = refusal(driver.TopicAuthorizationFailed)
			case m.Partition > 0:
				r.Err = sending.ErrNoPartition
			case total > p.limit:
				r.Err = refusal(driver.MessageTooLarge)
			case p.transactional:
				p.open = append(p.open, m)
			default:
				p.log = append(p.log, m)
			}
			reports = append(reports, r)
		}
	}
	return slices.Values(reports)
}

func (p *modelProducer) TopicConfig(context.Context, string) (map[string]string, error) {
	if p.hideConfigs {
		return nil, refusal(driver.TopicAuthorizationFailed)
	}
	return map[string]string{"max.message.bytes": strconv.Itoa(p.limit)}, nil
}

func (p *modelProducer) Commit(context.Context) error {
	p.log, p.open = append(p.log, p.open...), nil
	return nil
}

func (p *modelProducer) Abort() error {
	p.open = nil
	if p.aborts++; p.reopen {
		return sending.ErrReopen
	}
	return nil
}

func (*modelProducer) Partitions(context.Context, string) (int, error) { return 1, nil }
func (*modelProducer) Connect(context.Context) error                   { return nil }
func (*modelProducer) Init(context.Context) error                      { return nil }
func (*modelProducer) Begin(context.Context) error                     { return nil }
func (*modelProducer) Close()                                          {}

func (*modelProducer) SendOffsets(context.Context, []driver.Offset, driver.Membership) error {
	return nil
}
