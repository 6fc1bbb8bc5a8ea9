package testbed

import (
	"context"
	"crypto/rand"
	"runtime/pprof"
	"strings"
	"testing"
	"time"
)

// Track marks the goroutines that f starts, directly or not, and returns a
// function that waits until those of Harken have ended. That pins a leak on its
// test, and keeps the test's broker for a client that is closing in the
// background: librdkafka holds on to an abandoned request until it is answered.
func Track(t testing.TB, f func()) (await func()) {
	mark := rand.Text()
	pprof.Do(context.Background(), pprof.Labels("track", mark), func(context.Context) { f() })
	return func() {
		t.Helper()
		for end := time.Now().Add(Patience); ; time.Sleep(100 * time.Millisecond) {
			stacks := marked(mark)
			if stacks == nil {
				return
			}
			if time.Now().After(end) {
				t.Errorf("still running after %v:\n%s", Patience, strings.Join(stacks, "\n\n"))
				return
			}
		}
	}
}

func marked(mark string) (stacks []string) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder never fails
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		has := func(text string) bool { return strings.Contains(stack, text) }
		if has(mark) && (has("/internal/member.") || has("/internal/share.") || has("/internal/driver/")) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
