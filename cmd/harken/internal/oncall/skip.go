package oncall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/listener"
)

// Skip has one record finished without its handler, or with Withdraw takes that back.
type Skip struct {
	listener.TopicPartition
	Offset   int64
	Withdraw bool
}

func (r Skip) plan(ctx context.Context, t *Topic) (p Plan, _ error) {
	same := slices.DeleteFunc(t.Orders(), func(o control.Order) bool {
		return o.Key.Kind != control.Skip || o.Key.TopicPartition() != r.TopicPartition || *o.Key.Offset != r.Offset
	})
	if r.Withdraw {
		p.Withdraw = same
		return p, nil
	}
	order, err := r.order(ctx, t)
	if err != nil {
		return p, err
	}
	if i := slices.IndexFunc(same, func(o control.Order) bool { return o.TopicID == order.TopicID }); i >= 0 {
		p.Keep, p.Notes = same[i:i+1], []Note{{Text: "this skip is in force already, and is not given again"}}
		return p, nil
	}
	p.Give = []control.Order{order}
	p.Notes, err = r.notes(ctx, t)
	return p, err
}

// notes say what the pods report of the record, so that a wrong number stands out.
func (r Skip) notes(ctx context.Context, t *Topic) ([]Note, error) {
	status, err := t.Status(ctx)
	if err != nil {
		return nil, err
	}
	other := ""
	for _, h := range status.Holds {
		if h.Topic != r.Topic || h.Partition != r.Partition || h.Reason == control.Refused {
			continue
		}
		if h.Offset == r.Offset {
			return []Note{{Text: fmt.Sprintf("the record is %s in %s", h.Reason, strings.TrimSuffix(h.Pod+": "+h.Error, ": "))}}, nil
		}
		other = cmp.Or(other, fmt.Sprintf(", but offset %d is %s", h.Offset, h.Reason))
	}
	return append([]Note{warning("no pod reports this record as held up%s", other)}, t.warnIfUnread(ctx, r.Topic)...), nil
}

// order returns the order to skip the record, if the group has yet to pass it.
func (r Skip) order(ctx context.Context, t *Topic) (control.Order, error) {
	c, p := t.cluster, r.TopicPartition
	id, err := c.TopicID(ctx, p.Topic)
	if err != nil {
		return control.Order{}, err
	}
	if _, err := c.ChoosePartitions(ctx, p.Topic, &p.Partition); err != nil {
		return control.Order{}, err
	}
	ends, err := c.Ends(ctx, []string{p.Topic})
	if err != nil {
		return control.Order{}, err
	}
	if end, ok := ends[p]; !ok {
		return control.Order{}, fmt.Errorf("%v has no leader, so the offset cannot be checked; try again", p)
	} else if r.Offset >= end { // a slip would otherwise drop a record that is yet to be written
		return control.Order{}, fmt.Errorf("%v has no record at offset %d; it ends before %d", p, r.Offset, end)
	}
	committed, err := c.Committed(ctx, t.group)
	if commit, ok := committed[p]; ok && r.Offset < commit.Offset {
		err = fmt.Errorf("group %q has passed offset %d of %v; its commit is at %d, and 'harken status' shows what holds it up", t.group, r.Offset, p, commit.Offset)
	}
	key := control.Key{Kind: control.Skip, Topic: p.Topic, Partition: &p.Partition, Offset: &r.Offset}
	return control.Order{Key: key, TopicID: id.String()}, err
}
