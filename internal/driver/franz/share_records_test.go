package franz

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
)

// withGaps has a marker at 2, and nothing at 0, 4, 5 and 8.
var withGaps = slices.Concat(batchOf(1, 1, transactional), batchOf(2, 1, control, 0, 0, 0, 1), batchOf(3, -1, 0), batchOf(6, -1, 0), batchOf(7, -1, 0))

func acquire(data []byte, checkCRCs bool) ([]driver.Acquired, error) {
	return appendAcquired(nil, driver.SharePartition{}, &kmsg.ShareFetchResponseTopicPartition{
		Records:         data,
		AcquiredRecords: []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{{FirstOffset: 7, LastOffset: 8, DeliveryCount: 2}, {LastOffset: 5, DeliveryCount: 1}},
	}, &decoder{checkCRCs: checkCRCs})
}

func texts(acquired []driver.Acquired) (all []string) {
	for _, a := range acquired {
		all = append(all, fmt.Sprint(a.Offset, a.Gap, a.Deliveries))
	}
	return all
}

// A gap is archived, so a record that is taken for one is lost.
func TestARecordIsNeverTakenForAGap(t *testing.T) {
	want := []string{"0 true 1", "1 false 1", "2 true 1", "3 false 1", "4 true 1", "5 true 1", "7 false 2", "8 true 2"}
	for size := range len(withGaps) + 1 {
		if c, _, _ := newChunk(&kmsg.FetchResponseTopicPartition{RecordBatches: withGaps[:size]}, position{}, false); c.size == size && size < len(withGaps) {
			continue // a broker leaves out no whole batch that has an acquired offset
		}
		acquired, err := acquire(withGaps[:size], true)
		expect.NoError(t, err)
		if expect.List(t, "what a cut answer gives", texts(acquired), want[:len(acquired)]...); size == len(withGaps) {
			expect.Equal(t, "offsets", len(acquired), len(want))
		}
	}
	none, err := acquire(nil, true)
	expect.NoError(t, err)
	expect.List(t, "what an empty answer gives", texts(none))
	damaged := slices.Clone(withGaps)
	damaged[len(damaged)-1]++
	acquired, err := acquire(damaged, true)
	expect.List(t, "what a damaged answer gives", texts(acquired), want[:6]...)
	expect.Equal(t, "class", driver.ClassOf(err), driver.Unreadable)
}

// Whatever the bytes, only acquired offsets come out, once each and in order.
func FuzzAppendAcquired(f *testing.F) {
	f.Add(withGaps)
	f.Fuzz(func(t *testing.T, data []byte) {
		acquired, _ := acquire(data, false)
		for i, a := range acquired {
			expect.Equal(t, "offset", a.Offset, []int64{0, 1, 2, 3, 4, 5, 7, 8}[i])
		}
	})
}
