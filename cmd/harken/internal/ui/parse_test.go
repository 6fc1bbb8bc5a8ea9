package ui

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/harken/harken/cmd/harken/internal/decode"
)

// FuzzQuery checks that whatever is accepted means the same when the console writes it into a link.
func FuzzQuery(f *testing.F) {
	for _, seed := range []string{
		"error=x&key=k&group=g&since=2d&until=90m&partition=3", "since=9999-12-31T23:59-23:00", "before=1700000000000_1_17",
		"letter=1_2&letter=0_9", "topic=t&partition=0&offset=1", "workers=4&rate-limit=1e999",
	} {
		f.Add(seed)
	}
	now := time.Date(2026, 3, 1, 0, 0, 0, 1, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		if filter, fields, err := readFilter(query, now); err == nil {
			again, same, err := readFilter(fields, now.Add(time.Hour))
			stored, storeErr := json.Marshal(filter)
			if err != nil || storeErr != nil || len(stored) > 4000 || !reflect.DeepEqual(again, filter) || !reflect.DeepEqual(same, fields) {
				t.Errorf("%+v became %+v: %v, %v", filter, again, err, storeErr)
			}
		}
		if p, err := readPosition(query.Get("before")); err == nil && p != nil {
			if again, err := readPosition(formatPosition(*p)); err != nil || again.Compare(*p) != 0 {
				t.Errorf("%v became %v: %v", p, again, err)
			}
		}
		places, _ := readPlaces(query)
		for i, p := range places {
			if p.Partition < 0 || p.Offset < 0 || i > 0 && p == places[i-1] {
				t.Errorf("places %v", places)
			}
		}
		for name, v := range verbs {
			if request, err := v.read(query); err == nil && request == nil {
				t.Errorf("%s has neither a request nor an error", name)
			}
		}
	})
}

func FuzzContentIsBoundedText(f *testing.F) {
	for _, seed := range []string{"", "a\x1b\u202e\r\n\t", "\xff", `{"a":[1e999,"]"]}`, "[1e999," + strings.Repeat("[", 500) + strings.Repeat("]", 501)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		text := lines(contentOf(raw, decode.Result{}).Text)
		if len(text) > 100+4*maxIndented*len(raw) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%d bytes became %.200q, of %d", len(raw), text, len(text))
		}
	})
}
