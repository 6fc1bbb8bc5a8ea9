package ui

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/dlt"
	"github.com/harken/harken/cmd/harken/internal/timespec"
)

// filterFields are the parameters of a filter, named as the flags of "harken dlt" are.
var filterFields = []string{"error", "key", "group", "since", "until", "partition"}

// readFilter returns the filter in a query, and its fields alone. In those an age has become
// the time that it now stands for, so that a URL goes on meaning the same letters.
func readFilter(q url.Values, now time.Time) (f deadletter.Filter, fields url.Values, err error) {
	fields = url.Values{}
	for _, name := range filterFields {
		if q.Get(name) != "" {
			fields.Set(name, q.Get(name))
		}
	}
	f.Error, f.Group = fields.Get("error"), fields.Get("group")
	if fields.Has("key") {
		f.KeyDigest = deadletter.Digest([]byte(fields.Get("key")))
	}
	readTime := func(name string) (t time.Time, err error) {
		if !fields.Has(name) {
			return t, nil
		}
		if t, err = timespec.Parse(strings.TrimSpace(fields.Get(name)), now.Truncate(time.Second)); err != nil || t.Year() > 9999 {
			return t, badRequest("%s: want %s", name, timespec.Forms)
		}
		fields.Set(name, t.Format(time.RFC3339Nano))
		return t, nil
	}
	var sinceErr, untilErr error
	f.Since, sinceErr = readTime("since")
	f.Until, untilErr = readTime("until")
	f.Partition, err = wholeNumber[int32]("partition", fields.Get("partition"))
	switch err = cmp.Or(sinceErr, untilErr, err); {
	case err != nil:
	case len(f.Error) > deadletter.MaxFilterText || len(f.Group) > deadletter.MaxFilterText:
		err = badRequest("the error and the group may have up to %d bytes", deadletter.MaxFilterText)
	case !f.Until.IsZero() && !f.Since.Before(f.Until):
		err = badRequest("since must be earlier than until")
	}
	return f, fields, err
}

// conditions says in words what a filter selects. It leaves the key out, since they are logged.
func conditions(f deadletter.Filter) (words []string) {
	add := func(applies bool, text string) {
		if applies {
			words = append(words, text)
		}
	}
	add(f.Error != "", fmt.Sprintf("error contains %q", f.Error))
	add(f.KeyDigest != "", fmt.Sprintf("one key (SHA-256 %.12s…)", f.KeyDigest))
	add(f.Group != "", fmt.Sprintf("failed in group %q", f.Group))
	add(!f.Since.IsZero(), "since "+moment(f.Since))
	add(!f.Until.IsZero(), "until "+moment(f.Until))
	if f.Partition != nil {
		words = append(words, fmt.Sprintf("partition %d", *f.Partition))
	}
	return words
}

func formatPosition(p deadletter.Position) string {
	return fmt.Sprintf("%d_%d_%d", p.Time.UnixMilli(), p.Partition, p.Offset)
}

// readPosition reads what formatPosition wrote, and returns nil for an empty text.
func readPosition(text string) (*deadletter.Position, error) {
	if text == "" {
		return nil, nil
	}
	first, rest, _ := strings.Cut(text, "_")
	millis, timeErr := strconv.ParseInt(first, 10, 64)
	place, err := readPlace(rest)
	if err != nil || timeErr != nil {
		return nil, badRequest("before: %.80q is not from one of the console's links; leave it out", text)
	}
	return &deadletter.Position{Time: time.UnixMilli(millis), Partition: place.Partition, Offset: place.Offset}, nil
}

// readPlace reads a partition and an offset with an underscore between them.
func readPlace(text string) (dlt.Place, error) {
	first, second, _ := strings.Cut(text, "_")
	partition, _ := wholeNumber[int32]("", first)
	offset, _ := wholeNumber[int64]("", second)
	if partition == nil || offset == nil {
		return dlt.Place{}, badRequest("%.80q is not a letter's partition and offset, such as 0_17", text)
	}
	return dlt.Place{Partition: *partition, Offset: *offset}, nil
}
