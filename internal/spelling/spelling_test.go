package spelling_test

import (
	"strings"
	"testing"

	"github.com/harken/harken/internal/spelling"
)

func TestNearest(t *testing.T) {
	known := []string{"lag", "audit-svc-retry", "audit-src", "audit-svc", "billing"}
	for name, want := range map[string]string{
		"lga": "lag", "audit-scv": "audit-svc", "biling": "billing", "billings": "billing", "bxllxng": "billing", "billing": "billing",
		"": "", "log-x": "", "payments": "", strings.Repeat("a", 1<<20): "",
	} {
		if got := spelling.Nearest(name, known); got != want {
			t.Errorf("%.20q: got %q, want %q", name, got, want)
		}
	}
}
