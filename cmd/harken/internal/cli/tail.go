package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// maxTail is the most records that tail shows before it follows, since it sorts them in memory.
const maxTail = 10_000

type tailOptions struct {
	topic     string
	records   int
	follow    bool
	partition *int32
	offset    *int64
}

func (a *app) tailCommand() *cobra.Command {
	var o tailOptions
	cmd := &cobra.Command{
		Use:   "tail --topic TOPIC",
		Short: "Show a topic's last records, or those from an offset",
		Long: `Show a topic's last records, oldest first, or those from an offset on. It joins no
group and commits nothing. Records of aborted transactions are left out.`,
		Example: `  harken tail --brokers localhost:9092 --topic orders --follow
  harken tail --config client.properties --topic orders --partition 3 --offset 1042 -n 1`,
		PreRunE: func(*cobra.Command, []string) error {
			if o.offset != nil && o.partition == nil {
				return errors.New("--offset needs --partition")
			}
			if o.records < 0 || o.records > maxTail {
				return fmt.Errorf("-n takes 0 to %d; for more, give --partition, --offset and --follow", maxTail)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.topic, "topic", "", "the topic (required)")
	flags.IntVarP(&o.records, "records", "n", 10, "how many records to show; --offset with --follow shows all")
	flags.BoolVarP(&o.follow, "follow", "f", false, "go on with later records, until interrupted")
	flags.Var(numberFlag(&o.partition), "partition", "only this partition")
	flags.Var(numberFlag(&o.offset), "offset", "start at this offset of --partition")
	a.addRegistryFlag(cmd)
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		if err := a.tail(ctx, c, o); !o.follow || ctx.Err() == nil {
			return err
		}
		return nil
	}, "topic")
}

func (a *app) tail(ctx context.Context, c *cluster.Cluster, o tailOptions) error {
	ps, err := c.ChoosePartitions(ctx, o.topic, o.partition)
	if err != nil {
		return err
	}
	spans, err := c.Spans(ctx, ps)
	if err != nil {
		return err
	}
	if o.offset != nil {
		return a.tailFrom(ctx, c, spans[0], o)
	}
	last, err := lastRecords(ctx, c, spans, o.records)
	for i := 0; err == nil && i < len(last); i++ {
		err = a.printRecord(ctx, last[i].Message)
	}
	if err != nil || !o.follow {
		if err == nil && len(last) == 0 && o.records > 0 {
			a.note("there is no record; --follow waits for one")
		}
		return err
	}
	from := map[listener.TopicPartition]int64{}
	for _, s := range spans {
		from[s.TopicPartition] = s.End
	}
	a.note("waiting for further records; interrupt to end")
	return c.Follow(ctx, from, func(m driver.Message) error { return a.printRecord(ctx, m) })
}

var errEnough = errors.New("enough records have been shown")

func (a *app) tailFrom(ctx context.Context, c *cluster.Cluster, s cluster.Span, o tailOptions) error {
	at, left := *o.offset, o.records
	if at < s.First || at > s.End || at == s.End && !o.follow {
		return fmt.Errorf("%v has no offset %d; it starts at %d and ends before %d", s.TopicPartition, at, s.First, s.End)
	}
	// Whoever asks for one record must not take the next for it.
	missing := func() {
		a.note("offset %d holds no record: it was compacted away or aborted, or ends a transaction", at)
	}
	shown := false
	show := func(m driver.Message) error {
		if !shown && m.Offset != at {
			missing()
		}
		shown = true
		return a.printRecord(ctx, m)
	}
	if s.First = at; o.follow {
		return c.Follow(ctx, map[listener.TopicPartition]int64{s.TopicPartition: at}, show)
	}
	err := c.Read(ctx, s, func(m driver.Message) error {
		if left--; left < 0 {
			return errEnough
		}
		return show(m)
	})
	if errors.Is(err, errEnough) {
		return nil
	} else if err == nil && !shown {
		missing()
	}
	return err
}

// A dated is a record with the latest timestamp of its partition so far. Sorting by that
// keeps a partition's order, whatever its producers' clocks say.
type dated struct {
	driver.Message
	latest time.Time
}

// lastRecords returns the n latest records of spans, oldest first.
func lastRecords(ctx context.Context, c *cluster.Cluster, spans []cluster.Span, n int) (last []dated, err error) {
	for _, s := range spans {
		own, err := lastOf(ctx, c, s, n)
		if err != nil {
			return nil, err
		}
		var latest time.Time
		for _, m := range own {
			if m.Timestamp.After(latest) {
				latest = m.Timestamp
			}
			last = append(last, dated{m, latest})
		}
		slices.SortStableFunc(last, func(a, b dated) int { return a.latest.Compare(b.latest) })
		last = slices.Delete(last, 0, max(len(last)-n, 0))
	}
	return last, nil
}

// lastOf returns the last n records of s. It reads further and further back, because
// compaction and transactions leave offsets without a record.
func lastOf(ctx context.Context, c *cluster.Cluster, s cluster.Span, n int) (last []driver.Message, err error) {
	for step := int64(n); err == nil && len(last) < n && s.End > s.First; step *= 4 {
		var earlier []driver.Message
		part := cluster.Span{TopicPartition: s.TopicPartition, First: max(s.End-step, s.First), End: s.End}
		err = c.Read(ctx, part, func(m driver.Message) error {
			earlier = append(earlier[max(len(earlier)+1+len(last)-n, 0):], m)
			return nil
		})
		last, s.End = append(earlier, last...), part.First
	}
	return last, err
}

type recordJSON struct {
	Topic     string         `json:"topic"`
	Partition int32          `json:"partition"`
	Offset    int64          `json:"offset"`
	Time      time.Time      `json:"time,omitzero"`
	Key       display.Bytes  `json:"key"`
	Headers   []letterHeader `json:"headers"`
	Value     display.Bytes  `json:"value"`
	decoded
}

func (a *app) printRecord(ctx context.Context, m driver.Message) error {
	d, err := a.decode(ctx, m)
	if err != nil {
		return err
	}
	r := recordJSON{m.Topic, m.Partition, m.Offset, m.Timestamp.UTC(), m.Key, []letterHeader{}, m.Value, d}
	line := fmt.Sprintf("%s  partition=%d  offset=%d  key=%s", clock(r.Time), r.Partition, r.Offset, jsonOr(d.KeyJSON, r.Key))
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, letterHeader{h.Key, h.Value})
		line += fmt.Sprintf("  header=%s:%s", h.Key, display.Shorten(display.Bytes(h.Value).String(), 80))
	}
	if a.json {
		return display.JSON(a.stdout, r)
	}
	_, err = fmt.Fprintln(a.stdout, display.Text(line+"  value="+jsonOr(d.ValueJSON, r.Value)))
	return err
}
