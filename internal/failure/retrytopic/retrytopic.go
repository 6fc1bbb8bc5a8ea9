// Package retrytopic decides what retry topics there are, what becomes of a
// record read from one, and where a failed record goes next. It does no I/O.
package retrytopic

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/internal/failure/headers/letter"
	"github.com/harken/harken/listener"
)

// DeadLetterSuffix turns the name of a topic into that of its dead-letter topic.
const DeadLetterSuffix = letter.DeadSuffix

const retrySuffix = "-retry"

// A Level is one retry topic for each source topic, and the one group that
// reads them. Topics and group are named by adding Suffix.
type Level struct {
	Suffix string
	Delay  time.Duration
	Hops   int // the fewest forwards that bring a record here
}

// Levels returns the levels for delays, in the order in which a record first
// meets them, named as Spring does by default. Names count whole milliseconds;
// delays with the same name share a level, whose Delay is the longest of them.
func Levels(delays []time.Duration) []Level {
	var levels []Level
	for i, d := range delays {
		s := suffix(delays, d)
		if j := slices.IndexFunc(levels, func(l Level) bool { return l.Suffix == s }); j >= 0 {
			levels[j].Delay = max(levels[j].Delay, d)
		} else {
			levels = append(levels, Level{Suffix: s, Delay: d, Hops: i + 1})
		}
	}
	return levels
}

// suffix names the level of d, which is one of delays.
func suffix(delays []time.Duration, d time.Duration) string {
	ms := d.Milliseconds()
	if slices.ContainsFunc(delays, func(other time.Duration) bool { return other.Milliseconds() != ms }) {
		return retrySuffix + "-" + strconv.FormatInt(ms, 10)
	}
	return retrySuffix
}

// An Arrival is what the headers of a record ask of the group that read it.
type Arrival struct {
	PassOver   bool      // it is another group's, and finished without a delivery
	Due        time.Time // zero means at once; a stranger may have set it, so cap it
	Deliveries int       // made before this arrival
}

// Inspect reads the headers of a record that came from topic. group is the
// container's, without a suffix. level is nil for a source topic, where only a
// replay mark counts and Inspect does not allocate.
func Inspect(topic string, hs listener.Headers, group string, level *Level) Arrival {
	if headers.ReplayedForOther(hs, topic, group) {
		return Arrival{PassOver: true}
	}
	if level == nil {
		return Arrival{}
	}
	if origin := headers.Group(hs); origin != "" && !belongsTo(origin, group) {
		return Arrival{PassOver: true}
	}
	return Arrival{Due: headers.Due(hs), Deliveries: max(headers.Deliveries(hs), level.Hops)}
}

// belongsTo reports whether name is group or one of its retry groups, which
// Spring gives as the origin of a record that reached a retry topic without one.
func belongsTo(name, group string) bool {
	if name == group || name == group+retrySuffix {
		return true
	}
	ms, ok := strings.CutPrefix(name, group+retrySuffix+"-")
	return ok && ms != "" && strings.Trim(ms, "0123456789") == ""
}

// Forward returns the record that takes a failed one to its next retry topic,
// or false if the delays are used up. Each forward writes a higher count than
// it read, so a record is forwarded at most len(delays) times whatever headers
// it started with.
func Forward(f errorhandler.Failure, delays []time.Duration, now time.Time) (out delivery.Outgoing, ok bool) {
	n := letter.Forwards(f.Record)
	if n >= min(len(delays), headers.MaxForwards) {
		return delivery.Outgoing{}, false
	}
	return letter.Retry(f.Record, f.Err, f.Group, suffix(delays, delays[n]), now.Add(delays[n])), true
}
