//go:build upgrade

package upgrade_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

func marks(s *scene) {
	expect.Equal(s.t, "lost, repeated and reordered", s.handOver(s.old, "harken:1:3:", s.new), tally{})
}

// In a roll a partition can also go to an old pod, which ignores the new marks.
func marksGoingBack(s *scene) {
	expect.Equal(s.t, "lost, repeated and reordered", s.handOver(s.new, "harken:2:3:", s.old), tally{repeated: 897})
}

// handOver stops a pod that has finished 900 of 1,000 records, all but three of
// them behind a key that is held up, and lets another pod go on.
func (s *scene) handOver(from release, metadata string, to release) tally {
	s.produce(1000, 10, 1)
	first := s.start(from, "-workers=8", "-hold=k3/1")
	testbed.Eventually(s.t, "the records of the other nine keys", func() bool { return len(s.deliveries()) >= 900 })
	first.stop()
	stored := s.Committed(s.group, s.topic, 0)
	expect.Equal(s.t, "the first pod's commit", stored.Offset, 3)
	expect.Text(s.t, stored.Metadata, metadata)

	second := s.start(to, "-workers=8")
	s.awaitCommits()
	second.stop()
	return s.tally(s.deliveries(), byKey)
}

// A record has attempts 1 and 2 on its own topic, 3 and 4 on the first retry
// topic, and 5 and 6 on the second. The old pod leaves one in each of those.
func retryRecords(s *scene) {
	s.produce(3, 3, 3)
	old := s.start(s.old, "-fail", "-retry", "-hold=k0/3,k1/5")
	s.WaitRecords(s.topic+"-retry-100", 3)
	s.WaitRecords(s.topic+"-retry-200", 2)
	s.WaitRecords(s.topic+"-dlt", 1)
	old.stop()

	current := s.start(s.new, "-fail", "-retry")
	s.WaitRecords(s.topic+"-dlt", 3)
	current.stop()
	attempts := map[string]string{}
	for _, d := range s.deliveries() {
		attempts[d.key] += fmt.Sprintf("%.3s%d ", d.pod, d.attempt)
	}
	expect.Equal(s.t, "the attempts of k0", attempts["k0"], "old1 old2 new3 new4 new5 new6 ")
	expect.Equal(s.t, "the attempts of k1", attempts["k1"], "old1 old2 old3 old4 new5 new6 ")
	expect.Equal(s.t, "the attempts of k2", attempts["k2"], "old1 old2 old3 old4 old5 old6 ")
	expect.List(s.t, "the letters", s.dlt(s.new, "list"), s.letters(6)...)
}

func deadLetters(s *scene) {
	s.produce(partitions, partitions, partitions)
	s.produce(partitions, partitions, partitions)
	old := s.start(s.old, "-fail")
	s.awaitCommits()
	old.stop()
	all := s.letters(0)
	expect.List(s.t, "the letters", s.dlt(s.new, "list"), all...)

	// Between them the old replays use every filter, and send the first five letters.
	filters := [][]string{
		{"--key=k0", "--group=" + s.group},
		{"--error=of K1", "--since=2020-01-01", "--until=2200-01-01"},
		{"--partition=2", "--offset=0"},
	}
	var sent []letter
	for _, filter := range filters {
		sent = append(sent, s.dlt(s.old, "replay", append(filter, "--execute")...)...)
	}
	expect.List(s.t, "what the old command replayed", sent, all[:5]...)
	for _, filter := range filters {
		expect.List(s.t, fmt.Sprint("replayed again with ", filter), s.dlt(s.new, "replay", append(filter, "--execute")...))
	}
	expect.List(s.t, "the pending letters", s.dlt(s.new, "list", "--pending"), all[5:]...)
	expect.List(s.t, "what the new command replayed", s.dlt(s.new, "replay", "--execute"), all[5:]...)
	expect.Equal(s.t, "the records in the source topic", len(s.Read(s.topic)), 2*len(all))
	// The old command cannot read the new progress, and must not take it for none.
	out, err := exec.CommandContext(s.t.Context(), s.old.harken, s.dltArgs("replay", "--execute")...).CombinedOutput()
	expect.Error(s.t, err)
	expect.Text(s.t, out, "does not say which letters were replayed")

	// Their own group gets the replayed records, and another only the originals.
	for _, group := range []string{s.group, s.Name()} {
		s.group = group
		before := len(s.deliveries())
		current := s.start(s.new)
		s.awaitCommits()
		current.stop()
		expect.Equal(s.t, "the deliveries to "+current.name, len(s.deliveries())-before, len(all))
	}
}

func offsetRows(s *scene) {
	db := s.database()
	s.produce(300, partitions, partitions)
	old := s.start(s.old, "-postgres", db.url)
	s.awaitCommits()
	old.stop()
	// Now only the rows know how far the group has come.
	for p := range int32(partitions) {
		s.SetCommitted(s.group, s.topic, p, 0, "")
	}

	s.produce(300, partitions, partitions)
	current := s.start(s.new, "-postgres", db.url)
	s.awaitCommits()
	current.stop()
	db.expectExactlyOnce()
}

// A letter is a line of "harken dlt list --json".
type letter struct {
	Key, Group, Error string
	ErrorType         string `json:"error_type"`
	Topic             string `json:"origin_topic"`
	Partition         int32  `json:"origin_partition"`
	Offset            int64  `json:"origin_offset"`
	Attempts          int
}

func (s *scene) dltArgs(verb string, flags ...string) []string {
	return append([]string{"dlt", verb, "--json", "--brokers", s.brokers, "--topic", s.topic + "-dlt"}, flags...)
}

// dlt runs a verb of "harken dlt", and returns the letters that it prints.
func (s *scene) dlt(r release, verb string, flags ...string) (letters []letter) {
	s.t.Helper()
	for line := range strings.Lines(shell{}.run(s.t, r.harken, s.dltArgs(verb, flags...)...)) {
		var l letter
		expect.NoError(s.t, json.Unmarshal([]byte(line), &l))
		letters = append(letters, l)
	}
	return letters
}

// letters returns what the command should list once every record has failed.
// Only a letter that has been through retry topics gives its attempts.
func (s *scene) letters(attempts int) (letters []letter) {
	for _, r := range s.produced.All() {
		key := string(r.Key)
		letters = append(letters, letter{key, s.group, "no stock of " + key, "*errors.errorString", s.topic, r.Partition, r.Offset, attempts})
	}
	slices.SortStableFunc(letters, func(a, b letter) int { return int(a.Partition - b.Partition) })
	return letters
}
