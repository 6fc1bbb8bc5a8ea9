package fakedriver

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A producer is a [driver.Sender] or, with an id, a [driver.Transactor].
type producer struct {
	client
	id string
}

func (p *Process) newProducer(id string) *producer {
	p.k.mu.Lock()
	defer p.k.mu.Unlock()
	return &producer{p.newClient(), id}
}

func (p *producer) Close() { p.k.change(func() { p.err = errClosed }) }

func (p *producer) Send(ctx context.Context, ms []delivery.Outgoing) error {
	own := copyRecords(ms)
	defer p.copyReceipts(ms, own)
	return p.request(ctx, Request{Kind: Send, Client: p.name, Records: own}, func(Fault) error {
		for i := range own {
			if own[i].Receipt.Err = p.k.admit(&own[i]); own[i].Receipt.Err != nil {
				return own[i].Receipt.Err
			}
			p.k.write(p.name, &own[i], true)
		}
		return nil
	})
}

func copyRecords(ms []delivery.Outgoing) []delivery.Outgoing {
	ms = slices.Clone(ms)
	for i, m := range ms {
		ms[i].Key, ms[i].Value, ms[i].Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), slices.Clone(m.Headers)
	}
	return ms
}

func (p *producer) copyReceipts(to, from []delivery.Outgoing) {
	p.k.mu.Lock()
	defer p.k.mu.Unlock()
	for i := range to {
		to[i].Receipt = from[i].Receipt
	}
}

func (p *producer) Init(ctx context.Context) error {
	return p.ask(ctx, func() error {
		p.k.transactors[p.id] = p
		return nil
	})
}

// Transact takes effect at one moment, so no transaction is ever seen open.
func (p *producer) Transact(ctx context.Context, t driver.Transaction) error {
	records, offsets := copyRecords(t.Records), slices.Clone(t.Offsets)
	defer p.copyReceipts(t.Records, records)
	sender, _ := t.Membership.(membership)
	by := p.name
	if len(offsets) > 0 {
		by = sender.consumer.name
	}
	err := p.request(ctx, Request{Kind: Transact, Client: by, Offsets: offsets, Records: records}, func(Fault) error {
		if p.k.transactors[p.id] != p {
			return Refusal(driver.ProducerFenced, "")
		}
		for i := range records {
			if err := p.k.admit(&records[i]); err != nil {
				p.writeAll(records[:i], false)
				return &driver.RefusedError{Index: i, Err: err}
			}
		}
		err := offsetsRefusal(sender, offsets)
		if p.writeAll(records, err == nil); err != nil || len(offsets) == 0 {
			return err
		}
		return sender.consumer.group.store(by, offsets, nil)
	})
	if errors.Is(err, errNoAnswer) || err != nil && ctx.Err() != nil {
		err = driver.WithClass(driver.ClientFailed, err) // it may have committed
	}
	if driver.ClassOf(err).EndsClient() {
		p.k.change(func() { p.fail(err) })
	}
	return err
}

func offsetsRefusal(sender membership, offsets []driver.Offset) (err error) {
	for i := 0; i < len(offsets) && err == nil; i++ {
		if err = sender.check(); err == nil {
			err = sender.consumer.group.refusal(offsets[i])
		}
	}
	return err
}

// writeAll appends a transaction's records, and a marker to each of their partitions.
func (p *producer) writeAll(records []delivery.Outgoing, committed bool) {
	touched := map[listener.TopicPartition]bool{}
	for i, m := range records {
		p.k.write(p.name, &records[i], committed)
		touched[listener.TopicPartition{Topic: m.Topic, Partition: m.Partition}] = true
	}
	for at := range touched {
		p.k.write(p.name, &delivery.Outgoing{Topic: at.Topic, Partition: at.Partition}, false)
	}
}
