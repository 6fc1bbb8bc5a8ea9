//go:build realkafka

package spring_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func durations(ms ...int64) (ds []time.Duration) {
	for _, n := range ms {
		ds = append(ds, time.Duration(n)*time.Millisecond)
	}
	return ds
}

// sameNames: under each of Spring's strategies, both name topics and groups alike.
func (p *pair) sameNames() {
	for _, n := range []naming{{}, {ByIndex: true}, {Unshared: true}, {ByIndex: true, Unshared: true, Suffix: ".again"}} {
		for _, delays := range [][]int64{{100}, {100, 100}, {100, 200, 200}} {
			p.spring.do(p.t, command{Topic: p.topic, Group: p.group, Delays: delays, Naming: n})
			want := []string{p.topic + " " + p.group, p.topic + "-dlt " + p.group + "-dlt"}
			for _, l := range retrytopic.Levels(errorhandler.RetryTopics{Delays: durations(delays...), Suffix: n.Suffix, ByIndex: n.ByIndex, Unshared: n.Unshared}) {
				want = append(want, p.topic+l.Suffix+" "+p.group+l.Suffix)
			}
			reports := p.spring.listeners.All()
			expect.List(p.t, fmt.Sprintf("%+v with %v", n, delays), slices.Sorted(slices.Values(reports[len(reports)-1])), slices.Sorted(slices.Values(want))...)
		}
	}
}

// shareNumberedTopics has both sides in one group, with the retry topics that Spring
// Boot's properties give. Only Harken reads the first, so records cross both ways.
func (p *pair) shareNumberedTopics() {
	delays := []int64{100, 200, 200}
	first, last, dlt := p.topic+"-retry-0", p.topic+"-retry-1", p.topic+"-dlt"
	p.spring.do(p.t, command{
		Topic: p.topic, Group: p.group, Partitions: partitions, Delays: delays, Naming: naming{ByIndex: true}, Read: []string{p.topic, last},
	})
	cfg := p.config() // Spring has created the topics
	cfg.ErrorHandler = errorhandler.Policy{
		RetryTopics: errorhandler.RetryTopics{Delays: durations(delays...), ByIndex: true},
		Recover:     errorhandler.DeadLetter{},
	}
	c, stop := start(p.t, cfg)
	testbed.Eventually(p.t, "Harken to have half of each topic that Spring reads", func() bool {
		share := map[string]int{}
		for _, s := range c.Status().Partitions {
			share[s.Topic]++
		}
		return maps.Equal(share, map[string]int{p.topic: partitions / 2, first: partitions, last: partitions / 2})
	})

	for i := range int32(partitions) {
		p.bed.Produce(p.topic, kafkatest.Values(i, fmt.Sprintf("fail 3 healed-%d", i), fmt.Sprintf("fail 9 dead-%d", i))...)
	}
	for i := range int32(partitions) {
		p.bed.WaitCommit(p.group+"-retry-1", last, i, 4)
	}
	p.must(stop())
	p.spring.stop(p.t)

	ours, theirs := p.deliveries.All(), from(&p.spring.deliveries, p.topic)
	expect.Equal(p.t, "Spring's deliveries", len(theirs), 3*partitions)
	routes := map[string][]string{}
	for _, d := range slices.SortedStableFunc(slices.Values(slices.Concat(ours, theirs)), func(a, b delivery) int { return a.Attempt - b.Attempt }) {
		routes[d.Value] = append(routes[d.Value], fmt.Sprintf("t%s#%d", strings.TrimPrefix(d.Topic, p.topic), d.Attempt))
	}
	expect.Equal(p.t, "records", len(routes), 2*partitions)
	for value, route := range routes {
		expect.List(p.t, value, route, "t#1", "t-retry-0#2", "t-retry-1#3", "t-retry-1#4")
	}
	letters := p.bed.Read(dlt)
	expect.Equal(p.t, "dead letters", len(letters), partitions)
	for _, r := range letters {
		letter, _ := errorhandler.ReadLetter(r.Headers)
		expect.Equal(p.t, "origin", letter.Origin, container.TopicPartition{Topic: p.topic, Partition: r.Partition})
		expect.Equal(p.t, "group", letter.Group, p.group)
	}
}
