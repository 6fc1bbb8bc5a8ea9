// Package retrytopic decides what retry topics there are, what becomes of a
// record read from one, and where a failed record goes next. It does no I/O.
package retrytopic

import (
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

// An Arrival is what the headers of a record ask of the group that read it.
type Arrival struct {
	PassOver   bool      // it is another group's, and finished without a delivery
	Due        time.Time // zero means at once; a stranger may have set it, so cap it
	Deliveries int       // made before this arrival
}

// Inspect reads the headers of a record that came from topic. group is the
// container's, without a suffix. level is nil for a source topic, where only a
// replay mark counts and Inspect does not allocate.
//
// A container without a group passes over no replay: in a compacted topic, that
// may be the only record left of its key.
func Inspect(topic string, hs listener.Headers, group string, level *Level) Arrival {
	if group != "" && headers.ReplayedForOther(hs, topic, group) {
		return Arrival{PassOver: true}
	}
	if level == nil {
		return Arrival{}
	}
	if origin := headers.Group(hs); origin != "" && !belongsTo(origin, group, level.Stem) {
		return Arrival{PassOver: true}
	}
	return Arrival{Due: headers.Due(hs), Deliveries: max(headers.Deliveries(hs), level.Hops)}
}

// belongsTo reports whether name is group or one of its retry groups, which
// Spring gives as the origin of a record that reached a retry topic without one.
func belongsTo(name, group, stem string) bool {
	if name == group || name == group+stem {
		return true
	}
	numbers, ok := strings.CutPrefix(name, group+stem+"-")
	first, second, two := strings.Cut(numbers, "-")
	return ok && isNumber(first) && (!two || isNumber(second))
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// Forward returns the record that takes a failed one to its next retry topic,
// or false if the delays or the timeout are used up. Each forward writes a higher
// count than it read, so a record is forwarded at most once for each delay
// whatever headers it started with.
func Forward(f errorhandler.Failure, rt errorhandler.RetryTopics, now time.Time) (out delivery.Outgoing, ok bool) {
	n := letter.Forwards(f.Record)
	if n >= min(len(rt.Delays), headers.MaxForwards) {
		return delivery.Outgoing{}, false
	}
	if first := letter.FirstTimestamp(f.Record); rt.Timeout > 0 && !first.IsZero() && now.Sub(first) > rt.Timeout {
		return delivery.Outgoing{}, false
	}
	return letter.Retry(f.Record, f.Err, f.Group, suffix(rt, n), now.Add(rt.Delays[n])), true
}
