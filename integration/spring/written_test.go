package spring_test

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/harken/harken/kafkatest"
)

// exceptionText matches the headers whose text is each language's own. They
// must be there, in the same place, and not be empty.
var exceptionText = regexp.MustCompile(`(?m)^(kafka_(?:dlt-)?exception-[a-z-]+): .+$`)

var printable = regexp.MustCompile(`^[ -~]*$`)

// checkWritten compares dead letters and retry records with Spring's.
func (w *twin) checkWritten() {
	for topic, records := range w.spring.Written {
		var got [][]string
		for _, r := range w.bed.Read(w.topic + topic[1:]) {
			got = append(got, w.describe(r))
		}
		if got, want := layOut(got), layOut(records); got != want {
			w.t.Errorf("Harken wrote to %s:\n%s\nSpring wrote:\n%s", topic, got, want)
		}
	}
}

func layOut(records [][]string) string {
	var b strings.Builder
	for _, lines := range records {
		b.WriteString(strings.Join(lines, "\n") + "\n\n")
	}
	return exceptionText.ReplaceAllString(b.String(), "$1: <text>")
}

// describe is the counterpart of the method of that name in Run.java.
func (w *twin) describe(r kafkatest.Record) []string {
	stamp := "new"
	if r.Timestamp.Equal(produced) {
		stamp = "original"
	}
	lines := []string{fmt.Sprintf("partition %d, key %s, value %s, %s timestamp", r.Partition, r.Key, r.Value, stamp)}
	for _, h := range r.Headers {
		value := fmt.Sprintf("%#x", h.Value)
		switch {
		case h.Key == dueHeader && time.Since(time.UnixMilli(new(big.Int).SetBytes(h.Value).Int64())).Abs() < 10*time.Minute:
			value = fmt.Sprintf("<now, in %d bytes>", len(h.Value))
		case printable.Match(h.Value):
			value = strings.NewReplacer(w.topic, "t", w.group, "g").Replace(string(h.Value))
		}
		lines = append(lines, h.Key+": "+value)
	}
	return lines
}
