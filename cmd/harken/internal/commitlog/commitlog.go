// Package commitlog decodes the offset commits in a broker's __consumer_offsets.
package commitlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is where the group coordinator keeps its state.
const Topic = "__consumer_offsets"

// A key begins with the type of its record. Types 0 and 1 are commits; those
// above describe classic, consumer, share and streams groups.
const lastCommitType = 1

// ErrNotCommit is returned for the coordinator's other records.
var ErrNotCommit = errors.New("not an offset commit")

// A Commit is a group's new offset in a partition, or the removal of its offset.
type Commit struct {
	Time      time.Time `json:"time"`
	Group     string    `json:"group"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    *int64    `json:"offset"` // nil in a tombstone
	Metadata  string    `json:"metadata"`
	Tombstone bool      `json:"tombstone"`
}

// Decode reads one record. A tombstone has no time of its own, and takes written.
func Decode(key, value []byte, written time.Time) (Commit, error) {
	if len(key) < 2 {
		return Commit{}, errors.New("its key has no record type")
	}
	if binary.BigEndian.Uint16(key) > lastCommitType {
		return Commit{}, ErrNotCommit
	}
	var k kmsg.OffsetCommitKey
	if err := k.ReadFrom(key); err != nil {
		return Commit{}, fmt.Errorf("reading its key: %w", err)
	}
	c := Commit{Time: written.UTC(), Group: k.Group, Topic: k.Topic, Partition: k.Partition, Tombstone: value == nil}
	if c.Tombstone {
		return c, nil
	}
	var v kmsg.OffsetCommitValue
	if err := v.ReadFrom(value); err != nil {
		return Commit{}, fmt.Errorf("reading its value: %w", err)
	}
	c.Time, c.Offset, c.Metadata = time.UnixMilli(v.CommitTimestamp).UTC(), &v.Offset, v.Metadata
	return c, nil
}
