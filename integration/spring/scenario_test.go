package spring_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/harken/harken/ackmode"
)

// A scenario is one entry of testdata/scenarios.json, which the Java program
// reads too. Times are in milliseconds.
type scenario struct {
	Name      string
	Records   []int            // how many each partition (A, B, C) holds at the start
	Committed map[string]int64 // the group's offsets at the start, by partition
	Waiting   map[string]int64 // records put on the retry topic, and how soon each is due
	MaxPoll   int
	Reset     string // auto.offset.reset; "" is earliest, and "default" leaves it unset

	Batch        bool
	AckMode      ackmode.Mode
	AckCount     int
	AckTime      int64
	AsyncAcks    bool // Ack; otherwise AckThrough, which is Spring's plain acknowledge()
	Transactions bool

	Attempts int   // 0 is 10
	BackOff  int64 // also the delay of a nack
	// Recoverer is "" for one that only notes the record, "deadLetter", "stop"
	// to give up, or "default" for what each library does when told nothing.
	Recoverer      string
	RecovererFails int // so many of its first calls
	RetryDelays    []int64

	RefuseCommits []string // why each of the first commits fails: "retriable" or "rebalance"
	Script        []rule   // a delivery that no rule applies to succeeds
	Then          []string // steps from outside the handler, each once all is quiet
	Spring        map[string]bool
}

// A rule gives the steps for deliveries that include the record On, or for all
// with "*". The first that applies is used, at most Times times unless that is 0.
type rule struct {
	On    string
	Times int
	Steps []string
}

// An outcome is what a scenario came to. Its topic is called t, and its group g.
type outcome struct {
	Trace   string
	Groups  map[string]string     // by topic, where there are retry topics
	Written map[string][][]string // by topic: for each record, a line for it and one for each header
}

// A recording is testdata/spring.json, which scripts/spring-traces writes.
type recording struct {
	SpringKafka string
	Scenarios   map[string]outcome
}

// A difference is an entry of testdata/differences.json: the trace that Harken
// gives instead of Spring's, and the reasons, as docs/spring.md names them.
type difference struct {
	Trace   string
	Reasons []string
}

func load[T any](t *testing.T, file string) (v T) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + file)
	if err != nil {
		t.Fatal(err)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&v); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return v
}
