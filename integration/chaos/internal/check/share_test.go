package check_test

import (
	"testing"

	"github.com/harken/harken/integration/chaos/internal/check"
)

func TestShare(t *testing.T) {
	input := topic(4)
	input[3].Poison = true
	letters := []check.Record{input[3], input[0]}
	for _, c := range []struct {
		name      string
		story     string // "spent" is about offset 0
		letters   int
		counts    [3]int
		violation string

		outOfDeliveries, busyKills int
	}{
		{name: "any order", story: "2 B 0-1 3", letters: 1},
		{name: "a repeat", story: "0-1 killed B 1-3", letters: 1, counts: [3]int{0, 0, 1}},
		{name: "a kill in a call", story: "0 >1 killed B 1-3", letters: 1, busyKills: 1},
		{name: "a lost record", story: "0 >1 killed B 2-3", letters: 1, counts: [3]int{1, 0, 0}, violation: "lost: partition 0 offset 1", busyKills: 1},
		{name: "a lost dead letter", story: "0-3", counts: [3]int{1, 0, 0}, violation: "lost: partition 0 offset 3"},
		{name: "out of deliveries", story: "spent 1-3", letters: 2, outOfDeliveries: 1},
		{name: "archived", story: "spent 1-3", letters: 1, counts: [3]int{1, 0, 0}, violation: "lost: partition 0 offset 0"},
		{name: "a dead letter for no reason", story: "1-3", letters: 2, violation: "nothing is wrong with it", outOfDeliveries: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := check.Share(check.Settings{}, input, letters[:c.letters], story(c.story))
			expect(t, r, c.counts, c.violation)
			if r.OutOfDeliveries != c.outOfDeliveries || r.BusyKills != c.busyKills {
				t.Errorf("%d out of deliveries and %d kills in a call; want %d and %d", r.OutOfDeliveries, r.BusyKills, c.outOfDeliveries, c.busyKills)
			}
		})
	}
	expect(t, check.Share(check.Settings{LateAcks: true}, topic(2), nil, story("0-1 acked")), [3]int{1, 0, 0}, "lost: partition 0 offset 1")
}
