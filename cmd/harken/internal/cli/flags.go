package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/timespec"
)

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
		*t, err = timespec.Parse(s, time.Now())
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
