package franz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
)

type fetchConfig struct {
	readCommitted      bool
	mayReset           bool // read from elsewhere if the log no longer reaches a position
	rack               string
	minBytes, maxBytes int32
	partitionBytes     int
	bufferBytes        int           // for unpaused partitions, and as much again for paused ones
	idleWait           time.Duration // takes the place of wait while nothing is likely to change
	wait, errorBackOff time.Duration
	followerFor        time.Duration // before the leader is asked again which replica to read
}

func fetchConfigOf(p properties) fetchConfig {
	buffer := min(int(p.number(16384, "queued.max.messages.kbytes")), 1<<20) << 10
	c := fetchConfig{
		readCommitted:  p.word("read_committed", "isolation.level") == "read_committed",
		mayReset:       p.word("", "auto.offset.reset") != "error",
		rack:           p.text("client.rack"),
		minBytes:       p.number(1, "fetch.min.bytes"),
		maxBytes:       p.number(int32(min(buffer, 50<<20)), "fetch.max.bytes"),
		partitionBytes: int(p.number(1<<20, "max.partition.fetch.bytes", "fetch.message.max.bytes")),
		bufferBytes:    max(buffer, 1),
		wait:           p.millis(100, "fetch.wait.max.ms"),
		errorBackOff:   max(p.millis(500, "fetch.error.backoff.ms"), time.Millisecond),
		followerFor:    metadataAge(p),
	}
	// A broker answers as soon as it has a record, so a longer wait delays none.
	if c.idleWait = c.wait; c.minBytes <= 1 {
		c.idleWait = p.millis(5000, "fetch.wait.max.ms")
	}
	return c
}

func (c fetchConfig) isolationLevel() int8 {
	if c.readCommitted {
		return 1
	}
	return 0
}

// shortWait limits a fetch that leaves out a partition whose buffer is full,
// since that partition cannot be fetched again until the broker has answered.
const shortWait = 20 * time.Millisecond

// idleAfter is how long after a seek, a pause or an assignment another is expected.
const idleAfter = 2 * time.Second

// run starts the requests that the partitions need, until life ends.
func (f *fetcher) run(life context.Context) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		select {
		case <-life.Done():
			return
		case <-f.replan:
		case <-timer.C:
		}
		timer.Reset(f.plan(life))
	}
}

// plan starts requests, and returns how long it is until a retry is due.
func (f *fetcher) plan(life context.Context) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	var (
		now, due     = time.Now(), time.Hour
		share        = f.share()
		buffered     int
		unrouted     []*partition
		unpositioned = map[int32][]*partition{}
		fetchable    = map[int32][]*partition{}
		leavesOut    = map[int32]bool{}
	)
	for _, p := range f.partitions {
		if p.paused || !p.route.known || p.retryAt.After(now) {
			f.changed()
		}
		if p.paused {
			continue
		}
		buffered += p.bytes
		switch broker := p.route.source(now); {
		case p.asking:
			leavesOut[broker] = true
		case p.retryAt.After(now):
			due = min(due, p.retryAt.Sub(now))
		case !p.route.known:
			unrouted = append(unrouted, p)
		case p.next.offset < 0:
			unpositioned[p.route.leader], leavesOut[broker] = append(unpositioned[p.route.leader], p), true
		case p.bytes > share:
			leavesOut[broker] = true
		case !f.fetching[broker]:
			fetchable[broker] = append(fetchable[broker], p)
		}
	}
	if len(unrouted) > 0 {
		f.findRoutes(life, unrouted)
	}
	for leader, ps := range unpositioned {
		f.findEarliest(life, leader, ps)
	}
	if buffered >= f.bufferBytes {
		return due
	}
	for broker, ps := range fetchable {
		f.fetch(life, broker, ps, share, leavesOut[broker])
	}
	return due
}

// fetch starts a fetch of ps. leavesOut says that the broker has other partitions,
// which will soon want one too. The lock must be held.
func (f *fetcher) fetch(ctx context.Context, broker int32, ps []*partition, share int, leavesOut bool) {
	wait := f.wait
	if leavesOut {
		wait = min(wait, shortWait)
	} else if f.idleWait > wait && time.Since(f.changedAt) >= idleAfter {
		if f.idle == nil {
			f.idle, f.endIdle = context.WithCancel(ctx)
		}
		ctx, wait = f.idle, f.idleWait
	}
	req := f.fetchRequest(ps, share, wait)
	f.fetching[broker] = true
	f.start(ps, func() func() {
		resp, err := request[*kmsg.FetchResponse](ctx, f.client.Broker(int(broker)), req)
		return func() {
			if delete(f.fetching, broker); ctx.Err() == nil {
				f.answered(broker, ps, resp, err)
			}
		}
	})
}

// changed gives up the fetches that wait for idleWait, at the cost of their
// connections, and keeps the next ones short. The lock must be held.
func (f *fetcher) changed() {
	if f.changedAt = time.Now(); f.idle != nil {
		f.endIdle()
		f.idle = nil
	}
}

// share returns how much to fetch of one partition. Each may hold two fetches,
// and all of them should fit in the buffer; but a fetch must have room for a batch.
func (f *fetcher) share() int {
	return min(max(f.bufferBytes/(2*len(f.partitions)+1), 2*f.largestBatch), f.partitionBytes)
}

// start runs a request about ps on a goroutine of its own. The request returns a
// function that acts on its answer, under the lock. The lock must be held.
func (f *fetcher) start(ps []*partition, request func() (answered func())) {
	for _, p := range ps {
		p.asking = true
	}
	f.jobs.Go(func() {
		answered := request()
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, p := range ps {
			p.asking = false
		}
		answered()
		f.replan.Raise()
	})
}

