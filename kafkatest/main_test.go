package kafkatest_test

import (
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func wantValues(t *testing.T, records []kafkatest.Record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("values = %q, want %q", got, want)
	}
}
