package rig

import (
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/testbed"
)

// awaitGoroutines keeps the broker until the rig's containers have left nothing
// running, and so pins a leak on its test. Run does not always wait that long:
// librdkafka holds on to an abandoned commit, and so to its client, until a
// broker has answered it.
func (r *Rig) awaitGoroutines() {
	for end := time.Now().Add(testbed.Patience); ; time.Sleep(100 * time.Millisecond) {
		stacks := r.goroutines()
		if stacks == nil {
			return
		}
		if time.Now().After(end) {
			r.t.Errorf("still running after %v:\n%s", testbed.Patience, strings.Join(stacks, "\n\n"))
			return
		}
	}
}

// goroutines returns the stacks of those that a container of the rig started,
// which inherit the label that [Run.Go] sets.
func (r *Rig) goroutines() (stacks []string) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder never fails
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		ours := strings.Contains(stack, "/internal/member.") || strings.Contains(stack, "/internal/rdkafka.")
		if ours && strings.Contains(stack, `"rig":`+strconv.Quote(r.Source)) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
