//go:build realkafka

package drivertest

import (
	"strings"
	"testing"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/kafkatest"
)

// The tests here need checks that only a real broker makes.

func (s suite) TestOversizedMetadataIsTooLarge(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	o := f.At(0, 0)
	o.Metadata = strings.Repeat("x", 5000)
	WantError(t, m.Commit(f.Ctx, []driver.Offset{o}), driver.TooLarge, driver.OffsetMetadataTooLarge, "offset.metadata.max.bytes")
}

func (s suite) TestKeylessRecordOfCompactedTopicIsNamed(t *testing.T) {
	f := NewFixture(t, s.Driver, 1, "cleanup.policy=compact")
	ms := []delivery.Outgoing{f.Out("a"), f.Out("b"), f.Out("c")}
	ms[0].Key, ms[2].Key = []byte("k"), []byte("k")
	err := f.Transactor(nil).Transact(f.Ctx, driver.Transaction{Records: ms})
	WantError(t, err, driver.Rejected, driver.InvalidRecord, "needs a key")
	WantRefused(t, err, 1)
}
