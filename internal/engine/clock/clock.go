// Package clock defines time for the engine, which is told the time and never
// reads it.
package clock

import (
	"math"
	"time"
)

// A Time is a reading of a monotonic clock that starts with the member.
type Time = time.Duration

// Never is later than every Time.
const Never Time = math.MaxInt64

// After returns now+d, or Never if that would overflow.
func After(now Time, d time.Duration) Time { return now + min(d, Never-now) }
