//go:build cgo

package workers

import (
	"context"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/internal/testing/testdriver"
	"github.com/harken/harken/listener"
)

func TestMarksPassBetweenTheDrivers(t *testing.T) {
	t.Parallel()
	for name, drivers := range map[string][2]container.Driver{
		"librdkafka to franz-go": {testdriver.Librdkafka(), franz.Driver()},
		"franz-go to librdkafka": {franz.Driver(), testdriver.Librdkafka()},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, 1)
			first := byKey(r, stuckOnX)
			first.Driver = drivers[0]
			leaveSample(r, first)
			expect.Equal(t, "metadata", testbed.Marks(r.Committed(r.Group, r.Source, 0)), sample)

			var offsets testbed.List[int64]
			second := r.Config()
			second.Driver = drivers[1]
			second.Handler = listener.HandlerFunc(func(_ context.Context, rec *listener.Record) error {
				offsets.Add(rec.Offset)
				return nil
			})
			r.Start(second)
			r.WaitOffset(0, 8)
			expect.List(t, "the next owner's deliveries", offsets.All(), 2, 3, 6)
		})
	}
}
