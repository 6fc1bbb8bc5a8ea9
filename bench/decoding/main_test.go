package main

import (
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryFormatIsMeasured(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"-rounds", "3", "-records", "2"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{"\n| Avro |", "\n| Protobuf |", "\n| JSON Schema |"} {
		if !strings.Contains(out.String(), row) {
			t.Errorf("%q is not in:\n%s", row, &out)
		}
	}
}
