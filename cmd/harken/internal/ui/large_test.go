//go:build browser

package ui_test

import (
	"bufio"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

const (
	largeGroups     = 200
	largePartitions = 80 // of each group's topic
	deadPartitions  = 12
)

var largeLetters = flag.Int("letters", 500_000, "the dead letters in BenchmarkLargeCluster")

// BenchmarkLargeCluster measures the command's own binary, as Chromium shows it. It needs
// Linux, and a cluster that has none of its topics. docs/ui.md has its figures.
func BenchmarkLargeCluster(b *testing.B) {
	bed, binary := testbed.New(b), filepath.Join(b.TempDir(), "harken")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "../..").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	early := fillLargeCluster(b, bed.Broker)
	browser := newTab(b).open("about:blank")

	// Each view is the first that a new process is asked for, so that nothing has been read for it.
	for _, v := range []struct {
		name, path string
		shown      []string
	}{
		{"groups", "/", []string{"Groups 200", "Records held up 20"}},
		{"group", "/groups/group-190", []string{"topic-190-79", "unknown currency"}},
		{"record", "/topics/topic-190/0/0?payload=show", []string{"the first record"}},
		{"order-plan", "/groups/group-190/skip?topic=topic-190&partition=0&offset=0", []string{"The record is parked"}},
		{"topics", "/dead-letters", []string{"orders-dlt"}},
		{"letters", letters, []string{"order * timed out", "1–50 of"}},
		{"filtered-letters", letters + "?error=declined", []string{"card declined", "1–50 of"}},
		{"oldest-letter", letters + "?key=k0", []string{"card declined", "1 letter, 1 pending"}},
		{"letters-until", letters + "?until=" + url.QueryEscape(early.Format(time.RFC3339)), []string{"order * timed out", "1–50 of"}},
		{"letter", letters + "/3/1000?payload=show", []string{"at Billing.charge", "value of"}},
	} {
		b.Run(v.name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				b.StopTimer()
				browser.open("about:blank")
				console := startProcess(b, binary, bed.Addrs())
				b.StartTimer()
				began := time.Now()
				browser.open(console.url + v.path).shows(v.shown...)
				slowest = max(slowest, time.Since(began))
				b.StopTimer()
				console.stop()
				b.StartTimer()
			}
			b.ReportMetric(slowest.Seconds(), "slowest-s")
		})
	}

	// One process counts every letter, plans their replay, and makes more searches than it
	// remembers. It runs for longer than the minute of samples that it keeps of each partition.
	b.Run("memory", func(b *testing.B) {
		for b.Loop() {
			console := startProcess(b, binary, bed.Addrs())
			began := time.Now()
			browser.open(console.url + letters).shows("pending Error")
			b.ReportMetric(time.Since(began).Seconds(), "count-s")
			expect.Text(b, strings.ReplaceAll(browser.text(), ",", ""), fmt.Sprintf("%d letters", *largeLetters))
			began = time.Now()
			browser.press("main", "Replay all").shows("%")
			b.ReportMetric(time.Since(began).Seconds(), "plan-begun-s")
			browser.shows("letters?")
			b.ReportMetric(time.Since(began).Seconds(), "plan-s")
			expect.Text(b, strings.ReplaceAll(browser.text(), ",", ""), fmt.Sprintf("Replay %d letters?", *largeLetters))
			for i := 0; i < 20 || time.Since(began) < 70*time.Second; i++ {
				browser.open(fmt.Sprintf("%s%s?partition=%d&since=%dd", console.url, letters, i%deadPartitions, i+1)).shows("pending Error")
				browser.open(console.url).shows("Groups 200")
			}
			b.ReportMetric(console.peakMiB(), "peak-MiB")
			console.stop()
		}
	})
}

// fillLargeCluster gives each group a topic and a control topic of its own. Every tenth has a parked record.
// It returns the time by which a fifth of the letters had been written.
func fillLargeCluster(b *testing.B, broker *kafkatest.Broker) time.Time {
	c, err := cluster.Connect(b.Context(), cluster.Options{Brokers: broker.Addrs(), Timeout: testbed.Patience})
	expect.NoError(b, err)
	defer c.Close()
	broker.CreateTopic("orders", 2)
	broker.CreateTopic("orders-dlt", deadPartitions)
	all := numberedLetters(*largeLetters)
	for i := range all {
		all[i].Partition, all[i].Timestamp = int32(i%deadPartitions), time.Now().Add(time.Duration(i-len(all))*time.Millisecond)
		all[i].Value = fmt.Appendf(all[i].Value, "%200d", i)
	}
	for chunk := range slices.Chunk(all, 10_000) {
		broker.Produce("orders-dlt", chunk...)
	}
	for g := range largeGroups {
		group, topic := fmt.Sprint("group-", g), fmt.Sprint("topic-", g)
		broker.CreateTopic(topic, largePartitions)
		broker.CreateTopic(group+"-control", 1)
		broker.Produce(topic, kafkatest.Values(0, "the first record", "the second")...)
		offsets := make([]driver.Offset, largePartitions)
		for p := range offsets {
			offsets[p].TopicPartition = listener.TopicPartition{Topic: topic, Partition: int32(p)}
		}
		expect.NoError(b, c.Commit(b.Context(), group, offsets...))
	}
	for g := 0; g < largeGroups; g += 10 {
		r := parkedAt(0)
		r.Holds[0].Topic, r.At = fmt.Sprint("topic-", g), time.Now().Add(time.Hour) // so that it is believed to the end
		group := fmt.Sprint("group-", g)
		broker.Produce(group+"-control", kafkatest.Record{Key: control.ReportKey(group, "pod-1"), Value: r.Encode()})
	}
	return all[len(all)/5].Timestamp
}

// A process is a console in a process of its own, so that its memory is not mixed with the broker's.
type process struct {
	b    *testing.B
	pid  int
	url  string
	stop func()
}

func startProcess(b *testing.B, binary string, brokers []string) process {
	cmd := exec.CommandContext(b.Context(), binary, "ui", "--listen", "127.0.0.1:0", "--brokers", strings.Join(brokers, ","))
	var log output
	cmd.Stderr = &log
	b.Cleanup(func() {
		if b.Failed() {
			b.Logf("the console logged:\n%s", &log)
		}
	})
	stdout, err := cmd.StdoutPipe()
	expect.NoError(b, err)
	expect.NoError(b, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	expect.NoError(b, err)
	return process{b, cmd.Process.Pid, origin.FindString(line), func() {
		expect.NoError(b, cmd.Process.Signal(os.Interrupt))
		expect.NoError(b, cmd.Wait())
	}}
}

// peakMiB returns the most resident memory that the process has had.
func (p process) peakMiB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	expect.NoError(p.b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	expect.NoError(p.b, err)
	return kib / 1024
}
