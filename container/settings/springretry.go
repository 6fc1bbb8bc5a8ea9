package settings

import (
	"strings"
	"time"
)

const maxSpringAttempts = 1_001 // a container takes 1,000 delays

// retryTopics translates spring.kafka.retry.topic, with Spring Boot's defaults.
// Before Boot 3.4 the keys did not stand under "backoff".
func (t translation) retryTopics(l layer) {
	const top, backOff = "retry.topic.", "retry.topic.backoff."
	on, enabled, _ := takeAs(t, flag, top+"enabled")
	if !on {
		return
	}
	set := func(key, text string) { t.setField(l, key, value{text, enabled.from}) }
	set("recover", "dead-letter")

	n, v, ok := takeAs(t, count, top+"attempts")
	switch {
	case !ok:
		n = 3
	case n < 1 || n > maxSpringAttempts:
		t.refuse(v.from, "want a number from 1 to %d", maxSpringAttempts)
		return
	case n == 1:
		set("attempts", "1")
		return
	}
	first, _, ok := takeAs(t, duration, backOff+"delay", top+"delay")
	if !ok {
		first = time.Second
	}
	longest, _, _ := takeAs(t, duration, backOff+"max-delay", top+"max-delay")
	if longest == 0 {
		longest = max(first, 30*time.Second)
	}
	multiplier, _, _ := takeAs(t, factor, backOff+"multiplier", top+"multiplier")
	set("retry-topics.delays", growingDelays(n-1, first, longest, max(multiplier, 1)))
	set("retry-topics.by-index", "true")
	set(sameGroupKey, "true") // only for a listener whose group is Spring's too

	// Random delays differ, so Spring has a topic for each. Ours are not varied.
	// A single topic has no index in its name, which Unshared would give it.
	jitter, _, _ := takeAs(t, duration, backOff+"jitter")
	if random, _, _ := takeAs(t, flag, backOff+"random", top+"random-back-off"); n > 2 && (random || jitter > 0) {
		set("retry-topics.unshared", "true")
	}
}

// growingDelays lists n delays in whole milliseconds, of which a container needs at least one.
func growingDelays(n int, first, longest time.Duration, multiplier float64) string {
	delays, next := make([]string, n), float64(first)
	for i := range delays {
		d := longest
		if next < float64(longest) {
			d = time.Duration(next)
		}
		d = d.Truncate(time.Millisecond)
		delays[i], next = max(d, time.Millisecond).String(), float64(d)*multiplier
	}
	return strings.Join(delays, ",")
}
