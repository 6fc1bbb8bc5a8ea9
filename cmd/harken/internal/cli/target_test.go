package cli

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/reset"
	"github.com/harken/harken/cmd/harken/internal/timespec"
)

func FuzzOnlyASignedNumberIsARelativeTarget(f *testing.F) {
	for _, s := range []string{"", "+", "-1", "+1", "1", "-0", "+5m", "-2d", "--1", "LATEST", "2026-03-01", "+9223372036854775808"} {
		f.Add(s)
	}
	whole := regexp.MustCompile(`^([+-]?)[0-9]+$`)
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, s string) {
		got, err := parseTarget(s, now)
		n, rangeErr := strconv.ParseInt(s, 10, 64)
		var right bool
		switch match := whole.FindStringSubmatch(s); {
		case match == nil:
			at, timeErr := timespec.Parse(s, now)
			right = err != nil || got == reset.Earliest() || got == reset.Latest() || timeErr == nil && got == reset.ToTime(at)
		case rangeErr != nil:
			right = err != nil
		case match[1] == "":
			right = err == nil && got == reset.ToOffset(n)
		default:
			right = err == nil && got == reset.By(n)
		}
		if !right {
			t.Errorf("%q gave %+v, %v", s, got, err)
		}
	})
}
