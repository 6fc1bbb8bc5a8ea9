package main

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryRunHandlesAllRecordsInOrder(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out); err != nil {
		t.Fatal(err)
	}
	const rest = `  400 records, 0 out of order, in +\d+ ms: +\d+\.\d times the speed\n`
	want := regexp.MustCompile(`^Workers:  1` + rest + `Workers:  8` + rest + `Workers: 64` + rest + `$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
