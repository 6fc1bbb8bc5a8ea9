package testbed

import (
	"flag"
	"strconv"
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
	for end := time.Now().Add(Patience); code == 0 && goleak.Find() != nil && time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
	}
	return code
}
