//go:build realkafka

package spring_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer/request"
)

const requestCount = 20

// springAsks: a ReplyingKafkaTemplate gets the reply to each of its requests, also
// to one that went through a retry topic.
func (p *pair) springAsks() {
	replyTopic := p.bed.Topic(partitions)
	cfg := p.config()
	cfg.SendsTo, cfg.CreateTopics = []string{replyTopic}, true
	cfg.ErrorHandler.RetryTopics = errorhandler.RetryTopics{Delays: durations(1)}
	cfg.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
		if string(r.Value) == "7" && r.Attempt == 1 {
			return errBoom
		}
		return listener.Reply(ctx, r, listener.Message{Value: []byte("re: " + string(r.Value))})
	})
	_, stop := start(p.t, cfg)
	var values []string
	for i := range requestCount {
		values = append(values, strconv.Itoa(i))
	}
	for _, asked := range []requests{
		{ReplyTopic: replyTopic, Values: values},
		{ReplyTopic: replyTopic, Values: values, ReplyPartition: new(int32(3)), TextIDs: true},
	} {
		before := len(p.spring.replies.All())
		p.spring.do(p.t, command{Topic: p.topic, Group: p.bed.Name(), Requests: &asked})
		got := p.spring.replies.All()[before:]
		expect.Equal(p.t, "replies", len(got), requestCount)
		for i, r := range got {
			if r.Key != values[i] || r.Value != "re: "+values[i] || asked.ReplyPartition != nil && r.Partition != *asked.ReplyPartition {
				p.t.Errorf("request %d of %+v got %+v", i, asked, r)
			}
		}
	}
	p.must(stop())
}

// harkenAsks: two requesters that share a reply topic each get their own replies
// from a listener with @SendTo.
func (p *pair) harkenAsks() {
	replyTopic := p.bed.Topic(partitions)
	p.spring.do(p.t, command{Topic: p.topic, Group: p.group, Answer: true})
	var wg sync.WaitGroup
	defer wg.Wait()
	for n, partition := range []*int32{nil, new(int32(3))} {
		requester, err := request.New(request.Config{
			Brokers: p.bed.Addrs(), Driver: p.driver, Logger: p.config().Logger,
			ReplyTopic: replyTopic, ReplyPartition: partition, Timeout: testbed.Patience,
		})
		p.must(err)
		p.t.Cleanup(requester.Close)
		for i := range requestCount {
			wg.Go(func() {
				value := fmt.Sprintf("%d.%d", n, i)
				r, err := requester.Do(p.t.Context(), listener.Message{Topic: p.topic, Key: []byte(value), Value: []byte(value)})
				if err != nil || string(r.Value) != "re: "+value || partition != nil && r.Partition != *partition {
					p.t.Errorf("request %s got %+v, %v", value, r, err)
				}
			})
		}
	}
}
