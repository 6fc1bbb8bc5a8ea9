package topics

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver"
)

// Kafka's defaults, below which a created topic's settings never go.
const (
	leastMessageBytes = 1_048_588
	leastRetention    = 7 * 24 * time.Hour
)

// create creates a topic that failed records of sources go to. It takes records as
// large as they do. A retry topic keeps a record as long as its source does, counted
// from when the record is due.
func (s Set) create(ctx context.Context, c driver.Cluster, name string, partitions int, sources []string) error {
	var largest int64
	retention := leastRetention.Milliseconds()
	for _, source := range sources {
		config, err := c.TopicConfig(ctx, source)
		// Reading a topic's settings takes a right that a consumer need not have.
		if err != nil && driver.ClassOf(err) != driver.Rejected {
			return err
		}
		largest = max(largest, number(config["max.message.bytes"]))
		if ms := number(config["retention.ms"]); ms < 0 {
			retention = math.MaxInt64 // for ever
		} else {
			retention = max(retention, ms)
		}
	}
	config := map[string]string{}
	if largest > 0 {
		config["max.message.bytes"] = strconv.FormatInt(max(largest, leastMessageBytes), 10)
	}
	if delay, ok := s.Delays[strings.TrimPrefix(name, sources[0])]; ok && name != s.DeadLetter {
		config["retention.ms"] = "-1"
		if retention < math.MaxInt64-delay.Milliseconds() {
			config["retention.ms"] = strconv.FormatInt(retention+delay.Milliseconds(), 10)
		}
	}
	return c.CreateTopic(ctx, name, partitions, config)
}

// number returns 0 for a setting that is absent.
func number(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}
