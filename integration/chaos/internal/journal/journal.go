// Package journal is the file in which a group's processes say what they do.
//
// All of them append to one file without buffering, so its order is the order
// of events, and a process that is killed has withheld nothing.
package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
)

// A Kind says what happened.
type Kind string

// What a consumer writes.
const (
	Assigned     Kind = "assigned"
	Revoked      Kind = "revoked" // its last commit is still to come
	Lost         Kind = "lost"
	Began        Kind = "began"
	Handled      Kind = "handled" // or dead-lettered; written before the container is told
	Acked        Kind = "acked"   // by another goroutine than the call's; written just before
	Spent        Kind = "spent"   // it came to the recoverer on a share group's last delivery
	CommitSent   Kind = "commit"
	CommitOK     Kind = "committed"
	CommitFailed Kind = "refused"
)

// What is written about a consumer once it has ended.
const (
	Killed  Kind = "killed"
	Stopped Kind = "stopped"
	Failed  Kind = "failed"
)

// An Event is one line.
type Event struct {
	Time      time.Time
	Process   int
	Kind      Kind
	Tenure    int // counts the process's assignments
	Partition int32
	Offset    int64
}

// lineSize divides a page. The kernel ends a killed process's write only
// between pages, so no line is ever torn.
const lineSize = 64

func (e Event) line() []byte {
	text := fmt.Sprintf("%d %d %s %d %d %d", e.Time.UnixMicro(), e.Process, e.Kind, e.Tenure, e.Partition, e.Offset)
	return fmt.Appendf(nil, "%-*s\n", lineSize-1, text)
}

func parse(line []byte) (Event, error) {
	f := strings.Fields(string(line))
	if len(f) != 6 || !bytes.HasSuffix(line, []byte("\n")) {
		return Event{}, fmt.Errorf("damaged journal line %q", line)
	}
	var err error
	number := func(i, bits int) int64 {
		n, bad := strconv.ParseInt(f[i], 10, bits)
		err = errors.Join(err, bad)
		return n
	}
	e := Event{time.UnixMicro(number(0, 64)), int(number(1, 32)), Kind(f[2]), int(number(3, 32)), int32(number(4, 32)), number(5, 64)}
	return e, err
}

// A Journal is an open file. Any goroutine may Append; one may call Next.
type Journal struct {
	file *os.File
	read int64
	buf  []byte
}

// Open opens or creates a journal.
func Open(path string) (*Journal, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	return &Journal{file: f}, nil
}

// Close closes the file.
func (j *Journal) Close() { _ = j.file.Close() }

// Append writes e with the present time. It panics if it cannot, since a run
// with a hole in its journal proves nothing.
func (j *Journal) Append(e Event) {
	e.Time = time.Now()
	if _, err := j.file.Write(e.line()); err != nil {
		panic(err)
	}
}

// Next returns the events that anyone has appended since the last call.
func (j *Journal) Next() ([]Event, error) {
	if j.buf == nil {
		j.buf = make([]byte, 1024*lineSize)
	}
	var events []Event
	for {
		n, err := j.file.ReadAt(j.buf, j.read)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		for rest := j.buf[:n]; len(rest) >= lineSize; rest = rest[lineSize:] {
			e, err := parse(rest[:lineSize])
			if err != nil {
				return nil, err
			}
			events = append(events, e)
			j.read += lineSize
		}
		if n < len(j.buf) {
			return events, nil
		}
	}
}
