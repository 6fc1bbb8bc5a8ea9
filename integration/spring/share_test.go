//go:build realkafka

package spring_test

import (
	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/internal/testing/expect"
)

// shareGroup has a Spring share listener and a container read one partition together.
// Each leaves while records flow, and no record is handled twice.
func (p *pair) shareGroup() {
	p.topic = p.bed.Topic(1)
	cfg := p.config()
	cfg.GroupType, cfg.Driver, cfg.Properties = container.ShareGroup, franz.Driver(), nil
	f := &feed{pair: p, partitions: 1}
	harken, spring := &p.deliveries, &p.spring.deliveries

	// Harken goes first, and so has the group start at the earliest record.
	_, stop := start(p.t, cfg)
	f.flow("Harken to work alone", harken)
	p.spring.do(p.t, command{Topic: p.topic, Group: p.group, Share: true})
	f.flow("Spring to join Harken", harken, spring)
	p.must(stop())
	f.flow("Spring to work alone", spring)
	start(p.t, cfg)
	for range 5 {
		f.flow("both to get records", harken, spring)
	}
	p.spring.stop(p.t)
	f.flow("Harken to work alone again", harken)
	expect.Equal(p.t, "repeats", f.wantAllHandled(harken, spring), 0)
}
