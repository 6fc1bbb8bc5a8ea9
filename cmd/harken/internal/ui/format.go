package ui

import (
	"fmt"
	"html/template"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/monitor"
)

// unknown stands for a value that there is none of.
const unknown = "–"

// A template escapes markup by itself. What comes from a cluster also goes through text,
// short or lines, which turn control characters and invalid UTF-8 into escapes.
var templateFuncs = template.FuncMap{
	"text":     func(s string) string { return short(maxText, s) },
	"short":    short,
	"lines":    lines,
	"sentence": func(s string) string { return sentence(short(maxText, s)) },

	"number":  number[int],
	"long":    number[int64],
	"known":   known,
	"count":   count,
	"rate":    rate,
	"catchUp": catchUp,
	"percent": percent,
	"clock":   func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
	"moment":  moment,
	"age":     age,
	"tone":    tone,

	"groupURL":   groupURL,
	"lettersURL": lettersURL,
	"letterURL":  letterURL,
	"problem":    problemOf,
}

// The most characters of a name or an error, and of a stack or a payload.
const (
	maxText  = 2_000
	maxLines = 256 << 10
)

func short(n int, s string) string { return display.Text(display.Shorten(s, n)) }

func lines(s string) string { return display.Block(display.Shorten(s, maxLines), "") }

// sentence makes a sentence of an error or a note.
func sentence(s string) string {
	if s == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(s)
	if s = string(unicode.ToUpper(first)) + s[size:]; strings.HasSuffix(s, ".") || strings.HasSuffix(s, "?") {
		return s
	}
	return s + "."
}

// number puts commas between the thousands.
func number[T int | int64](n T) string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(int64(n), 10), "-")
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

func known(n *int64) string {
	if n == nil {
		return unknown
	}
	return number(*n)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func rate(perSecond *float64) string {
	switch {
	case perSecond == nil:
		return unknown
	case *perSecond == 0 || *perSecond >= 100:
		return number(int64(math.Round(*perSecond))) + "/s"
	}
	return fmt.Sprintf("%.1f/s", *perSecond)
}

// catchUp takes the Rate and CatchUp of a row or a total.
func catchUp(caughtUp bool, rate, seconds *float64) string {
	switch {
	case rate == nil:
		return unknown
	case caughtUp:
		return "caught up"
	case lag.Never(seconds):
		return "never"
	}
	return duration(time.Duration(math.Ceil(*seconds)) * time.Second)
}

func percent(part, whole int64) int64 {
	if whole == 0 {
		return 0
	}
	return 100 * part / whole
}

func moment(t time.Time) string {
	if t.IsZero() {
		return unknown
	}
	return t.UTC().Format(time.DateTime)
}

func age(t time.Time) string {
	if t.IsZero() {
		return unknown
	}
	return duration(max(time.Since(t), 0))
}

func duration(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d d", d/(24*time.Hour))
}

// tone returns the class that colours a health.
func tone(h monitor.Health) string {
	switch {
	case h <= monitor.Stalled:
		return "bad"
	case h.Troubled():
		return "warn"
	case h == monitor.CatchingUp:
		return "info"
	case h == monitor.KeepingUp:
		return "good"
	}
	return "plain"
}
