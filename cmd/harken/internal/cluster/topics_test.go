package cluster_test

import (
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	_ "github.com/harken/harken/internal/testing/testdriver" // follows HARKEN_TEST_DRIVER
	"github.com/harken/harken/kafkatest"
)

func TestMain(m *testing.M) { testbed.Main(m, 1) }

func TestOffsetsOfMorePartitionsThanOneRequestTakes(t *testing.T) {
	b := kafkatest.New(t)
	b.CreateTopic("wide", 1_100)
	records := map[int32]int64{0: 1, 499: 2, 500: 3, 1_099: 4}
	for p, n := range records {
		b.Produce("wide", kafkatest.Values(p, make([]string, n)...)...)
	}
	c, err := cluster.Connect(t.Context(), cluster.Options{Brokers: b.Addrs(), Timeout: testbed.Patience})
	expect.NoError(t, err)
	defer c.Close()
	ps, err := c.Partitions(t.Context(), "wide")
	expect.NoError(t, err)
	spans, err := c.Spans(t.Context(), ps)
	expect.NoError(t, err)
	since, err := c.OffsetsAt(t.Context(), time.Now().Add(-time.Hour).UnixMilli(), ps)
	expect.NoError(t, err)
	for i, p := range ps {
		expect.Equal(t, "a span", spans[i], cluster.Span{TopicPartition: p, End: records[p.Partition]})
		expect.Equal(t, p.String()+" has no record since then", since[p] == driver.None, records[p.Partition] == 0)
	}
}
