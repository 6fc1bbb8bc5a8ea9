package headers

import (
	"slices"
	"time"
)

// Limits on what is written. With the fixed-size headers they keep all that is
// added to a record under 13 KiB, plus the name of the group.
const (
	maxClassBytes        = 256
	maxMessageBytes      = 1024
	maxShortMessageBytes = 128
	maxStackBytes        = 8192
	// maxHistory is how many earlier values of each control header are kept.
	maxHistory = 15
)

// A Failure is what the headers of a failed record are to say.
type Failure struct {
	// At is where the record was read.
	At            Origin
	LogAppendTime bool
	// SourceTopic is the topic that At.Topic serves, if that is a retry topic.
	// If not, this is a first failure, and whatever the record says of earlier
	// ones is dropped.
	SourceTopic string
	Group       string
	Exception   Exception
	// Retry is nil for the dead letter of a container without retry topics.
	Retry *Retry
}

// Retry is what the control headers are to say.
type Retry struct {
	Forwards   int       // including this one
	Deliveries int       // made so far
	Due        time.Time // rounded up to the millisecond when written
}

// A Detail says how much to write. Each is less than the one before.
type Detail int

// The levels of detail.
const (
	Full    Detail = iota
	Short          // no stack trace and a short message
	Minimal        // only the origin and the newest control headers
	Bare           // only the user's headers
)

// Encode returns the headers with which a record that had hs is sent on. It
// shares their bytes and does not change them.
//
// The order is Spring's: what the record had, the exception, whatever it lacked
// of its origin, and the control headers.
func Encode[H Like](hs []H, f Failure, d Detail) []Header {
	names := standalone
	if f.Retry != nil {
		names = retrying
	}
	var origin []Header
	if d < Bare {
		origin = f.originHeaders(names)
	}
	// An origin on another topic is inherited from upstream: Spring never
	// overwrites one.
	keepOrigin := f.SourceTopic != "" && string(last(hs, names.topic)) == f.SourceTopic
	keepHistory := f.SourceTopic != "" && f.Retry != nil && d < Minimal

	// Going backwards meets the newest value of each name first.
	out := make([]Header, 0, len(hs)+14)
	history := make(map[string]int)
	for _, like := range slices.Backward(hs) {
		h := Header(like)
		switch {
		case !ours(h.Key):
			out = append(out, h)
		case h.Key == firstTimestampKey || h.Key == attemptsKey || h.Key == dueKey:
			if keepHistory && len(h.Value) <= 8 && history[h.Key] < maxHistory {
				history[h.Key]++
				out = append(out, h)
			}
		case keepOrigin:
			i := slices.IndexFunc(origin, func(o Header) bool { return o.Key == h.Key })
			if i < 0 {
				continue
			}
			if !names.wellFormed(h) {
				h = origin[i]
			}
			out = append(out, h)
			origin = slices.Delete(origin, i, i+1)
		}
	}
	slices.Reverse(out)

	if d < Minimal {
		out = f.Exception.appendTo(out, names, d)
	}
	out = append(out, origin...)
	if d < Bare && f.Retry != nil {
		first := last(hs, firstTimestampKey)
		if _, ok := decodeShortest(first); !ok || f.SourceTopic == "" {
			first = encodeShortest(toMillis(f.At.Timestamp))
		}
		out = f.Retry.appendTo(out, first)
	}
	return out
}

func (f Failure) originHeaders(names *family) []Header {
	timestampType := "CreateTime"
	switch {
	case f.At.Timestamp.IsZero():
		timestampType = "NoTimestampType"
	case f.LogAppendTime:
		timestampType = "LogAppendTime"
	}
	hs := []Header{
		{Key: names.topic, Value: []byte(f.At.Topic)},
		{Key: names.partition, Value: encodeInt32(f.At.Partition)},
		{Key: names.offset, Value: encodeInt64(f.At.Offset)},
		{Key: names.timestamp, Value: encodeInt64(toMillis(f.At.Timestamp))},
		{Key: names.timestampType, Value: []byte(timestampType)},
	}
	if f.Group != "" {
		hs = append(hs, Header{Key: groupKey, Value: []byte(f.Group)})
	}
	return hs
}

// wellFormed reports whether an origin header can be passed on as it is. The
// group never can: it is always the one in which the record has just failed.
func (f *family) wellFormed(h Header) bool {
	switch h.Key {
	case f.topic:
		return DecodeTopic(h.Value) != ""
	case f.partition:
		return len(h.Value) == 4
	case f.offset, f.timestamp:
		return len(h.Value) == 8
	case f.timestampType:
		return len(h.Value) <= len("NoTimestampType")
	}
	return false
}

func (e Exception) appendTo(hs []Header, names *family, d Detail) []Header {
	add := func(key, text string, limit int) {
		if text != "" {
			hs = append(hs, Header{Key: key, Value: encodeText(text, limit)})
		}
	}
	add(names.class, e.Class, maxClassBytes)
	add(names.cause, e.Cause, maxClassBytes)
	if d == Full {
		add(names.message, e.Message, maxMessageBytes)
		add(names.stack, e.Stack, maxStackBytes)
	} else {
		add(names.message, e.Message, maxShortMessageBytes)
	}
	return hs
}

func (r Retry) appendTo(hs []Header, firstTimestamp []byte) []Header {
	forwards := min(r.Forwards, MaxForwards)
	due := r.Due.Add(time.Millisecond - 1).UnixMilli()
	hs = append(hs,
		Header{Key: firstTimestampKey, Value: firstTimestamp},
		Header{Key: attemptsKey, Value: encodeInt32(int32(forwards + 1))},
		Header{Key: dueKey, Value: encodeShortest(due)})
	if r.Deliveries > forwards {
		hs = append(hs, Header{Key: deliveriesKey, Value: encodeInt32(int32(min(r.Deliveries, MaxDeliveries)))})
	}
	return hs
}

// toMillis returns t as Kafka counts it, where -1 means no timestamp.
func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return -1
	}
	return t.UnixMilli()
}
