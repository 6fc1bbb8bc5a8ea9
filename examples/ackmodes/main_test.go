package main

import (
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTimelines(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	exactly := regexp.QuoteMeta
	// Where a timed commit falls depends on the machine.
	timed := strings.ReplaceAll("~0 ~1 ~2 ~3 ~4 ~5 ~6 ~7 ~8 ~9 ~", "~", `(\[\d\] )*`) + `\[10\]`
	for mode, want := range map[string]struct{ timeline, repeats string }{
		"RECORD":           {exactly("0 [1] 1 [2] 2 [3] 3 [4] 4 [5] 5 [6] 6 [7] 7 [8] 8 [9] 9 [10]"), "1"},
		"BATCH":            {exactly("0 1 2 3 [4] 4 5 6 7 [8] 8 9 [10]"), "4"},
		"COUNT":            {exactly("0 1 2 [3] 3 4 5 [6] 6 7 8 [9] 9 [10]"), "3"},
		"TIME":             {timed, "[1-5]"},
		"COUNT_TIME":       {timed, "[1-3]"},
		"MANUAL":           {exactly("0 1 2 3 [4] 4 5 6 7 [8] 8 9 [10]"), "4"},
		"MANUAL_IMMEDIATE": {exactly("0 1 [2] 2 3 [4] 4 5 [6] 6 7 [8] 8 9 [10]"), "2"},
		"AUTO":             {timed, `\d+`},
	} {
		pattern := "\n" + mode + " commits .*\n  " + want.timeline + "\n  a crash could repeat " + want.repeats + "\n"
		if !regexp.MustCompile(pattern).MatchString(out.String()) {
			t.Errorf("nothing matches %q", pattern)
		}
	}
	if t.Failed() {
		t.Log(&out)
	}
}
