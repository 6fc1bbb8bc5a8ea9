package ui

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/dlt"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// maxHeaders is the most headers that a page lists.
const maxHeaders = 200

// contents are what a page shows of any record.
type contents struct {
	Key, Value content
	// Revealed says that the value was asked for. Without that, it has only its size.
	Revealed bool
	// Toggle leads to the same page with the value revealed, or hidden again.
	Toggle      string
	Headers     []header
	MoreHeaders int
}

type header struct{ Name, Value string }

func (c *console) contentsOf(r *http.Request, m driver.Message, headers listener.Headers) (contents, error) {
	cs := contents{Revealed: r.Form.Get("payload") == "show", Toggle: sameURL(r, "payload", "show"), MoreHeaders: max(len(headers)-maxHeaders, 0)}
	for _, h := range headers[:len(headers)-cs.MoreHeaders] {
		cs.Headers = append(cs.Headers, header{h.Key, display.Bytes(h.Value).String()})
	}
	record := &listener.Record{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Key: m.Key, Headers: m.Headers}
	if cs.Revealed {
		record.Value, cs.Toggle = m.Value, sameURL(r, "payload", "")
	}
	c.decoding.Lock()
	key, value, err := c.Decoder.Record(r.Context(), record)
	c.decoding.Unlock()
	if cs.Key, cs.Value = contentOf(m.Key, key), (content{Null: m.Value == nil, Size: len(m.Value)}); cs.Revealed {
		cs.Value = contentOf(m.Value, value)
	}
	return cs, err
}

func (c *console) recordAt(r *http.Request) (driver.Message, error) {
	p, offset, err := placeOf(r.PathValue)
	if err != nil {
		return driver.Message{}, err
	}
	return c.Cluster.Record(r.Context(), p, offset)
}

type recordData struct {
	driver.Message
	Contents contents
	// Hold is what the group's pods report of the record, if anything. Skip is empty if the group takes no orders.
	Hold *oncall.Hold
	Skip string
}

func (c *console) record(r *http.Request) (_ response, err error) {
	var d recordData
	if d.Message, err = c.recordAt(r); err != nil {
		return nil, err
	}
	if d.Contents, err = c.contentsOf(r, d.Message, d.Headers); err != nil {
		return nil, err
	}
	p := page{template: "record", Title: fmt.Sprintf("%v offset %d", d.TopicPartition, d.Offset), Section: inGroups, Trail: groupsTrail()}
	if g, ok := c.overview(r).Group(r.Form.Get("group")); ok {
		if p.Trail = groupTrail(g.Name); g.Control.Found {
			d.Skip = skipURL(g.Name, "skip", d.TopicPartition, d.Offset)
		}
		if i := slices.IndexFunc(g.Status.Holds, func(h oncall.Hold) bool {
			return h.Topic == d.Topic && h.Partition == d.Partition && h.Offset == d.Offset
		}); i >= 0 {
			d.Hold = &g.Status.Holds[i]
		}
	}
	return newView(p, d), nil
}

type letterData struct {
	deadletter.Letter
	Contents   contents
	Replayed   bool
	HistoryErr error
	// Original leads to the record that failed, if its place is known.
	Original string
}

func (c *console) letter(r *http.Request) (response, error) {
	m, err := c.recordAt(r)
	if err != nil {
		return nil, err
	}
	d := letterData{Letter: deadletter.Read(m)}
	if d.Contents, err = c.contentsOf(r, m, d.OwnHeaders()); err != nil {
		return nil, err
	}
	history, err := dlt.Selection{Topic: m.Topic, Journal: c.Journal}.History(r.Context(), c.Cluster)
	d.Replayed, d.HistoryErr = err == nil && history.Replayed(d.Letter), err
	if o := d.Origin; o.Topic != "" && o.Partition >= 0 && o.Offset >= 0 {
		d.Original = recordURL(o.Topic, o.Partition, o.Offset, "")
	}
	title := fmt.Sprintf("Partition %d, offset %d", m.Partition, m.Offset)
	return newView(page{template: "letter", Title: title, Section: inDeadLetters, Trail: lettersTrail(m.Topic)}, d), nil
}
