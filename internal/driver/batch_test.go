package driver_test

import (
	"testing"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// Each record has 100 bytes, and the records go round 10 partitions.
func TestABatchIsFullAtTheFirstOfItsLimits(t *testing.T) {
	room := func(records, bytes int) func(listener.TopicPartition) driver.Room {
		return func(listener.TopicPartition) driver.Room { return driver.Room{Records: records, Bytes: bytes} }
	}
	for name, c := range map[string]struct {
		driver.Batch
		want int
	}{
		"its records":           {driver.Batch{MaxRecords: 7}, 7},
		"its bytes":             {driver.Batch{MaxRecords: 99, MaxBytes: 450, RoomOf: room(9, 900)}, 5},
		"a partition's records": {driver.Batch{MaxRecords: 99, RoomOf: room(2, 900)}, 11},
		"a partition's bytes":   {driver.Batch{MaxRecords: 99, RoomOf: room(9, 250)}, 21},
		"no room at all":        {driver.Batch{MaxRecords: 99, RoomOf: room(0, 0)}, 1},
	} {
		for range 2 {
			m := driver.Message{TopicPartition: listener.TopicPartition{Topic: "t"}, Value: make([]byte, 100)}
			for c.Add(&m) {
				m.Partition = (m.Partition + 1) % 10
			}
			expect.Equal(t, name, len(c.Messages), c.want)
			c.Reset()
		}
	}
}
