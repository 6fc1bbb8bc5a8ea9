package spring_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestScenarios(t *testing.T) {
	recorded := load[recording](t, "spring.json")
	differences := load[map[string]difference](t, "differences.json")

	// Scenarios mostly wait, so more of them run at once than t.Parallel would allow.
	var all sync.WaitGroup
	slots := make(chan struct{}, 8)
	for _, s := range load[[]scenario](t, "scenarios.json") {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			t.Run(s.Name, func(t *testing.T) {
				spring, ok := recorded.Scenarios[s.Name]
				if !ok {
					t.Fatal("Spring's trace is missing: run scripts/spring-traces")
				}
				want := shared(spring.Trace)
				if d, ok := differences[s.Name]; ok {
					want = strings.Fields(d.Trace)
				}
				w := newTwin(t, s, spring)
				if got := w.play(want); !slices.Equal(got, want) {
					t.Errorf("the traces differ\n   got %s\n  want %s\nSpring %s", strings.Join(got, " "), strings.Join(want, " "), spring.Trace)
				}
				w.checkWritten()
			})
		})
	}
	all.Wait()
}

func TestDifferencesAreDocumented(t *testing.T) {
	recorded := load[recording](t, "spring.json")
	differences := load[map[string]difference](t, "differences.json")
	scenarios := load[[]scenario](t, "scenarios.json")
	page, err := os.ReadFile("../../docs/spring.md")
	if err != nil {
		t.Fatal(err)
	}
	says := func(text string) bool { return strings.Contains(strings.Join(strings.Fields(string(page)), " "), text) }

	for name, d := range differences {
		if !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.Name == name }) {
			t.Errorf("%s is not a scenario", name)
		}
		if slices.Equal(strings.Fields(d.Trace), shared(recorded.Scenarios[name].Trace)) {
			t.Errorf("%s is listed as a difference, but has Spring's trace", name)
		}
		if len(d.Reasons) == 0 {
			t.Errorf("%s differs without a reason", name)
		}
		for _, reason := range d.Reasons {
			if !says("| **" + reason + "** |") {
				t.Errorf("%s: docs/spring.md does not list the difference %q", name, reason)
			}
		}
	}
	count := fmt.Sprintf("Of %d scenarios on Spring Kafka %s, %d match and %d differ",
		len(scenarios), recorded.SpringKafka, len(scenarios)-len(differences), len(differences))
	if !says(count) {
		t.Errorf("docs/spring.md should say %q", count)
	}
}
