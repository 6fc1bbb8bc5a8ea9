package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/display"
)

// A letterSummary is the JSON of a listed letter.
type letterSummary struct {
	Topic           string        `json:"topic"`
	Partition       int32         `json:"partition"`
	Offset          int64         `json:"offset"`
	Time            time.Time     `json:"time,omitzero"`
	Key             display.Bytes `json:"key"`
	Group           string        `json:"group,omitzero"`
	OriginTopic     string        `json:"origin_topic,omitzero"`
	OriginPartition *int32        `json:"origin_partition,omitzero"`
	OriginOffset    *int64        `json:"origin_offset,omitzero"`
	OriginTime      time.Time     `json:"origin_time,omitzero"`
	Attempts        int           `json:"attempts,omitzero"`
	ErrorType       string        `json:"error_type,omitzero"`
	Error           string        `json:"error,omitzero"`
	Replayed        *bool         `json:"replayed,omitzero"` // nil if that is not known
}

// A letterDetail is the JSON of a letter shown in full.
type letterDetail struct {
	letterSummary
	Stack   string         `json:"stack,omitzero"`
	Headers []letterHeader `json:"headers"`
	Value   display.Bytes  `json:"value"`
	decoded
}

type letterHeader struct {
	Key   string        `json:"key"`
	Value display.Bytes `json:"value"`
}

// summarize takes a nil history if that is not known.
func summarize(l deadletter.Letter, history *deadletter.History) letterSummary {
	var replayed *bool
	if history != nil {
		replayed = new(history.Replayed(l))
	}
	return letterSummary{
		Topic: l.Topic, Partition: l.Partition, Offset: l.Offset, Time: l.Timestamp.UTC(), Key: l.Key, Group: l.Group,
		OriginTopic: l.Origin.Topic, OriginPartition: known(l.Origin.Partition), OriginOffset: known(l.Origin.Offset),
		OriginTime: l.Origin.Timestamp.UTC(), Attempts: l.Attempts,
		ErrorType: l.Exception.Type(), Error: l.Exception.Message, Replayed: replayed,
	}
}

// origin returns topic[partition]@offset, as far as it is known.
func (s letterSummary) origin() string {
	if s.OriginTopic == "" || s.OriginPartition == nil || s.OriginOffset == nil {
		return s.OriginTopic
	}
	return fmt.Sprintf("%s[%d]@%d", s.OriginTopic, *s.OriginPartition, *s.OriginOffset)
}

// A letterList prints a line for each letter. It aligns a page at a time, so
// that a topic of any size can be listed.
type letterList struct {
	app     *app
	history *deadletter.History // may be nil
	page    [][]string
}

const pageSize = 1000

func (ll *letterList) add(l deadletter.Letter) error {
	s := summarize(l, ll.history)
	if ll.app.json {
		return display.JSON(ll.app.stdout, s)
	}
	ll.page = append(ll.page, []string{
		number(&s.Partition), number(&s.Offset), clock(s.Time), display.Shorten(s.Group, 60), s.origin(), yesOrNo(s.Replayed),
		display.Shorten(string(s.Key), 40), display.Shorten(cmp.Or(s.Error, s.ErrorType), 160),
	})
	if len(ll.page) < pageSize {
		return nil
	}
	return ll.flush()
}

func (ll *letterList) flush() error {
	if len(ll.page) == 0 {
		return nil
	}
	table := append([][]string{{"PARTITION", "OFFSET", "TIME", "GROUP", "ORIGIN", "REPLAYED", "KEY", "ERROR"}}, ll.page...)
	if ll.history == nil || ll.history.Empty() {
		const replayed = 5
		for i := range table {
			table[i] = slices.Delete(table[i], replayed, replayed+1)
		}
	}
	ll.app.clearProgress()
	ll.page = nil
	return display.Table(ll.app.stdout, table)
}

func (a *app) showLetter(ctx context.Context, l deadletter.Letter, history *deadletter.History) (err error) {
	d := letterDetail{letterSummary: summarize(l, history), Stack: l.Exception.Stack, Headers: []letterHeader{}, Value: l.Value}
	if d.decoded, err = a.decode(ctx, l.Message); err != nil {
		return err
	}
	for _, h := range l.OwnHeaders() { // the rest are decoded above
		d.Headers = append(d.Headers, letterHeader{h.Key, h.Value})
	}
	if a.json {
		return display.JSON(a.stdout, d)
	}
	var b strings.Builder
	const indent = "             "
	field := func(name, value string) {
		fmt.Fprintf(&b, "%-*s%s\n", len(indent), name+":", display.Block(value, indent))
	}
	ifKnown := func(name, value string) {
		if value != "" {
			field(name, value)
		}
	}
	field("Letter", fmt.Sprintf("%s[%d]@%d", d.Topic, d.Partition, d.Offset))
	ifKnown("Time", clock(d.Time))
	ifKnown("Replayed", yesOrNo(d.Replayed))
	ifKnown("Group", d.Group)
	ifKnown("Origin", d.origin())
	ifKnown("Origin time", clock(d.OriginTime))
	if d.Attempts > 0 {
		field("Attempts", strconv.Itoa(d.Attempts))
	}
	ifKnown("Error type", d.ErrorType)
	ifKnown("Error", d.Error)
	ifKnown("Stack", d.Stack)
	for _, h := range d.Headers {
		field("Header", display.Text(h.Key+"="+h.Value.String()))
	}
	field("Key", display.Text(jsonOr(d.KeyJSON, d.Key)))
	field("Value", jsonOr(d.ValueJSON, d.Value))
	_, err = fmt.Fprintln(a.stdout, b.String())
	return err
}

func (a *app) printCauses(tallies []*deadletter.Tally) error {
	if a.json {
		return jsonLines(a.stdout, tallies)
	}
	table := [][]string{{"LETTERS", "PENDING", "FIRST", "LAST", "GROUP", "TYPE", "ERROR"}}
	for _, t := range tallies {
		table = append(table, []string{
			strconv.Itoa(t.Letters), strconv.Itoa(t.Pending), clock(t.First), clock(t.Last),
			display.Shorten(t.Group, 60), display.Shorten(t.ErrorType, 80), display.Shorten(t.Error, 160),
		})
	}
	if len(tallies) == 0 {
		return nil
	}
	return display.Table(a.stdout, table)
}
