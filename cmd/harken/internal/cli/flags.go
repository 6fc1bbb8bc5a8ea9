package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const timeForms = "a time with its zone (2026-03-01T14:30:00Z), a date in UTC (2026-03-01) or an age (90m, 2d)"

// parseTime reads one of timeForms. A time of day without a zone is refused: a
// wrong guess would move a group by hours.
func parseTime(s string, now time.Time) (time.Time, error) {
	t, ok := readTime(s, now)
	if !ok || t.Before(time.Unix(0, 0)) {
		return time.Time{}, errors.New("want " + timeForms)
	}
	return t.UTC(), nil
}

func readTime(s string, now time.Time) (time.Time, bool) {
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

// A parsed is a flag that a function reads.
type parsed struct {
	kind string
	set  func(string) error
}

func (p parsed) Set(s string) error { return p.set(s) }
func (p parsed) Type() string       { return p.kind }
func (parsed) String() string       { return "" }

func timeFlag(t *time.Time) parsed {
	return parsed{"time", func(s string) (err error) {
		*t, err = parseTime(s, time.Now())
		return err
	}}
}

// numberFlag leaves *n nil unless the flag is given.
func numberFlag[T int32 | int64](n **T) parsed {
	return parsed{"number", func(s string) error {
		v, err := strconv.ParseInt(s, 10, 64)
		if err != nil || v < 0 || int64(T(v)) != v {
			return errors.New("want a whole number from 0")
		}
		*n = new(T(v))
		return nil
	}}
}

// suggest gives the shell words to complete a flag with.
func suggest(cmd *cobra.Command, flag string, words ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}
