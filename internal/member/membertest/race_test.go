//go:build race

package membertest

import "runtime"

// In Go 1.26 all timers of a synctest bubble share one state of the race detector, so the
// process can crash when two threads run due timers at once (golang/go#78156). With one
// thread they cannot. The detector still finds races, because it looks for missing
// synchronization and not for accesses that coincide.
func init() { runtime.GOMAXPROCS(1) }
