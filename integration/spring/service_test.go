//go:build realkafka

package spring_test

import (
	"encoding/json"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/testbed"
)

// A command starts the Spring service; the zero value stops it. See Member.java.
type command struct {
	Topic      string            `json:"topic,omitempty"`
	Group      string            `json:"group"`
	Partitions int               `json:"partitions"`
	Delays     []int64           `json:"delays"`
	Read       []string          `json:"read"`
	Properties map[string]string `json:"properties"`
	Naming     naming            `json:"naming"`
	Answer     bool              `json:"answer"`
	Share      bool              `json:"share"`
	Requests   *requests         `json:"requests"`
}

// A naming is how Spring names retry topics.
type naming struct {
	Suffix   string `json:"suffix"`
	ByIndex  bool   `json:"byIndex"`
	Unshared bool   `json:"unshared"`
}

// requests are sent by a ReplyingKafkaTemplate. See Requester.java.
type requests struct {
	ReplyTopic     string   `json:"replyTopic"`
	ReplyPartition *int32   `json:"replyPartition"`
	TextIDs        bool     `json:"textIds"`
	Values         []string `json:"values"`
}

type reply struct {
	Key, Value string
	Partition  int32
}

type delivery struct {
	Value, Topic string
	Attempt      int
}

// A deadLetter is what a reader makes of a dead letter's headers.
type deadLetter struct {
	Value, Topic, Group, Message string
	Partition                    int32
	Offset                       int64
	Attempt                      int // one more than the deliveries that failed
}

// A service is a JVM in which one Spring application at a time can run.
type service struct {
	commands   *json.Encoder
	done       chan struct{} // a value for each command, and closed when the JVM ends
	deliveries testbed.List[delivery]
	letters    testbed.List[deadLetter]
	replies    testbed.List[reply]
	listeners  testbed.List[[]string] // of each application with retry topics, as "topic group"
}

func startService(t *testing.T, brokers string) *service {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "mvn", "-q", "-B", "-f", "java/pom.xml", "compile").CombinedOutput(); err != nil {
		t.Fatalf("build the Java program, which needs Maven and Java 17: %v\n%s", err, out)
	}
	java := exec.CommandContext(t.Context(), "java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-cp", "java/target/classes:java/target/dependency/*", "twin.Main", "member", brokers)
	java.Stderr = t.Output()
	in, err := java.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := java.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := java.Start(); err != nil {
		t.Fatal(err)
	}
	s := &service{commands: json.NewEncoder(in), done: make(chan struct{}, 1)}
	go s.listen(out)
	t.Cleanup(func() {
		for range s.done { //nolint:revive // waits for listen to end
		}
		_ = java.Wait() // killed, as the test's context has ended
	})
	return s
}

func (s *service) listen(out io.Reader) {
	defer close(s.done)
	for dec := json.NewDecoder(out); ; {
		var report struct {
			Delivery   *delivery
			DeadLetter *deadLetter
			Reply      *reply
			Listeners  []string
		}
		switch err := dec.Decode(&report); {
		case err != nil:
			return
		case report.Delivery != nil:
			s.deliveries.Add(*report.Delivery)
		case report.DeadLetter != nil:
			s.letters.Add(*report.DeadLetter)
		case report.Reply != nil:
			s.replies.Add(*report.Reply)
		case report.Listeners != nil:
			s.listeners.Add(report.Listeners)
		default:
			s.done <- struct{}{}
		}
	}
}

// do returns once the application has started or stopped.
func (s *service) do(t *testing.T, c command) {
	t.Helper()
	if err := s.commands.Encode(c); err != nil {
		t.Fatalf("the Java program has ended: %v", err)
	}
	if _, ok := <-s.done; !ok {
		t.Fatal("the Java program has ended")
	}
}

func (s *service) stop(t *testing.T) {
	t.Helper()
	s.do(t, command{})
}

// await waits for n deliveries from a topic, its retry topics included, and returns them.
func await(t *testing.T, deliveries *testbed.List[delivery], topic string, n int) (got []delivery) {
	t.Helper()
	testbed.Eventually(t, "deliveries", func() bool {
		got = from(deliveries, topic)
		return len(got) >= n
	})
	return got
}

func from(deliveries *testbed.List[delivery], topic string) []delivery {
	return slices.DeleteFunc(deliveries.All(), func(d delivery) bool { return !strings.HasPrefix(d.Topic, topic) })
}
