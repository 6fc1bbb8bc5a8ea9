//go:build cgo

package rdkafka

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// logFacts holds what librdkafka 2.15.1 tells only its log. Any goroutine may use
// it. Each line that it reads has a test that fails if the wording changes.
type logFacts struct {
	synced chan struct{} // gets a value when the line of syncFacts has been read

	mu         sync.Mutex
	topicIDs   map[string]driver.TopicID             // under which each topic is fetched
	resets     map[listener.TopicPartition]int64     // the last position that was out of range
	lostLeader map[listener.TopicPartition]time.Time // when a fetch last found no leader or topic
}

func newLogFacts() *logFacts {
	return &logFacts{
		synced: make(chan struct{}, 1), topicIDs: map[string]driver.TopicID{},
		resets: map[listener.TopicPartition]int64{}, lostLeader: map[listener.TopicPartition]time.Time{},
	}
}

// askForFacts turns on the debug lines that logFacts reads.
func askForFacts(config kafka.ConfigMap) {
	asked, _ := config["debug"].(string)
	config["debug"], config["log_level"] = strings.TrimPrefix(asked+",topic", ","), "7"
}

const syncLine = "Application pausing 0 partition(s)"

var (
	topicIDLine    = regexp.MustCompile(`^Topic (\S+) changed id from \S+ to (\S{22})`)
	resetLine      = regexp.MustCompile(`^(\S+) \[(\d+)\]: offset reset \(at offset (\d+)`)
	lostLeaderLine = regexp.MustCompile(`^(\S+) \[(\d+)\]: broker unavailable`)
)

// read notes what a line says, and reports whether it is the line of syncFacts.
func (f *logFacts) read(e kafka.LogEvent) (isSync bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case e.Message == syncLine:
		select {
		case f.synced <- struct{}{}:
		default: // nobody waits any more
		}
		return true
	case e.Tag == "METADATA" && strings.Contains(e.Message, " changed id "):
		if match := topicIDLine.FindStringSubmatch(e.Message); match != nil {
			if id, err := base64.RawStdEncoding.DecodeString(match[2]); err == nil {
				f.topicIDs[match[1]] = driver.TopicID(id)
			}
		}
	case e.Tag == "OFFSET" && e.Level < debugLevel:
		if match := resetLine.FindStringSubmatch(e.Message); match != nil {
			f.resets[partitionOf(match)], _ = strconv.ParseInt(match[3], 10, 64) // it is all digits
		}
	case e.Tag == "BROKERUA":
		if match := lostLeaderLine.FindStringSubmatch(e.Message); match != nil {
			f.lostLeader[partitionOf(match)] = e.Timestamp
		}
	}
	return false
}

// partitionOf returns the partition in a match's first two groups.
func partitionOf(match []string) listener.TopicPartition {
	n, _ := strconv.ParseInt(match[2], 10, 32) // it is all digits
	return listener.TopicPartition{Topic: match[1], Partition: int32(n)}
}

// topicID returns zero if the broker has given none.
func (f *logFacts) topicID(topic string) driver.TopicID {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.topicIDs[topic]
}

// takeReset returns and forgets the position that librdkafka last gave up because
// it was out of range, or returns 0.
func (f *logFacts) takeReset(p listener.TopicPartition) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer delete(f.resets, p)
	return f.resets[p]
}

func (f *logFacts) lostLeaderLately(p listener.TopicPartition) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.lostLeader[p]) < time.Minute
}

// syncTimeout is reached only if the logger blocks, or librdkafka's wording changes.
const syncTimeout = 30 * time.Second

// syncFacts returns once every line that librdkafka has logged so far has been
// read. It makes librdkafka log a line, by pausing nothing, and waits for that
// line. No broker takes part, so an outage does not hold it up.
func (c *consumer) syncFacts() error {
	if err := c.raw.Pause(nil); err != nil {
		return describe("read librdkafka's log", err)
	}
	select {
	case <-c.facts.synced:
		return nil
	case <-time.After(syncTimeout):
		// The line may still come, and would be taken for a later one.
		return c.end(&driver.Error{Class: driver.ClientFailed, Err: fmt.Errorf(
			"librdkafka's log has not moved for %v; check that Logger does not block", syncTimeout)})
	}
}
