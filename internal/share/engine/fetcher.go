package engine

import (
	"math"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/wanted"
)

const (
	// roundTripsAhead is how many round trips' work a member holds beyond that of its free
	// workers. It asks for more when half is left.
	roundTripsAhead = 4
	// leastRoundTrip stands in for a shorter one, since a nearby broker pauses now and then.
	leastRoundTrip = average(5 * time.Millisecond)
	// leastFetchBytes lets a fetch reach past a batch whose records other members have.
	leastFetchBytes = 1 << 20

	// After so many outages in a row beyond the number of workers, the member acquires one
	// call's records at a time, with a wait that doubles. It could not handle more, and
	// each record that it acquires uses up a delivery.
	outagesBeforeWaiting               = 32
	firstOutageWait, longestOutageWait = 10 * time.Millisecond, 10 * time.Second

	// A partition that could not be fetched is left out for one of these times.
	afterLeaderChange = 100 * time.Millisecond
	afterFetchError   = 500 * time.Millisecond
)

// A fetcher decides which partitions are fetched, and how many records are acquired.
//
// No other member can have a record that this one holds, and a stop or a crash uses up one
// of its deliveries. So the member acquires only what it is about to start.
type fetcher struct {
	cfg      *Config
	assigned []driver.AssignedPartition
	byLeader map[int32][]driver.SharePartition
	waits    map[driver.SharePartition]partitionWait
	pauses   wanted.Pauses
	rate     float64

	callTime, roundTrip average // in nanoseconds
	recordSize          average
	calls               int        // that have ended
	acquiredAt          clock.Time // of the latest record
}

// A partitionWait keeps a partition from being fetched: it has failed, or its next record
// cannot be due yet.
type partitionWait struct {
	err   error // may be nil
	until clock.Time
}

// An average follows its samples, with the latest weighing most. It is 0 before the first.
type average float64

func (a *average) add(sample float64) {
	if *a == 0 {
		*a = average(sample)
	}
	*a += (average(sample) - *a) / 8
}

// load is what the fetcher needs to know of the scheduler and of the requests under way.
type load struct {
	freeWorkers    int
	fresh          int  // records that wait for their first call
	retrying       bool // others wait for a further one
	records, bytes int  // in flight
	paced          bool // the pacer holds calls back
	outages        int  // in a row
	asked          int  // records that fetches under way may bring
	expected       int  // those of them that are likely to come
}

func newFetcher(cfg *Config) *fetcher {
	return &fetcher{cfg: cfg, waits: map[driver.SharePartition]partitionWait{}}
}

func (f *fetcher) assign(ps []driver.AssignedPartition) {
	f.assigned, f.byLeader = ps, map[int32][]driver.SharePartition{}
	for _, p := range ps {
		if p.Leader != driver.None {
			f.byLeader[p.Leader] = append(f.byLeader[p.Leader], p.SharePartition)
		}
	}
	for name := range f.waits {
		if !slices.ContainsFunc(ps, func(p driver.AssignedPartition) bool { return p.SharePartition == name }) {
			delete(f.waits, name)
		}
	}
}

func (f *fetcher) setWanted(w wanted.State) { f.pauses, f.rate = w.Pauses, w.RateLimit }

func (f *fetcher) callTook(d time.Duration) {
	f.callTime.add(float64(max(d, 1)))
	f.calls++
}

// acquired takes in a record that is to be handled. If it is not due yet, the records
// after it are not either, so its partition is not fetched until then.
func (f *fetcher) acquired(a *Arrival) {
	if p := placeOf(a).SharePartition; a.Due > max(f.waits[p].until, f.acquiredAt) && !a.InFuture {
		f.waits[p] = partitionWait{until: a.Due}
	}
}

// outageWaitEnd returns until when an outage keeps the member from acquiring records, or 0.
func (f *fetcher) outageWaitEnd(l load) clock.Time {
	beyond := l.outages - f.cfg.Workers - outagesBeforeWaiting
	if beyond < 0 || l.records == 0 {
		return 0
	}
	return f.acquiredAt + min(firstOutageWait<<min(beyond, 16), longestOutageWait)
}

