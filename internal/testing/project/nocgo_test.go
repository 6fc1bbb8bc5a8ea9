package project_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
)

func TestWithoutCgoAServiceRunsOnFranzGo(t *testing.T) {
	deps := goCommand(t, []string{"CGO_ENABLED=0"}, "list", "-deps", "./examples/orders")
	if !slices.Contains(deps, "github.com/twmb/franz-go/pkg/kgo") {
		t.Errorf("the list lacks franz-go: %v", deps)
	}
}

// A file that imports the binding, or the driver on it, needs the build tag cgo.
func TestWithoutCgoNoPackageOrTestImportsTheBinding(t *testing.T) {
	const imports = `{{.ImportPath}} imports {{.Imports}} {{.TestImports}} {{.XTestImports}}`
	for _, line := range goCommand(t, []string{"CGO_ENABLED=0"}, "list", "-tags", "realkafka,postgres", "-f", imports, "./...") {
		if strings.Contains(line, "confluent-kafka-go") || strings.Contains(line, "/driver/rdkafka") {
			t.Errorf("%s has a file that lacks //go:build cgo", strings.Fields(line)[0])
		}
	}
}

// Each platform compiles every dependency anew, so the default is the one that differs most.
var platforms = flag.String("platforms", "windows/arm64", "the `os/arch,...` to cross-compile for")

func TestTheCommandAndAServiceCrossCompile(t *testing.T) {
	for target := range strings.SplitSeq(*platforms, ",") {
		system, arch, _ := strings.Cut(target, "/")
		goCommand(t, []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch}, "build", "-gcflags=all=-N -l", "-o", t.TempDir(), "./cmd/harken", "./examples/orders")
	}
}

func TestEveryIntegrationSuiteFollowsTheChoiceOfDriver(t *testing.T) {
	suites := 0
	for _, line := range goCommand(t, nil, "list", "-test", "-tags", "realkafka,postgres", "-f", "{{.ImportPath}} {{.Deps}}", "./integration/...") {
		name := strings.Fields(line)[0]
		if !strings.HasSuffix(name, ".test") || !strings.Contains(line, "/driver/builtin") {
			continue
		}
		if suites++; !strings.Contains(line, "/testing/testdriver") {
			t.Errorf("%s would pass over HARKEN_TEST_DRIVER: import internal/testing/rig or internal/testing/testdriver", name)
		}
	}
	if suites == 0 {
		t.Error("found no suite")
	}
}
