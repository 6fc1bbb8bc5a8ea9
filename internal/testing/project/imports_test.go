package project_test

import (
	"slices"
	"strings"
	"testing"
)

func TestAServiceCompilesInNoToolOrSDK(t *testing.T) {
	deps := goCommand(t, []string{"CGO_ENABLED=1"}, "list", "-deps", "./container", "./listener", "./errorhandler", "./ackmode", "./producer", "./properties")
	if !slices.Contains(deps, "github.com/confluentinc/confluent-kafka-go/v2/kafka") {
		t.Fatalf("the list lacks the binding: %v", deps)
	}
	for _, dep := range deps {
		for _, banned := range []string{"github.com/twmb/", "github.com/jackc/", "github.com/spf13/", "go.opentelemetry.io/otel/sdk", "go.uber.org/goleak", "go.yaml.in/"} {
			if strings.HasPrefix(dep, banned) {
				t.Errorf("a service would compile in %s", dep)
			}
		}
	}
}

func TestHandlersNeedNoCgo(t *testing.T) {
	deps := goCommand(t, []string{"CGO_ENABLED=0"}, "list", "-deps", "-export",
		"./listener/...", "./errorhandler", "./ackmode", "./offsetstore") // -export compiles them
	for _, dep := range deps {
		if strings.Contains(dep, "confluent") {
			t.Errorf("a handler would need %s", dep)
		}
	}
}
