package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// runTimeout ends a run that has stalled.
const runTimeout = 3 * time.Minute

// A runner gives jobs to child processes and checks their work.
type runner struct {
	cluster  *cluster
	root     string // of the repository
	postgres string
	baseline string             // another checkout's build of this program
	commands map[library]string // builds of the harken command
}

func (r *runner) run(ctx context.Context, j job) (res result, err error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	if j.Peer == sleepers {
		return r.spawn(ctx, j)
	}
	if j, err = r.prepare(ctx, j); err != nil {
		return res, err
	}
	if j.Workload == replay {
		return r.replay(ctx, j)
	}
	run := func() (err error) {
		res, err = r.spawn(ctx, j)
		return err
	}
	if j.Workload == store {
		err = withSchema(ctx, j, run)
	} else {
		err = run()
	}
	if err != nil {
		return res, err
	}
	if j.Workload == transact {
		n, err := r.cluster.countCommitted(ctx, j.Output)
		if err != nil {
			return res, err
		}
		if n != j.Records {
			return res, fmt.Errorf("%d records are visible in the output, want %d", n, j.Records)
		}
	}
	offsetsOf := r.cluster.commitsOf
	if j.ShareGroup {
		offsetsOf = r.cluster.acceptedOf
	}
	offsets, err := offsetsOf(ctx, j.Group, j.Topic)
	if err != nil {
		return res, err
	}
	if err := verify(j, res, offsets); err != nil {
		return res, err
	}
	if res.Stored, err = r.cluster.storedBytes(ctx, j.Topic, offsets); err != nil || j.Workload != retry {
		return res, err
	}
	return r.addRetries(ctx, j, res)
}

// addRetries checks that each failed record came back once and was committed,
// and adds the size of those copies to res.
func (r *runner) addRetries(ctx context.Context, j job, res result) (result, error) {
	suffix := j.retrySuffixes()[0]
	offsets, err := r.cluster.commitsOf(ctx, j.Group+suffix, j.Topic+suffix)
	if err != nil {
		return res, err
	}
	if want := int64(j.retries()); res.Retried != want || sum(offsets) != want {
		return res, fmt.Errorf("handled %d retries and committed %d, want %d of each", res.Retried, sum(offsets), want)
	}
	stored, err := r.cluster.storedBytes(ctx, j.Topic+suffix, offsets)
	res.Stored += stored
	return res, err
}

// sum counts the records below offsets.
func sum(offsets map[int32]int64) (n int64) {
	for _, next := range offsets {
		n += max(0, next)
	}
	return n
}

// prepare gives j its topics and a new group.
func (r *runner) prepare(ctx context.Context, j job) (_ job, err error) {
	c := r.cluster
	j.Brokers, j.Group = c.brokers, c.newName()
	if j.Records == 0 {
		j.Records = j.Data.Records
	}
	if j.live() || len(j.RetryDelays) > 0 {
		if j.Topic, err = c.newTopic(ctx, j.Data); err != nil {
			return j, err
		}
		for _, suffix := range j.retrySuffixes() {
			err = errors.Join(err, c.create(ctx, j.Topic+suffix, j.Data.Partitions))
		}
		return j, err
	}
	switch j.Workload {
	case transact:
		if j.Output, err = c.newTopic(ctx, dataset{Partitions: j.Data.Partitions}); err != nil {
			return j, err
		}
	case store:
		j.Output, j.Postgres = strings.ReplaceAll(c.newName(), "-", "_"), r.postgres
	}
	j.Topic, err = c.topicOf(ctx, j.Data)
	return j, err
}

// verify checks that the records handled are those below the committed offsets,
// each once, and that there are as many as the job asked for.
func verify(j job, res result, offsets map[int32]int64) error {
	var records int64
	var checksum uint64
	for partition, next := range offsets {
		for offset := range next {
			records++
			checksum += fingerprint(partition, offset)
		}
	}
	switch {
	case res.Handled < int64(j.Records):
		return fmt.Errorf("handled %d records, want %d", res.Handled, j.Records)
	case res.Handled != records:
		return fmt.Errorf("handled %d records but committed %d", res.Handled, records)
	case res.Checksum != checksum:
		return errors.New("the records handled are not those committed")
	}
	return nil
}

func (r *runner) spawn(ctx context.Context, j job) (res result, err error) {
	var cmd *exec.Cmd
	switch {
	case j.Peer == spring:
		cmd = springCommand(ctx, r.root, j)
	case j.Baseline:
		cmd, err = commandFor(ctx, r.baseline, j)
	default:
		cmd, err = childCommand(ctx, j)
	}
	if err != nil {
		return res, err
	}
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return res, err
	}
	if err := cmd.Start(); err != nil {
		return res, err
	}
	for lines := bufio.NewScanner(out); err == nil && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), readyPrefix) {
			err = r.cluster.trickle(ctx, j)
		} else {
			err = json.Unmarshal(lines.Bytes(), &res)
		}
	}
	if err != nil {
		_ = cmd.Process.Kill() // it may have ended already
	}
	return res, errors.Join(err, cmd.Wait(), ctx.Err())
}

func childCommand(ctx context.Context, j job) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return commandFor(ctx, self, j)
}

// commandFor gives j to a build of this program.
func commandFor(ctx context.Context, program string, j job) (*exec.Cmd, error) {
	text, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Env = append(os.Environ(), jobVariable+"="+string(text))
	return cmd, nil
}

// springCommand uses the collector that is made for throughput, on a heap that
// need not grow.
func springCommand(ctx context.Context, root string, j job) *exec.Cmd {
	target := filepath.Join(root, "bench", "spring", "target")
	class, args := "bench.Peer", []string{strings.Join(j.Brokers, ","), j.Topic, j.Group, strconv.Itoa(j.Records)}
	if j.ShareGroup {
		class = "bench.SharePeer"
		args = append(args, strconv.FormatInt(j.Sleep.Nanoseconds(), 10), strconv.Itoa(j.Concurrency), strconv.Itoa(j.Workers))
	}
	return exec.CommandContext(ctx, "java", append([]string{
		"-XX:+UseParallelGC", "-Xms512m", "-Xmx512m",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(target, "classes") + ":" + filepath.Join(target, "dependency", "*"),
		class,
	}, args...)...)
}
