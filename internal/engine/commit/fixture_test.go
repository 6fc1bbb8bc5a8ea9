package commit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

const (
	timeout    = time.Minute
	retryDelay = time.Second
)

var errLost = errors.New("the connection was lost")

func refusal(code driver.Code) error {
	return &driver.Error{Class: code.Class(), Code: code, Err: fmt.Errorf("code %d", code)}
}

// A fixture plays the engine and the broker to a Committer.
type fixture struct {
	*commit.Committer
	t     *testing.T
	now   clock.Time
	notes []note.Note
}

func newFixture(t *testing.T, cfg commit.Config) *fixture {
	f := &fixture{t: t}
	cfg.Timeout, cfg.BackOff = timeout, backoff.NewConstantBackOff(retryDelay)
	cfg.Note = func(n note.Note) { f.notes = append(f.notes, n) }
	f.Committer = commit.New(cfg)
	return f
}

// A partition is the only one of its topic.
type partition struct {
	*commit.Partition
	name   listener.TopicPartition
	ledger *ledger.Ledger
}

// assign returns a partition for which Kafka has the offset committed, read from there.
func (f *fixture) assign(topic string, committed int64) *partition {
	p := &partition{name: listener.TopicPartition{Topic: topic}}
	p.Partition = commit.NewPartition(p.name)
	f.Learn(p.Partition, driver.Topic{ID: driver.TopicID{1}}, driver.Offset{Offset: committed})
	p.readFrom(committed)
	return p
}

// readFrom gives p a new ledger with ten unfinished records.
func (p *partition) readFrom(offset int64) {
	p.ledger = new(ledger.New(ledger.Position{Offset: offset}, nil))
	for i := range int64(10) {
		p.ledger.Add(offset+i, 0, 1, 0)
	}
	p.Follow(p.ledger)
}

// finish finishes records of p, and makes a commit due.
func (f *fixture) finish(p *partition, offsets ...int64) commit.Seq {
	for _, o := range offsets {
		p.ledger.Finish(o)
	}
	f.Changed(p.Partition)
	return f.Request(f.now)
}

// take takes the next request, which should read as in "a@1 b@2", or "" if there is none.
func (f *fixture) take(want string) *commit.Request {
	f.t.Helper()
	f.Wake(f.now)
	var got []string
	r := f.Take()
	if r != nil {
		for _, o := range r.Offsets {
			got = append(got, fmt.Sprintf("%s@%d", o.Topic, o.Offset))
		}
	}
	if text := strings.Join(got, " "); text != want {
		f.t.Fatalf("the request at %v is %q; want %q", f.now, text, want)
	}
	return r
}

// answer takes the next request and answers it with err.
func (f *fixture) answer(want string, err error) commit.Result {
	f.t.Helper()
	f.take(want)
	return f.Done(err, f.now)
}

// after checks that nothing is sent or due for d, and lets that time pass.
func (f *fixture) after(d time.Duration) {
	f.t.Helper()
	f.take("")
	expect.Equal(f.t, "the time to the deadline", f.Deadline()-f.now, d)
	f.now += d
}

var errWaiting = errors.New("still waiting")

// resultOf returns what an ack has been told, or errWaiting.
func resultOf(ack <-chan error) error {
	select {
	case err := <-ack:
		return err
	default:
		return errWaiting
	}
}
