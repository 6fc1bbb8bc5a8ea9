package nogroup

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/service"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/builtin"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// keysEnv names the variable that holds the size of the cache.
const keysEnv = "HARKEN_TEST_CACHE_KEYS"

func TestACacheIsWholeWhenTheNextListenerStarts(t *testing.T) {
	t.Parallel()
	keys, err := strconv.Atoi(cmp.Or(os.Getenv(keysEnv), "10000"))
	expect.NoError(t, err)
	const partitions, chunk = 4, 10_000
	r := rig.New(t, partitions, "cleanup.policy=compact")
	for first := 0; first < keys; first += chunk {
		var records []kafkatest.Record
		for i := first; i < min(first+chunk, keys); i++ {
			records = append(records, kafkatest.Record{Partition: int32(i % partitions), Key: []byte(strconv.Itoa(i)), Value: make([]byte, 50)})
		}
		r.Produce(r.Source, records...)
	}
	orders := r.Topic(1)
	r.Fill(orders, 0, 1)

	cache, down := map[string]bool{}, testbed.NewGate(t)
	var size atomic.Int64
	prices := noGroup(r, nil)
	prices.Name, prices.Properties["group.id"] = "prices", r.Group+"-unused"
	prices.Handler = listener.HandlerFunc(func(_ context.Context, rec *listener.Record) error {
		cache[string(rec.Key)] = true
		if size.Store(int64(len(cache))); len(cache) == keys/10 {
			down.Pass()
		}
		return nil
	})
	sizeAtStart := make(chan int64, 1)
	billing := r.Config()
	billing.Topics = []string{orders}
	billing.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { sizeAtStart <- size.Load(); return nil })
	svc, err := service.New(service.Listener{Config: prices}, service.Listener{Config: billing, After: []string{"prices"}})
	expect.NoError(t, err)
	// However far the client reads ahead, this partition is still to be fetched in the outage.
	svc.Container("prices").PausePartitions(r.Partition(0))
	began := time.Now()
	stop := r.Run(svc.Run)

	testbed.Eventually(t, "a tenth of the keys", func() bool { return size.Load() == int64(keys/10) })
	restore := r.Outage()
	svc.Container("prices").ResumePartitions(r.Partition(0))
	down.Open()
	testbed.Eventually(t, "the outage to show", func() bool {
		err := svc.Container("prices").Ready()
		return err != nil && strings.Contains(err.Error(), "no broker answers")
	})
	during := size.Load()
	if during == int64(keys) {
		t.Fatal("the cache was loaded before the outage")
	}
	expect.Equal(t, "the next listener", svc.Container(r.Group).Status().State, container.Created)
	expect.NoError(t, svc.Live())
	restore()

	expect.Equal(t, "keys at the next listener's first call", testbed.Receive(t, "the next listener", sizeAtStart), int64(keys))
	t.Logf("%d keys, %d of them by the outage; the next listener's first call came after %v", keys, during, time.Since(began))
	stop()
	ours := slices.DeleteFunc(groups(t, r), func(name string) bool {
		return name != "harken" && name != "prices" && !strings.HasPrefix(name, r.Group)
	})
	expect.List(t, "groups on the broker", ours, r.Group)
}

// groups lists the broker's groups.
func groups(t *testing.T, r *rig.Rig) []string {
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	c, err := builtin.Or(new(container.Driver)).NewConsumer(driver.Settings{Brokers: r.Addrs(), Logger: r.Config().Logger}, "")
	expect.NoError(t, err)
	defer func() { expect.NoError(t, c.Close(ctx)) }()
	expect.NoError(t, c.Connect(ctx))
	names, err := c.Groups(ctx)
	expect.NoError(t, err)
	return names
}
