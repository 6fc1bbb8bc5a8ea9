//go:build realkafka

package cli_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// podEnv holds a group and a topic, and makes the test binary a pod that reads that topic.
const podEnv = "HARKEN_TEST_POD"

func init() {
	if group, topic, ok := strings.Cut(os.Getenv(podEnv), " "); ok {
		instead = func() int { return runPod(team{group: group, topic: topic}) }
	}
}

// runPod prints the value of each record that it handles. It stops when its input ends, and
// so never outlives the test.
func runPod(g team) int {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin) // an error is an end too
	}()
	config := g.config()
	config.Brokers, config.Properties = strings.Split(os.Getenv(testbed.BrokersEnv), ","), kafkatest.Properties(kafkatest.Eager)
	config.Ordering, config.Workers, config.StartTimeout = container.ByKey, 4, testbed.Patience
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	config.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
		err := refusePoison(string(r.Value))
		if err == nil {
			_, err = fmt.Println(string(r.Value))
		}
		return err
	})
	c, err := container.New(config)
	if err == nil {
		err = c.Run(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// A pod is a process of runPod.
type pod struct {
	t            *testing.T
	process      *os.Process
	input        io.Closer
	wait         func() error
	handled, log output
}

func startPod(g team) *pod {
	binary, err := os.Executable()
	expect.NoError(g.t, err)
	cmd, p := exec.CommandContext(g.t.Context(), binary), &pod{t: g.t}
	cmd.Env = append(os.Environ(), podEnv+"="+g.group+" "+g.topic, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stdout, cmd.Stderr = &p.handled, &p.log
	p.input, err = cmd.StdinPipe()
	expect.NoError(g.t, err)
	expect.NoError(g.t, cmd.Start())
	p.process, p.wait = cmd.Process, sync.OnceValue(cmd.Wait)
	g.t.Cleanup(func() {
		if err := p.wait(); g.t.Failed() {
			g.t.Logf("a pod ended with %v, and logged:\n%s", err, &p.log)
		}
	})
	return p
}

var podName = regexp.MustCompile(`reporting to the control topic.* pod=(\S+)\s`)

// name returns what the pod calls itself in the control topic.
func (p *pod) name() string {
	var match []string
	testbed.Eventually(p.t, "a pod's name", func() bool { match = podName.FindStringSubmatch(p.log.String()); return match != nil })
	return match[1]
}

func (p *pod) stop() {
	expect.NoError(p.t, p.input.Close())
	expect.NoError(p.t, p.wait())
}

// A fleet is the pods of a team, and the records that they are given.
type fleet struct {
	team
	running, all []*pod
	waves        int
}

func (f *fleet) add() {
	p := startPod(f.team)
	f.running, f.all = append(f.running, p), append(f.all, p)
}

// settle waits until each running pod owns a partition.
func (f *fleet) settle() {
	testbed.Eventually(f.t, "an owner for each partition", func() bool {
		owners := map[string]bool{}
		// The command fails until the group has an owner or a commit.
		c := f.run("lag --json")
		<-c.done
		for _, row := range objects[lagRow](c) {
			owners[row.Owner] = true
		}
		return !owners[""] && len(owners) == len(f.running)
	})
}

// wave writes a record for each of 20 keys to each partition, and returns their values.
func (f *fleet) wave() (values []string) {
	var records []kafkatest.Record
	for i := range 60 {
		values = append(values, fmt.Sprintf("wave%d-%02d", f.waves, i))
		records = append(records, kafkatest.Record{Partition: int32(i % 3), Key: []byte{byte('A' + i)}, Value: []byte(values[i])})
	}
	f.waves++
	f.Produce(f.topic, records...)
	return values
}

// handled returns how often each value has been handled, by pods dead and alive.
func (f *fleet) handled() map[string]int {
	times := map[string]int{}
	for _, p := range f.all {
		for value := range strings.FieldsSeq(p.handled.String()) {
			times[value]++
		}
	}
	return times
}

func (f *fleet) await(values []string) {
	f.t.Helper()
	testbed.Eventually(f.t, "the records from "+values[0], func() bool {
		times := f.handled()
		return !slices.ContainsFunc(values, func(v string) bool { return times[v] == 0 })
	})
}

// expectSince checks that, since the counts in before, each of values was handled once and nothing else.
func (f *fleet) expectSince(before map[string]int, values ...string) {
	f.t.Helper()
	var since []string
	times := f.handled()
	for _, value := range slices.Sorted(maps.Keys(times)) {
		since = append(since, slices.Repeat([]string{value}, times[value]-before[value])...)
	}
	expect.List(f.t, "handled", since, slices.Sorted(slices.Values(values))...)
}

func newFleet(t *testing.T) *fleet {
	realBrokers(t)
	f := &fleet{team: newTeam(t, 3)}
	for range 3 {
		f.add()
	}
	f.settle()
	return f
}

func TestASkipReachesTheNewOwnerOfAKilledPodsRecord(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	first, behind := f.wave(), []string{"behind-1", "behind-2"}
	stuck := kafkatest.Values(1, append([]string{"poison"}, behind...)...)
	for i := range stuck {
		stuck[i].Key = []byte("stuck")
	}
	offset := f.Produce(f.topic, stuck...)[0].Offset
	f.await(append(first, f.wave()...))

	parked := f.awaitHold(offset)
	expect.Equal(t, "what is held up", parked, hold{f.topic, 1, offset, "parked", parked.Pod, "unknown currency"})
	i := slices.IndexFunc(f.running, func(p *pod) bool { return p.name() == parked.Pod })
	if i < 0 {
		t.Fatalf("no pod is called %q", parked.Pod)
	}
	expect.NoError(t, f.running[i].process.Kill())
	expect.Error(t, f.running[i].wait())
	f.running = slices.Delete(f.running, i, i+1)

	owner := f.awaitStatus("the record to park in another pod", func(s groupStatus) bool { return len(s.Holds) == 1 && s.Holds[0].Pod != parked.Pod }).Holds[0].Pod
	// The kill may repeat records. Keys keep their order, so that is over once a later wave is handled.
	f.await(f.wave())
	before := f.handled()

	f.skip(1, offset, "--execute").exits(0, "carried out by "+owner+"\n")
	last := f.wave()
	for p, end := range []int64{80, 83, 80} {
		f.WaitCommit(f.group, f.topic, int32(p), end)
	}
	expect.Equal(t, "the records held up", len(f.status().Holds), 0)
	for _, p := range f.running {
		p.stop()
	}
	f.expectSince(before, append(behind, last...)...)
	expect.Equal(t, "the records handled", len(f.handled()), len(f.Read(f.topic))-1)
}

func TestAPauseOutlastsARollingRestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	first := f.wave()
	f.await(first)
	expect.Equal(t, "the pods that paused", len(objects[changeRow](f.run("pause --execute --json").exits(0))[0].Pods), 3)
	second := f.wave()

	var names []string
	for range 3 {
		f.running[0].stop()
		f.running = f.running[1:]
		f.add()
		names = append(names, f.running[2].name())
		f.settle()
	}
	slices.Sort(names)
	f.awaitStatus("the new pods' answers", func(s groupStatus) bool { return slices.Equal(s.Orders[0].Pods, names) })
	f.expectSince(nil, first...)

	f.run("resume --execute").exits(0, "withdrawn in "+strings.Join(names, ", "))
	f.await(second)
	for _, p := range f.running {
		p.stop()
	}
	f.expectSince(nil, append(first, second...)...)
}
