package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// buildCommand builds the harken command in dir. Its driver follows from cgo.
func buildCommand(ctx context.Context, root, dir string, l library) (path string, err error) {
	if path, err = filepath.Abs(filepath.Join(dir, "harken-"+string(l))); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-C", root, "-o", path, "./cmd/harken")
	build.Env = append(os.Environ(), map[library]string{franzGo: "CGO_ENABLED=0", librdkafka: "CGO_ENABLED=1"}[l])
	_, err = output(build)
	return path, err
}

// sourceOf names the topic that a dead-letter topic's letters go back to.
func sourceOf(topic string) string { return topic + "-source" }

func letterHeaders(source string, partition, offset int) []kgo.RecordHeader {
	return []kgo.RecordHeader{
		{Key: "kafka_dlt-original-topic", Value: []byte(source)},
		{Key: "kafka_dlt-original-partition", Value: binary.BigEndian.AppendUint32(nil, uint32(partition))},
		{Key: "kafka_dlt-original-offset", Value: binary.BigEndian.AppendUint64(nil, uint64(offset))},
		{Key: "kafka_dlt-original-consumer-group", Value: []byte("billing")},
		{Key: "kafka_dlt-exception-fqcn", Value: []byte("*errors.errorString")},
		{Key: "kafka_dlt-exception-message", Value: []byte("the payment service did not answer")},
	}
}

// replay times the whole command, and checks that the source topic has gained
// as many records as there are letters.
func (r *runner) replay(ctx context.Context, j job) (res result, err error) {
	before, err := r.cluster.endsOf(ctx, sourceOf(j.Topic))
	if err != nil {
		return res, err
	}
	cmd := exec.CommandContext(ctx, r.commands[j.Driver], "dlt", "replay", "--execute",
		"--brokers", strings.Join(j.Brokers, ","), "--topic", j.Topic, "--journal", j.Group)
	var notes strings.Builder
	cmd.Stderr = &notes
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return res, err
	}
	traffic := newTraffic(cmd.Process.Pid)
	traffic.watch(10 * time.Millisecond) // often, since no sample can follow its end
	err = cmd.Wait()
	res.Elapsed, res.Fetched = time.Since(start), traffic.stop()
	if err != nil {
		return res, fmt.Errorf("%s: %w\n%s", cmd, err, &notes)
	}
	res.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()

	after, err := r.cluster.endsOf(ctx, sourceOf(j.Topic))
	if err != nil {
		return res, err
	}
	if res.Handled = sum(after) - sum(before); res.Handled != int64(j.Records) {
		return res, fmt.Errorf("replayed %d letters, want %d", res.Handled, j.Records)
	}
	letters, err := r.cluster.endsOf(ctx, j.Topic)
	if err != nil {
		return res, err
	}
	res.Stored, err = r.cluster.storedBytes(ctx, j.Topic, letters)
	return res, err
}
