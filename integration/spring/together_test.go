//go:build realkafka

package spring_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

const partitions = 4

func TestLivingWithSpring(t *testing.T) {
	brokers := os.Getenv(testbed.BrokersEnv)
	if brokers == "" {
		t.Fatalf("set %s to a real cluster; scripts/kafka starts one", testbed.BrokersEnv)
	}
	spring := startService(t, brokers)
	run := func(name string, test func(*pair)) {
		t.Run(name, func(t *testing.T) {
			bed := testbed.New(t)
			defer spring.stop(t)
			test(&pair{t: t, bed: bed, spring: spring, topic: bed.Topic(partitions), group: bed.Name()})
		})
	}

	const cooperative = "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
	for _, g := range []struct {
		name   string
		harken kafkatest.Protocol
		spring map[string]string
	}{
		{"eager", kafkatest.Eager, nil},
		{"cooperative", kafkatest.Cooperative, map[string]string{"partition.assignment.strategy": cooperative}},
		{"cooperative and Spring's default", kafkatest.Cooperative, nil},
		{"consumer", kafkatest.Consumer, map[string]string{"group.protocol": "consumer"}},
	} {
		run("one group/"+g.name, func(p *pair) { p.consumerGroup(g.harken, g.spring) })
	}
	run("one share group", (*pair).shareGroup)
	run("Harken takes up what Spring forwarded", (*pair).springForwards)
	run("Spring takes up what Harken forwarded", (*pair).harkenForwards)
	run("Spring resumes from a commit with marks", (*pair).marks)
	run("every strategy gives the same names", (*pair).sameNames)
	for name, d := range drivers {
		on := func(test func(*pair)) func(*pair) { return func(p *pair) { p.driver = d; test(p) } }
		run("retry topics by index/"+name, on((*pair).shareNumberedTopics))
		run("Spring asks and Harken replies/"+name, on((*pair).springAsks))
		run("Harken asks and Spring replies/"+name, on((*pair).harkenAsks))
	}
}

// A pair is one service, written once for Spring and once for Harken. In both,
// the value "fail N" fails its first N attempts.
type pair struct {
	t            *testing.T
	bed          *testbed.Bed
	spring       *service
	topic, group string
	driver       container.Driver
	deliveries   testbed.List[delivery] // Harken's
}

// startSpring reads only the topics with the given suffixes.
func (p *pair) startSpring(properties map[string]string, suffixes ...string) {
	c := command{Topic: p.topic, Group: p.group, Partitions: partitions, Delays: []int64{200, 400}, Properties: properties}
	for _, s := range suffixes {
		c.Read = append(c.Read, p.topic+s)
	}
	p.spring.do(p.t, c)
}

func (p *pair) config() container.Config {
	cfg := baseConfig(p.t, p.bed, p.topic, p.group)
	cfg.Driver, cfg.Handler = p.driver, listener.HandlerFunc(p.handle)
	return cfg
}

func (p *pair) configWithRetries() container.Config {
	cfg := p.config()
	cfg.CreateTopics = true
	cfg.ErrorHandler = errorhandler.Policy{
		RetryTopics: errorhandler.RetryTopics{Delays: []time.Duration{millis(200), millis(400)}},
		Recover:     errorhandler.DeadLetter{},
	}
	return cfg
}

func (p *pair) handle(_ context.Context, r *listener.Record) error {
	p.deliveries.Add(delivery{string(r.Value), r.Topic, r.Attempt})
	var failures int
	if _, err := fmt.Sscanf(string(r.Value), "fail %d", &failures); err == nil && r.Attempt <= failures {
		return errBoom
	}
	return nil
}

