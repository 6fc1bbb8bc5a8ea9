package settings

import (
	"encoding"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings/internal/source"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/driver/props"
)

// A kind is a type of value. A value that it cannot parse is never quoted, since
// it may be a password on the wrong line.
type kind[T any] struct {
	want  string
	parse func(text string) (T, bool)
}

var (
	text      = kind[string]{"text", func(s string) (string, bool) { return s, true }}
	count     = kind[int]{"a whole number that is not negative", parseCount}
	factor    = kind[float64]{"a number such as 1.5", parseFactor}
	attempts  = kind[int]{"a whole number, or forever", parseAttempts}
	size      = kind[int]{"a number of bytes, or a size such as 64KB or 16MB", parseSize}
	duration  = kind[time.Duration]{"a duration such as 5s, 1m30s or PT5S, or a number of milliseconds", parseDuration}
	partition = kind[container.TopicPartition]{"a topic and its partition, such as orders-3", parsePartition}

	ackMode   = unmarshaled[ackmode.Mode]("batch, record, time, count, count-time, manual, manual-immediate or auto")
	groupType = unmarshaled[container.GroupType]("consumer-group, no-group or share-group")
	ordering  = unmarshaled[container.Ordering]("by-partition, by-key or unordered")
	position  = unmarshaled[container.Position]("beginning, end, an offset, or a time such as 2026-01-31T09:00:00Z")

	flag = oneOf("true or false", map[string]bool{
		"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false,
	})
	recoverer = oneOf("dead-letter, park, skip or stop", map[string]errorhandler.Recoverer{
		"deadletter": errorhandler.DeadLetter{}, "park": errorhandler.Park(), "skip": errorhandler.Skip(), "stop": nil,
	})
)

var withoutJoiners = strings.NewReplacer("-", "", "_", "")

// oneOf takes the keys of values, in any case and with "-" or "_" between words.
func oneOf[T any](want string, values map[string]T) kind[T] {
	return kind[T]{want, func(s string) (T, bool) {
		v, ok := values[withoutJoiners.Replace(strings.ToLower(s))]
		return v, ok && !strings.HasPrefix(s, "-")
	}}
}

func unmarshaled[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](want string) kind[T] {
	return kind[T]{want, func(s string) (v T, ok bool) {
		err := P(&v).UnmarshalText([]byte(s))
		return v, err == nil
	}}
}

func list[T any](item kind[T]) kind[[]T] {
	return kind[[]T]{"a list in which each is " + item.want, func(s string) ([]T, bool) {
		if len(s) > 1 && s[0] == '[' && s[len(s)-1] == ']' && !strings.Contains(s[1:], "[") { // YAML's form, outside YAML
			s = s[1 : len(s)-1]
		}
		var items []T
		for _, text := range source.List(s) {
			v, ok := item.parse(strings.Trim(text, `"'`))
			if !ok {
				return nil, false
			}
			items = append(items, v)
		}
		return items, true
	}}
}

// parseCount allows underscores between digits, as YAML does.
func parseCount(s string) (int, bool) {
	n, err := strconv.Atoi(strings.ReplaceAll(s, "_", ""))
	return n, err == nil && n >= 0
}

func parseFactor(s string) (float64, bool) {
	f, err := strconv.ParseFloat(s, 64)
	return f, err == nil && f >= 0 && !math.IsInf(f, 0)
}

func parseAttempts(s string) (int, bool) {
	if strings.EqualFold(s, "forever") || s == strconv.Itoa(errorhandler.Forever) {
		return errorhandler.Forever, true
	}
	return parseCount(s)
}

var withUnit = regexp.MustCompile(`^\+?(\d[\d_]*) ?([a-z]*)$`)

// scaled reads a whole number and one of units, and returns their product.
func scaled(s string, units map[string]int64) (int64, bool) {
	parts := withUnit.FindStringSubmatch(strings.ToLower(s))
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(parts[1], "_", ""), 10, 64)
	unit, ok := units[parts[2]]
	return n * unit, ok && err == nil && n <= math.MaxInt64/unit
}

// As in Spring, a kilobyte has 1,024 bytes.
var sizeUnits = map[string]int64{
	"": 1, "b": 1, "kb": 1 << 10, "kib": 1 << 10, "mb": 1 << 20, "mib": 1 << 20, "gb": 1 << 30, "gib": 1 << 30,
}

func parseSize(s string) (int, bool) {
	n, ok := scaled(s, sizeUnits)
	return int(n), ok && n <= math.MaxInt
}

var durationUnits = map[string]int64{
	"": int64(time.Millisecond), "ms": int64(time.Millisecond), "s": int64(time.Second),
	"m": int64(time.Minute), "h": int64(time.Hour), "d": int64(24 * time.Hour),
}

func parseDuration(s string) (time.Duration, bool) {
	if n, ok := scaled(s, durationUnits); ok {
		return time.Duration(n), true
	}
	if d, ok := props.ByDuration("by_duration:" + s); ok {
		return d, true
	}
	d, err := time.ParseDuration(strings.ToLower(s))
	return d, err == nil && d >= 0
}

func parsePartition(s string) (container.TopicPartition, bool) {
	dash := strings.LastIndexByte(s, '-')
	n, err := strconv.ParseUint(s[dash+1:], 10, 31)
	return container.TopicPartition{Topic: s[:max(dash, 0)], Partition: int32(n)}, err == nil && dash > 0
}

func isAuto(l layer) bool {
	mode, _ := ackMode.parse(l.fields["ack-mode"].text)
	return mode == ackmode.Auto
}