// fetchByName is a fetch in the last version that names its topics, for a broker
// that gives them no ids.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return 12 }

// Timeout implements [kmsg.TimeoutRequest]. franz-go allows for the broker's wait only
// in that way, or for its own type of fetch.
func (r fetchByName) Timeout() int32 { return r.MaxWaitMillis }

func (f *fetcher) fetchRequest(ps []*partition, share int, wait time.Duration) kmsg.Request {
	// A broker fills its answer in the order asked, so those served longest ago go first.
	slices.SortFunc(ps, func(a, b *partition) int {
		return cmp.Or(cmp.Compare(a.served, b.served), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = millis(wait), f.minBytes, f.maxBytes
	req.IsolationLevel, req.Rack = f.isolationLevel(), f.rack
	hasIDs := true
	for i, p := range ps {
		if i == 0 || p.Topic != ps[i-1].Topic || p.route.topicID != ps[i-1].route.topicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: p.route.topicID})
			hasIDs = hasIDs && p.route.topicID != driver.TopicID{}
		}
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.CurrentLeaderEpoch = p.Partition, p.route.epoch
		// With the epoch, the broker says if a new leader has cut the log short of the offset.
		part.FetchOffset, part.LastFetchedEpoch = p.next.offset, p.next.epoch
		part.PartitionMaxBytes = int32(share)
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, part)
	}
	if !hasIDs {
		return fetchByName{req}
	}
	return req
}

// answered acts on the outcome of a fetch of ps.
func (f *fetcher) answered(broker int32, ps []*partition, resp *kmsg.FetchResponse, err error) {
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		f.requestFailed(fmt.Sprintf("fetch from broker %d", broker), err, ps)
		return
	}
	f.client.connections.Answered()
	f.answers++
	type key struct {
		topic     string
		id        driver.TopicID
		partition int32
	}
	asked := make(map[key]*partition, len(ps))
	for _, p := range ps {
		if resp.Version <= 12 {
			asked[key{topic: p.Topic, partition: p.Partition}] = p
		} else {
			asked[key{id: p.route.topicID, partition: p.Partition}] = p
		}
	}
	largest, first := 0, true
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			part := &t.Partitions[i]
			if p := asked[key{t.Topic, t.TopicID, part.Partition}]; p != nil && !p.gone {
				largest = max(largest, f.fetched(p, part, broker, first))
			}
			first = first && len(part.RecordBatches) == 0
		}
	}
	f.largestBatch = cmp.Or(largest, f.largestBatch)
}

// fetched acts on a broker's answer about p, and returns the size of its largest
// batch. first says that no partition before it in the answer had records.
func (f *fetcher) fetched(p *partition, answer *kmsg.FetchResponseTopicPartition, broker int32, first bool) (largest int) {
	diverged, outOfRange := answer.DivergingEpoch, driver.Code(answer.ErrorCode) == driver.OffsetOutOfRange
	switch {
	case broker != p.route.leader && (answer.ErrorCode != 0 || diverged.EndOffset >= 0):
		// A follower may only be behind. The leader is likely to name it again at once.
		p.route.followerUntil, p.retryAt = time.Time{}, time.Now().Add(min(f.errorBackOff, 100*time.Millisecond))
	case outOfRange && p.next.epoch > p.route.epoch:
		f.leaderIsBehind(p)
	case outOfRange:
		f.reset(p, earliest)
	case answer.ErrorCode != 0:
		f.partitionFailed("read", kerr.ErrorForCode(answer.ErrorCode), p)
	case diverged.EndOffset >= p.next.offset:
		p.next.epoch = driver.None // the offset is good, and only its epoch was wrong
	case diverged.EndOffset >= 0:
		f.reset(p, position{diverged.EndOffset, diverged.Epoch})
	case answer.PreferredReadReplica >= 0 && answer.PreferredReadReplica != broker:
		p.route.follower, p.route.followerUntil = answer.PreferredReadReplica, time.Now().Add(f.followerFor)
	default:
		var c *chunk
		c, p.next, largest = newChunk(answer, p.next, f.readCommitted)
		p.first, p.end = max(answer.LogStartOffset, driver.None), answer.HighWatermark
		atEnd := p.next.offset >= c.end
		switch {
		case c.size > 0:
			p.served = f.answers
		case first && len(answer.RecordBatches) > 0: // a broker never cuts the first batch short
			f.news.report(unreadable(p.TopicPartition, p.next.offset, errors.New("the batch has a wrong length")))
			p.retryAt = time.Now().Add(f.errorBackOff)
			return 0
		case !atEnd || p.endQueued == p.next.offset:
			return 0
		}
		if atEnd {
			p.endQueued = p.next.offset
		}
		f.enqueue(p, c)
	}
	return largest
}

// reset moves p to another position, because the log no longer reaches its own.
func (f *fetcher) reset(p *partition, to position) {
	if !f.mayReset {
		doing := fmt.Sprintf("read topic %q partition %d at offset %d", p.Topic, p.Partition, p.next.offset)
		f.news.report(driver.WithClass(driver.Misconfigured, about(p.Topic, describe(doing, kerr.OffsetOutOfRange))))
		p.retryAt = time.Now().Add(time.Hour)
		return
	}
	f.client.logger.Warn("the log no longer reaches the offset; reading from its start, or from where it was cut",
		"topic", p.Topic, "partition", p.Partition, "offset", p.next.offset)
	p.next, p.endQueued = to, driver.None
}

func millis(d time.Duration) int32 { return int32(min(d.Milliseconds(), 1<<31-1)) }