// partitions returns what may be fetched from a broker now.
func (f *fetcher) partitions(broker int32, now clock.Time) (ps []driver.SharePartition) {
	for _, p := range f.byLeader[broker] {
		if !f.pauses.Has(p.TopicPartition) && f.waits[p].until <= now {
			ps = append(ps, p)
		}
	}
	return ps
}

// size returns how many records the next fetch may acquire, which may be none, and in how
// many bytes.
func (f *fetcher) size(l load, now clock.Time) (records, bytes int) {
	forFree, ahead, have := l.freeWorkers*f.cfg.perCall(), f.ahead(), l.fresh+l.expected
	if l.paced {
		forFree, ahead = 0, 0
	}
	if l.retrying { // a fresh record gets its turn between the retries, and as a probe
		forFree = max(forFree, 1)
	}
	waitEnd := f.outageWaitEnd(l)
	if waitEnd != 0 {
		forFree, ahead = min(forFree, f.cfg.perCall()), 0
	}
	if have >= forFree+(ahead+1)/2 || f.pauses.All || now < waitEnd {
		return 0, 0
	}
	records = forFree + ahead - have
	if f.rate > 0 { // no more than a second's worth, or what fills a batch meanwhile
		records = min(records, int(min(math.Ceil(f.rate*max(f.cfg.BatchWait.Seconds(), 1)), math.MaxInt32))-have)
	}
	// A broker with nothing to give keeps its fetch for a while, and must leave room for the others.
	brokers, size := max(len(f.byLeader), 1), max(int(f.recordSize), 1)
	room := f.cfg.MaxInFlightBytes - l.bytes
	most := min(f.cfg.MaxInFlight, (f.cfg.MaxInFlightBytes-1)/size+1)
	records = min(records, max(most/brokers, 1), f.cfg.MaxInFlight-l.records-l.asked, (room-1)/size+1-l.asked)
	if records <= 0 || room <= 0 {
		return 0, 0
	}
	return records, min(max(2*records*size, leastFetchBytes), room)
}

// ahead returns how many records keep the workers busy while more are fetched.
func (f *fetcher) ahead() int {
	if f.callTime == 0 {
		return 0
	}
	atOnce := float64(f.cfg.Workers * f.cfg.perCall())
	limit := min(max(f.cfg.MaxPoll, roundTripsAhead*f.cfg.Workers), f.calls*f.cfg.perCall()) // a few quick calls prove little
	return int(min(atOnce*roundTripsAhead*float64(max(f.roundTrip, leastRoundTrip)/f.callTime), float64(limit)))
}

// answered takes in the answer to r.
func (f *fetcher) answered(r *Request, resp *driver.ShareResponse, now clock.Time) {
	// A fetch that comes back with less than it asked for may have waited for a record.
	if len(resp.Acquired) == r.MaxRecords && (r.MaxRecords == 0 || r.expected) {
		f.roundTrip.add(float64(max(now-r.sentAt, 1)))
	}
	bytes, records := 0, 0
	for i := range resp.Acquired {
		if a := &resp.Acquired[i]; !a.Gap {
			bytes, records = bytes+a.Size(), records+1
		}
	}
	if records > 0 { // a rise counts at once, for the sake of the limit on bytes
		f.acquiredAt = now
		size := float64(bytes) / float64(records)
		f.recordSize.add(size)
		f.recordSize = max(f.recordSize, average(size))
	}
	for _, p := range r.Fetch {
		switch err := resp.Failed[p]; {
		case err == nil:
			delete(f.waits, p)
		case driver.ClassOf(err) == driver.Rebalancing:
			f.waits[p] = partitionWait{until: now + afterLeaderChange}
		default:
			f.waits[p] = partitionWait{err, now + afterFetchError}
		}
	}
}

// deadline returns when a wait ends.
func (f *fetcher) deadline(l load, now clock.Time) clock.Time {
	at := clock.Never
	if end := f.outageWaitEnd(l); end > now {
		at = end
	}
	for _, wait := range f.waits {
		if wait.until > now {
			at = min(at, wait.until)
		}
	}
	return at
}
