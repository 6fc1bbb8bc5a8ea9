package rdkafka

import (
	"context"
	"errors"
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
)

func (p *producer) send(ctx context.Context, ms []delivery.Outgoing) error {
	if !p.enter() {
		return errClosed
	}
	defer p.leave()
	if _, err := unsendable(ms); err != nil || len(ms) == 0 {
		return err
	}
	if err := p.ready(ctx); err != nil {
		return err
	}
	for len(ms) > 0 {
		// A record that may be sent again in another form ends its flight, or
		// those behind it would overtake it.
		n := 1 + slices.IndexFunc(ms, func(m delivery.Outgoing) bool { return m.PartitionIsHint || len(m.Leaner) > 0 })
		if n == 0 {
			n = len(ms)
		}
		if err := p.sendRun(ctx, ms[:n]); err != nil {
			return err
		}
		ms = ms[n:]
	}
	return nil
}

// sendRun sends ms together, and then one by one those that need it.
func (p *producer) sendRun(ctx context.Context, ms []delivery.Outgoing) error {
	f, err := p.fly(ctx, ms, 1)
	if err != nil || !f.failed {
		return err
	}
	for i, fate := range f.fates {
		code := codeOf(fate.err)
		if fate.err != nil && !errors.Is(fate.err, errUnsent) && !batchRefused(code) && !amend(&ms[i], code) {
			return p.explain(sending(&ms[i]), fate.err)
		}
	}
	// A record that got past a refused batch of its partition is written again,
	// so that the partition ends in the right order. That takes a topic whose
	// limit is below batch.size.
	broken := map[listener.TopicPartition]bool{}
	for i, fate := range f.fates {
		at := listener.TopicPartition{Topic: ms[i].Topic, Partition: fate.partition}
		if fate.err == nil && !broken[at] {
			continue
		}
		broken[at] = true
		if err := p.sendAlone(ctx, ms[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

// sendAlone sends one record in a batch of its own, so a refusal is its own.
func (p *producer) sendAlone(ctx context.Context, one []delivery.Outgoing) error {
	for {
		f, err := p.fly(ctx, one, wholeFloor)
		if err != nil || !f.failed {
			return err
		}
		if err := f.fates[0].err; !amend(&one[0], codeOf(err)) {
			return p.explain(sending(&one[0]), err)
		}
	}
}

// fly launches and lands a flight, holding so much of the floor.
func (p *producer) fly(ctx context.Context, ms []delivery.Outgoing, weight int64) (*flight, error) {
	if err := p.floor.Acquire(ctx, weight); err != nil {
		return nil, p.explain(sending(&ms[0]), err)
	}
	defer p.floor.Release(weight)
	if p.life.Err() != nil {
		return nil, errClosed
	}
	f, err := p.launch(ctx, ms)
	if err == nil {
		hinted := ms[len(ms)-1].PartitionIsHint
		err = p.land(ctx, f, func(err error) bool { return !batchRefused(codeOf(err)) && !hinted })
		f.setReceipts()
	}
	if err != nil {
		return nil, p.explain(sending(&ms[0]), err)
	}
	return f, nil
}
