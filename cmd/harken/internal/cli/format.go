package cli

import (
	"io"
	"strconv"
	"time"

	"github.com/harken/harken/cmd/harken/internal/display"
)

// number formats an integer that may be unknown.
func number[T int32 | int64](n *T) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(int64(*n), 10)
}

// known returns nil for the negative number that stands for "unknown".
func known[T int32 | int64](n T) *T {
	if n < 0 {
		return nil
	}
	return &n
}

func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func jsonLines[T any](w io.Writer, rows []T) error {
	for _, row := range rows {
		if err := display.JSON(w, row); err != nil {
			return err
		}
	}
	return nil
}

func yesOrNo(b *bool) string {
	switch {
	case b == nil:
		return ""
	case *b:
		return "yes"
	}
	return "no"
}
