package headers

import (
	"cmp"
	"time"
)

const (
	// MaxForwards is the most forwards that the attempts header can count.
	MaxForwards = 32766
	// MaxDeliveries is the most deliveries that headers can report.
	MaxDeliveries = 1 << 30

	// maxMillis is the end of the year 9999, past which a time cannot be
	// written as RFC 3339.
	maxMillis = 253402300799999
)

// An Origin is the place where a record first failed.
type Origin struct {
	Topic     string    // "" if unknown; otherwise a legal topic name
	Partition int32     // -1 if unknown
	Offset    int64     // -1 if unknown
	Timestamp time.Time // zero if unknown
}

// An Exception describes an error. What is unknown is "".
type Exception struct {
	Class   string // the outermost type
	Cause   string // the first type that is more than a wrapper
	Message string
	Stack   string
}

// Type returns the type to show: the cause's, or else that of the error itself.
func (e Exception) Type() string { return cmp.Or(e.Cause, e.Class) }

// Facts are what a dead letter or retry record says about itself. Group and
// the Exception are a stranger's bytes: of any length, and not fit for a
// terminal as they are.
type Facts struct {
	Origin    Origin
	Group     string // "" if unknown
	Exception Exception
	Attempts  int // deliveries that failed; 0 if unknown, as it is without retry topics
}

// Decode reads either family of names. Given both, it reads the one that was
// written last.
func Decode[H Like](hs []H) Facts {
	f := standalone
	for _, h := range hs {
		if of := familyOf[Header(h).Key]; of != nil {
			f = of
		}
	}
	text := func(key, fallback string) string {
		if v := last(hs, key); v != nil {
			return string(v)
		}
		return string(last(hs, fallback))
	}
	facts := Facts{
		Origin: origin(hs, f),
		Group:  Group(hs),
		Exception: Exception{
			Class:   text(f.class, f.keyClass),
			Cause:   string(last(hs, f.cause)),
			Message: text(f.message, f.keyMessage),
			Stack:   text(f.stack, f.keyStack),
		},
	}
	if f == retrying {
		facts.Attempts = Deliveries(hs)
	}
	return facts
}

// RetryOrigin returns the origin of a record on a retry topic.
func RetryOrigin[H Like](hs []H) Origin { return origin(hs, retrying) }

func origin[H Like](hs []H, f *family) Origin {
	return Origin{
		Topic:     DecodeTopic(last(hs, f.topic)),
		Partition: int32(decodeNatural(last(hs, f.partition), 4)),
		Offset:    decodeNatural(last(hs, f.offset), 8),
		Timestamp: fromMillis(decodeNatural(last(hs, f.timestamp), 8)),
	}
}

// Group returns the group in which the record failed, or "".
func Group[H Like](hs []H) string { return string(last(hs, groupKey)) }

// Forwards returns how often the record has been forwarded, from 0 to
// [MaxForwards]. The header holds one more: the number of the next delivery.
func Forwards[H Like](hs []H) int {
	b := last(hs, attemptsKey)
	n := decodeNatural(b, 4)
	if len(b) == 1 { // as older versions of Spring wrote it
		n = int64(b[0])
	}
	if n < 1 || n > MaxForwards+1 {
		return 0
	}
	return int(n - 1)
}

// Deliveries returns how often the record has been delivered, from 0 to
// [MaxDeliveries]. That exceeds its forwards if it was also retried in place.
func Deliveries[H Like](hs []H) int {
	n := decodeNatural(last(hs, deliveriesKey), 4)
	return max(Forwards(hs), int(min(n, MaxDeliveries)))
}

// Due returns when a retry record may be delivered, or the zero time.
func Due[H Like](hs []H) time.Time {
	ms, ok := decodeShortest(last(hs, dueKey))
	if !ok {
		return time.Time{}
	}
	return fromMillis(ms)
}

// FirstTimestamp returns the timestamp that a retry record had on its source topic,
// which is zero if it had none, and whether the headers say.
func FirstTimestamp[H Like](hs []H) (time.Time, bool) {
	ms, ok := decodeShortest(last(hs, firstTimestampKey))
	return fromMillis(ms), ok
}

func fromMillis(ms int64) time.Time {
	if ms < 0 || ms > maxMillis {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
