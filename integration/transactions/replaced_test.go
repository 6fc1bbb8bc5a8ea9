package transactions

import (
	"fmt"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

const replacing = "replacing the Kafka client"

// The outage begins while one kind of request is on its way, and lasts until the
// broker has aborted the transaction.
func TestATransactionThatTimesOutInAnOutageIsWrittenOnce(t *testing.T) {
	t.Parallel()
	for what, fault := range map[string]kafkatest.Fault{
		// Holding the offsets could hold the records too, since they are added to the transaction on the same connection.
		"offsets": {On: kafkatest.OnCommit, Code: kafkatest.CoordinatorLoadInProgress},
		"end":     {On: kafkatest.OnEndTransaction, Hold: true},
	} {
		for _, static := range []bool{false, true} {
			t.Run(fmt.Sprint(what, "/static=", static), func(t *testing.T) {
				p := newPipe(t, 1)
				p.cfg.Properties["transaction.timeout.ms"] = "3000"
				if static {
					p.static()
				}
				p.fill(2)
				run := p.Start(p.cfg)
				p.WaitOffset(0, 2)

				held := p.Inject(fault)
				sent := p.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: p.out, DropAnswer: true, Times: 2})
				p.fill(2)
				sent.Wait(2) // the second is a repeat, so the first has reached the log
				held.Wait(1)
				restore := p.Outage()
				held.Clear()
				p.Produce(p.out, kafkatest.Values(0, "behind")...)
				p.want(p.out, "A0 A1 behind") // readable once the transaction before it is aborted
				restore()

				p.fill(2)
				p.finish(run, 6)
				p.want(p.out, "A0 A1 behind A2 A3 A4 A5")
				p.WaitLog(replacing)
			})
		}
	}
}

// The offsets of each producer are kept from the broker until the end, and then
// arrive while a later one is at work.
func TestAnyNumberOfProducersCanBeReplaced(t *testing.T) {
	p := newPipe(t, 1)
	p.cfg.Properties["transaction.timeout.ms"] = "2000"
	held := p.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
	defer held.Clear()
	inputs := p.fill(5)
	run := p.Start(p.cfg)
	for n := range 9 {
		testbed.Eventually(t, "a replacement", func() bool { return len(p.Log.Lines(replacing)) > n })
	}
	held.Clear()
	inputs = append(inputs, p.fill(5)...)
	p.finish(run, 10)
	p.wantOnce(inputs, container.ByPartition)
}
