//go:build upgrade

package upgrade_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

const (
	postgresEnv = "HARKEN_TEST_POSTGRES"
	partitions  = 6
)

func server(t *testing.T, env string) string {
	t.Helper()
	address := os.Getenv(env)
	if address == "" {
		t.Fatalf("set %s as CONTRIBUTING.md shows", env)
	}
	return address
}

// A scene is one topic, and one group whose pods are of either release.
type scene struct {
	*testbed.Bed
	t                     *testing.T
	old, new              release
	brokers, topic, group string
	produced              testbed.List[kafkatest.Record]
	pods                  int

	// All pods append to one file, which so has the order of their deliveries.
	journal, reader *os.File
	unread          bytes.Buffer
	read            []delivery
}

func newScene(t *testing.T, old, current release) *scene {
	s := &scene{brokers: server(t, testbed.BrokersEnv), Bed: testbed.New(t), t: t, old: old, new: current}
	s.topic, s.group = s.Topic(partitions), s.Name()
	path := filepath.Join(t.TempDir(), "journal")
	var err error
	s.journal, err = os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	expect.NoError(t, err)
	s.reader, err = os.Open(path)
	expect.NoError(t, err)
	t.Cleanup(func() {
		_, _ = s.journal.Close(), s.reader.Close()
		for _, suffix := range []string{"-retry-100", "-retry-200", "-dlt"} {
			s.DeleteTopic(s.topic + suffix)
		}
	})
	return s
}

// produce writes n records. Record i has the key "k<i mod keys>", and goes to
// partition i mod spread, which must divide keys.
func (s *scene) produce(n, keys, spread int) {
	records := make([]kafkatest.Record, n)
	for i := range records {
		records[i] = kafkatest.Record{Partition: int32(i % spread), Key: fmt.Appendf(nil, "k%d", i%keys), Value: fmt.Appendf(nil, "v%d", i)}
	}
	for _, r := range s.Produce(s.topic, records...) {
		s.produced.Add(r)
	}
}

// awaitCommits waits until the group has passed all that the topic holds.
func (s *scene) awaitCommits() {
	s.t.Helper()
	ends := map[int32]int64{}
	for _, r := range s.Read(s.topic) {
		ends[r.Partition] = r.Offset + 1
	}
	for partition, end := range ends {
		s.WaitCommit(s.group, s.topic, partition, end)
	}
}

type pod struct {
	name string
	stop func() // cleanly, or the test fails
}

func (s *scene) start(r release, flags ...string) pod {
	s.t.Helper()
	s.pods++
	name := fmt.Sprint(r.name, "-", s.pods)
	cmd := exec.CommandContext(s.t.Context(), r.pod, append([]string{"-name", name, "-brokers", s.brokers, "-group", s.group, "-topic", s.topic}, flags...)...)
	var log strings.Builder
	cmd.Stdout, cmd.Stderr = s.journal, &log
	expect.NoError(s.t, cmd.Start())
	ended := make(chan error, 1)
	go func() {
		ended <- cmd.Wait()
		close(ended)
	}()
	s.t.Cleanup(func() {
		if <-ended; s.t.Failed() {
			s.t.Logf("the log of %s:\n%s", name, &log)
		}
	})
	return pod{name, func() {
		s.t.Helper()
		expect.NoError(s.t, cmd.Process.Signal(syscall.SIGTERM))
		expect.NoError(s.t, testbed.Receive(s.t, name+" to stop", ended))
	}}
}

type position struct {
	partition int32
	offset    int64
}

// A delivery is a pod's line. Its position is in the source topic.
type delivery struct {
	pod string
	position
	key     string
	attempt int
}

func (s *scene) parse(line string) (d delivery) {
	_, err := fmt.Sscan(line, &d.pod, &d.partition, &d.offset, &d.key, &d.attempt)
	expect.NoError(s.t, err)
	return d
}

// deliveries returns those of all pods so far, in order.
func (s *scene) deliveries() []delivery {
	_, err := io.Copy(&s.unread, s.reader)
	expect.NoError(s.t, err)
	whole := s.unread.Next(bytes.LastIndexByte(s.unread.Bytes(), '\n') + 1)
	for line := range strings.Lines(string(whole)) {
		s.read = append(s.read, s.parse(line))
	}
	return s.read
}

// A tally compares deliveries with what was produced. A repeat does not also
// count as reordered.
type tally struct{ lost, repeated, reordered int }

func byPartition(d delivery) any { return d.partition }
func byKey(d delivery) any       { return d.key }

func (s *scene) tally(deliveries []delivery, queue func(delivery) any) (n tally) {
	seen, last := map[position]bool{}, map[any]int64{}
	for _, d := range deliveries {
		switch {
		case seen[d.position]:
			n.repeated++
		case d.offset < last[queue(d)]:
			n.reordered++
		default:
			last[queue(d)] = d.offset
		}
		seen[d.position] = true
	}
	produced := s.produced.All()
	for _, r := range produced {
		if !seen[position{r.Partition, r.Offset}] {
			n.lost++
		}
	}
	s.t.Logf("%d records: %+v", len(produced), n)
	return n
}

// A database is a schema of the scene's own.
type database struct {
	*scene
	url  string
	conn *pgx.Conn
}

func (s *scene) database() database {
	schema := "upgrade_" + strings.ToLower(rand.Text())
	u, err := url.Parse(server(s.t, postgresEnv))
	expect.NoError(s.t, err)
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	conn, err := pgx.Connect(s.t.Context(), u.String())
	expect.NoError(s.t, err)
	_, err = conn.Exec(s.t.Context(), "create schema "+schema+"; create table lines (n bigserial, line text)")
	expect.NoError(s.t, err)
	s.t.Cleanup(func() {
		_, err := conn.Exec(context.Background(), "drop schema "+schema+" cascade")
		expect.NoError(s.t, err)
		expect.NoError(s.t, conn.Close(context.Background()))
	})
	return database{s, u.String(), conn}
}

// expectExactlyOnce checks the handlers' writes, and that the old release's
// rows have been given the topic's id.
func (db database) expectExactlyOnce() {
	db.t.Helper()
	rows, _ := db.conn.Query(db.t.Context(), "select line from lines order by n")
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	expect.NoError(db.t, err)
	var written []delivery
	for _, line := range lines {
		written = append(written, db.parse(line))
	}
	expect.Equal(db.t, "the writes that were lost, repeated and reordered", db.tally(written, byPartition), tally{})

	var withID int
	expect.NoError(db.t, db.conn.QueryRow(db.t.Context(), "select count(*) from harken_offsets where topic_id <> ''").Scan(&withID))
	expect.Equal(db.t, "the rows with a topic id", withID, partitions)
}