func (p *pair) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// consumerGroup has each side join the other, and leave it, while records flow.
// Under the classic protocols each leads the group in turn, and reads the other's subscription.
func (p *pair) consumerGroup(protocol kafkatest.Protocol, properties map[string]string) {
	cfg := p.config()
	cfg.Properties = kafkatest.Properties(protocol)
	f := &feed{pair: p, partitions: partitions}
	flow := f.flow
	harken, spring := &p.deliveries, &p.spring.deliveries
	together := func(what string) {
		flow(what, harken, spring)
		flow(what+", and stay", harken, spring)
	}

	p.startSpring(properties, "")
	flow("Spring to work alone", spring)
	_, stop := start(p.t, cfg)
	together("Harken to join Spring")
	p.spring.stop(p.t)
	flow("Harken to work alone", harken)
	p.startSpring(properties, "")
	together("Spring to join Harken")
	p.must(stop())
	flow("Spring to work alone again", spring)
	f.wantAllHandled(harken, spring)
}

// A feed sends numbered records to every partition of a pair's topic.
type feed struct {
	*pair
	partitions, sent int
}

func (f *feed) send() {
	var records []kafkatest.Record
	for i := range 10 * f.partitions {
		records = append(records, kafkatest.Record{Partition: int32(i % f.partitions), Value: []byte(strconv.Itoa(f.sent + i))})
	}
	f.bed.Produce(f.topic, records...)
	f.sent += len(records)
}

// flow sends records until each of the members has handled some of them.
func (f *feed) flow(what string, members ...*testbed.List[delivery]) {
	first := f.sent
	testbed.Eventually(f.t, what, func() bool {
		f.send()
		time.Sleep(20 * time.Millisecond) // sets the rate
		return !slices.ContainsFunc(members, func(m *testbed.List[delivery]) bool {
			return !slices.ContainsFunc(from(m, f.topic), func(d delivery) bool {
				n, _ := strconv.Atoi(d.Value)
				return n >= first
			})
		})
	})
	f.send() // in flight during the next change
}

// wantAllHandled waits for the last commits, stops Spring and looks for lost records.
// It returns the number of repeats.
func (f *feed) wantAllHandled(members ...*testbed.List[delivery]) (repeated int) {
	for partition := range int32(f.partitions) {
		f.bed.WaitCommit(f.group, f.topic, partition, int64(f.sent/f.partitions))
	}
	f.spring.stop(f.t)
	handled, shares := map[string]int{}, []int{}
	for _, m := range members {
		deliveries := from(m, f.topic)
		shares = append(shares, len(deliveries))
		for _, d := range deliveries {
			handled[d.Value]++
		}
	}
	for i := range f.sent {
		if handled[strconv.Itoa(i)] == 0 {
			f.t.Fatalf("record %d of %d was lost", i, f.sent)
		}
		repeated += handled[strconv.Itoa(i)] - 1
	}
	f.t.Logf("%d records, shared as %v, none lost, %d repeated", f.sent, shares, repeated)
	return repeated
}

// failures are a record that the first retry heals, and one that nothing does.
func (p *pair) failures() {
	p.bed.Produce(p.topic, kafkatest.Values(2, "fail 1", "fail 9")...)
}

// retries are the deliveries that the failures are owed after the first.
func (p *pair) retries() []delivery {
	return []delivery{{"fail 1", p.topic + "-retry-200", 2}, {"fail 9", p.topic + "-retry-200", 2}, {"fail 9", p.topic + "-retry-400", 3}}
}

func (p *pair) expect(who string, got, want []delivery) {
	p.t.Helper()
	if !slices.Equal(got, want) {
		p.t.Errorf("%s handled\n%v\nwant\n%v", who, got, want)
	}
}

