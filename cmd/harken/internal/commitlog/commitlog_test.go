package commitlog_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/cmd/harken/internal/commitlog"
)

var key = []byte("\x00\x01\x00\x07billing\x00\x06orders\x00\x00\x00\x02")

func TestEveryVersionOfACommit(t *testing.T) {
	for version := range int16(5) {
		value := kmsg.OffsetCommitValue{Version: version, Offset: 42, Metadata: "note", CommitTimestamp: 1700000000000}
		c, err := commitlog.Decode(key, value.AppendTo(nil), time.Time{})
		if err != nil || c.Group != "billing" || c.Topic != "orders" || c.Partition != 2 ||
			*c.Offset != 42 || c.Metadata != "note" || c.Time.UnixMilli() != 1700000000000 || c.Tombstone {
			t.Errorf("version %d: got %+v, %v", version, c, err)
		}
	}
}

func TestTombstone(t *testing.T) {
	written := time.Unix(5, 0)
	if c, err := commitlog.Decode(key, nil, written); err != nil || !c.Tombstone || c.Offset != nil || !c.Time.Equal(written) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestOtherRecordsAreNotCommits(t *testing.T) {
	for kind := byte(2); kind < 30; kind++ {
		if _, err := commitlog.Decode(append([]byte{0, kind}, key[2:]...), nil, time.Time{}); !errors.Is(err, commitlog.ErrNotCommit) {
			t.Errorf("type %d: got %v", kind, err)
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	for _, c := range [][2][]byte{{nil, nil}, {key[:9], nil}, {key, {}}, {key, {0, 3, 0}}} {
		if _, err := commitlog.Decode(c[0], c[1], time.Time{}); err == nil || errors.Is(err, commitlog.ErrNotCommit) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}
