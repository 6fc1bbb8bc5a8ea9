package testbed

import (
	"flag"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Main runs a package's tests and then checks for leaked goroutines. The tests
// mostly wait, so parallel may be more than there are cores; the -parallel flag
// still overrides it.
func Main(m *testing.M, parallel int) {
	if err := flag.Set("test.parallel", strconv.Itoa(parallel)); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(lingering{m})
}

// lingering gives clients time to close. One that Run did not wait for
// may still be in a query, which cannot be cancelled.
type lingering struct{ *testing.M }

func (m lingering) Run() int {
	code := m.M.Run()
	for end := time.Now().Add(10 * time.Second); code == 0 && goleak.Find() != nil && time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
	}
	return code
}

// AwaitClosed waits until no consumer is closing. A test whose container gave
// up on a commit calls it once the broker is back, since librdkafka may hold
// that commit, and so the client, for as long as no broker answers.
func AwaitClosed(t *testing.T) {
	t.Helper()
	Eventually(t, "the abandoned client to close", func() bool {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder never fails
		return !strings.Contains(stacks.String(), "rdkafka.(*consumer).Close")
	})
}
