// Package timespec reads the times that an operator types.
package timespec

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Forms names what [Parse] reads.
const Forms = "a time with its zone (2026-03-01T14:30:00Z), a date in UTC (2026-03-01) or an age (90m, 2d)"

// Parse reads one of Forms. A time of day without a zone is refused: a
// wrong guess would move a group by hours.
func Parse(s string, now time.Time) (time.Time, error) {
	t, ok := read(s, now)
	if !ok || t.Before(time.Unix(0, 0)) {
		return time.Time{}, errors.New("want " + Forms)
	}
	return t.UTC(), nil
}

func read(s string, now time.Time) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			return t, true
		}
	}
	if days, ok := strings.CutSuffix(s, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return now.Add(-time.Duration(n) * 24 * time.Hour), err == nil
	}
	age, err := time.ParseDuration(s)
	return now.Add(-age), err == nil && age > 0
}