// springForwards: Spring fails first, Harken retries and gives up, and Spring
// reads the dead letter and finds nothing left in the retry groups.
func (p *pair) springForwards() {
	p.failures()
	p.startSpring(nil, "")
	p.bed.WaitCommit(p.group, p.topic, 2, 2)
	p.spring.stop(p.t)

	_, stop := start(p.t, p.configWithRetries())
	p.bed.WaitRecords(p.topic+"-dlt", 1)
	p.must(stop())
	p.expect("Harken", p.deliveries.All(), p.retries())

	p.startSpring(nil, "", "-retry-200", "-retry-400", "-dlt")
	testbed.Eventually(p.t, "Spring to read the dead letter", func() bool { return len(p.spring.letters.All()) > 0 })
	want := deadLetter{Value: "fail 9", Topic: p.topic, Partition: 2, Offset: 1, Group: p.group, Message: "boom", Attempt: 4}
	if got := p.spring.letters.All()[0]; got != want {
		p.t.Errorf("Spring read the dead letter as\n%+v\nwant\n%+v", got, want)
	}

	// Had Spring not found Harken's commits, the old retries would come before this one's.
	p.bed.Produce(p.topic, kafkatest.Values(2, "fail 2")...)
	p.expect("Spring", await(p.t, &p.spring.deliveries, p.topic, 5)[2:], []delivery{
		{"fail 2", p.topic, 1}, {"fail 2", p.topic + "-retry-200", 2}, {"fail 2", p.topic + "-retry-400", 3},
	})
}

// harkenForwards: Harken fails first, Spring retries and gives up, and Harken
// reads the dead letter.
func (p *pair) harkenForwards() {
	p.failures()
	cfg := p.configWithRetries()
	cfg.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
		if r.Topic != p.topic {
			return listener.Nack(time.Hour, errors.New("left for Spring"))
		}
		return p.handle(ctx, r)
	})
	_, stop := start(p.t, cfg)
	p.bed.WaitCommit(p.group, p.topic, 2, 2)
	p.must(stop())

	p.startSpring(nil, "", "-retry-200", "-retry-400")
	letter := p.bed.WaitRecords(p.topic+"-dlt", 1)[0]
	p.spring.stop(p.t)
	p.expect("Spring", from(&p.spring.deliveries, p.topic), p.retries())

	facts := headers.Decode(letter.Headers) // what "harken dlt" shows and replays by
	got := deadLetter{
		Value: string(letter.Value), Topic: facts.Origin.Topic, Partition: facts.Origin.Partition, Offset: facts.Origin.Offset,
		Group: facts.Group, Message: facts.Exception.Message, Attempt: facts.Attempts + 1,
	}
	want := deadLetter{Value: "fail 9", Topic: p.topic, Partition: 2, Offset: 1, Group: p.group, Message: got.Message, Attempt: 4}
	if got != want || !strings.HasSuffix(got.Message, "; boom") {
		p.t.Errorf("Harken read the dead letter as\n%+v\nwant\n%+v, with a message that ends in boom", got, want)
	}
}

// marks: Spring does not know what Harken's commit metadata means. It must start
// at the offset, repeat the marked records, and leave a commit that Harken can use.
func (p *pair) marks() {
	p.bed.Fill(p.topic, 0, 4)
	cfg := p.config()
	cfg.AckMode = ackmode.Manual
	cfg.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
		if err := p.handle(ctx, r); err != nil || r.Offset == 1 {
			return err
		}
		return r.Ack()
	})
	_, stop := start(p.t, cfg)
	await(p.t, &p.deliveries, p.topic, 4)
	p.must(stop())
	if o := p.bed.Committed(p.group, p.topic, 0); o.Offset != 1 || !strings.HasPrefix(testbed.Marks(o), "harken:") {
		p.t.Fatalf("Harken committed %+v, want offset 1 with marks", o)
	}

	p.startSpring(nil, "")
	p.bed.WaitCommit(p.group, p.topic, 0, 4)
	p.spring.stop(p.t)
	p.expect("Spring", from(&p.spring.deliveries, p.topic), []delivery{{"1", p.topic, 1}, {"2", p.topic, 1}, {"3", p.topic, 1}})

	p.bed.Produce(p.topic, kafkatest.Values(0, "4")...)
	_, stop = start(p.t, cfg)
	p.expect("Harken", await(p.t, &p.deliveries, p.topic, 5)[4:], []delivery{{"4", p.topic, 1}})
	p.must(stop())
}
