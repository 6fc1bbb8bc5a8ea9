//go:build realkafka

package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func realBrokers(t *testing.T) string {
	t.Helper()
	brokers := os.Getenv("HARKEN_TEST_BROKERS")
	if brokers == "" {
		t.Fatal("set HARKEN_TEST_BROKERS to a cluster from scripts/kafka")
	}
	return brokers
}

// javaTool runs one of Kafka's own tools and returns its output.
func javaTool(t *testing.T, name string, args ...string) string {
	t.Helper()
	args = append([]string{"tool", name, "--bootstrap-server", realBrokers(t)}, args...)
	out, err := exec.CommandContext(t.Context(), "../../../../scripts/kafka", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return string(out)
}

// rowsOf returns the first 8 columns of a group's rows, which both tools order
// alike: group, topic, partition, committed, end, lag, owner and host.
func rowsOf(group, table string) (rows []string) {
	for line := range strings.Lines(table) {
		if cells := strings.Fields(line); len(cells) >= 8 && cells[0] == group {
			rows = append(rows, strings.Join(cells[:8], " "))
		}
	}
	slices.Sort(rows)
	return rows
}

func TestLagAgreesWithKafkasTool(t *testing.T) {
	realBrokers(t)
	bed := testbed.New(t)
	b, read, left, group := bed.Broker, bed.Topic(2), bed.Topic(1), bed.Name()
	// The group has a partition without an owner, one without a commit, and one
	// that an open transaction holds back.
	bed.Fill(left, 0, 9)
	b.SetCommitted(group, left, 0, 2, "")
	bed.Fill(read, 0, 5)
	open := b.Begin()
	open.Produce(read, blanks(0, 3)...)
	defer open.Abort()
	serve(t, b, container.Config{Group: group, Topics: []string{read}}, accept)
	b.WaitCommit(group, read, 0, 5)

	ours := rowsOf(group, start(t, b, "lag --group", group).exits(0).table())
	theirs := rowsOf(group, javaTool(t, "consumer-groups", "--describe", "--group", group))
	if len(ours) != 3 || !slices.Equal(ours, theirs) {
		t.Errorf("harken:\n%s\nKafka:\n%s", strings.Join(ours, "\n"), strings.Join(theirs, "\n"))
	}
	expect.Text(t, strings.Join(ours, "\n"), left+" 0 2 9 7 - -", read+" 0 5 8 3 ")
}

func TestWatchShowsJavasCommitsAndOurs(t *testing.T) {
	realBrokers(t)
	bed := testbed.New(t)
	b, topic, java, harken := bed.Broker, bed.Topic(1), bed.Name(), bed.Name()
	bed.Fill(topic, 0, 5)
	b.SetCommitted(bed.Name(), topic, 0, 0, "") // a new cluster has no __consumer_offsets until now

	watch := start(t, b, "offsets watch --topic", topic)
	testbed.Eventually(t, "the watch to begin", func() bool { return strings.Contains(watch.stderr.String(), "watching") })
	shows := func(group, what string) {
		t.Helper()
		line := fmt.Sprintf("group=%s topic=%s partition=0 %s", group, topic, what)
		testbed.Eventually(t, line, func() bool { return strings.Contains(watch.table(), line) })
	}

	// The consumer protocol fills the topic with records that are not commits.
	serve(t, b, container.Config{
		Group: harken, Topics: []string{topic}, Properties: kafkatest.Properties(kafkatest.Consumer),
		CommitMetadata: func(_ container.TopicPartition, offset int64) string { return "at-" + strconv.FormatInt(offset, 10) },
	}, accept)
	shows(harken, "offset=5 metadata=at-5\n")
	javaTool(t, "console-consumer", "--topic", topic, "--group", java, "--from-beginning", "--max-messages", "5")
	shows(java, "offset=5\n")
	b.DeleteTopic(topic)
	shows(java, "tombstone")

	watch.interrupt()
	if notes := watch.exits(0).stderr.String(); strings.Contains(notes, "passing over") {
		t.Errorf("some records could not be read:\n%s", notes)
	}
}
