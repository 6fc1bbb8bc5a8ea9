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
	// leastFetchBytes lets a fetch reach past a batch whose records other members have.
	leastFetchBytes = 1 << 20

	// A partition that could not be fetched is left out for one of these times.
	afterLeaderChange = 100 * time.Millisecond
	afterFetchError   = 500 * time.Millisecond
)

// A fetcher decides which partitions are fetched, and how many records are acquired.
//
// No other member can have a record that this one holds, and a crash may use up one of
// its deliveries. So the member acquires only what it is about to start.
type fetcher struct {
	cfg      *Config
	assigned []driver.AssignedPartition
	byLeader map[int32][]driver.SharePartition
	failed   map[driver.SharePartition]fetchFailure
	pauses   wanted.Pauses
	rate     float64

	callTime, roundTrip average // in nanoseconds
	recordSize          average
}

type fetchFailure struct {
	err     error
	retryAt clock.Time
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
	ready          int // records that wait only for a worker
	records, bytes int // in flight
	paced          bool
	asked          int // records that fetches under way may bring
	expected       int // those of them that are likely to come
}

func newFetcher(cfg *Config) *fetcher {
	return &fetcher{cfg: cfg, failed: map[driver.SharePartition]fetchFailure{}}
}

func (f *fetcher) assign(ps []driver.AssignedPartition) {
	f.assigned, f.byLeader = ps, map[int32][]driver.SharePartition{}
	for _, p := range ps {
		if p.Leader != driver.None {
			f.byLeader[p.Leader] = append(f.byLeader[p.Leader], p.SharePartition)
		}
	}
	for name := range f.failed {
		if !slices.ContainsFunc(ps, func(p driver.AssignedPartition) bool { return p.SharePartition == name }) {
			delete(f.failed, name)
		}
	}
}

func (f *fetcher) setWanted(w wanted.State) { f.pauses, f.rate = w.Pauses, w.RateLimit }

func (f *fetcher) callTook(d time.Duration) { f.callTime.add(float64(max(d, 1))) }

// partitions returns what may be fetched from a broker now.
func (f *fetcher) partitions(broker int32, now clock.Time) (ps []driver.SharePartition) {
	for _, p := range f.byLeader[broker] {
		if !f.pauses.Has(p.TopicPartition) && f.failed[p].retryAt <= now {
			ps = append(ps, p)
		}
	}
	return ps
}

// size returns how many records the next fetch may acquire, which may be none, and in how
// many bytes.
func (f *fetcher) size(l load) (records, bytes int) {
	if l.paced || f.pauses.All {
		return 0, 0
	}
	forFree, ahead, have := l.freeWorkers*f.cfg.perCall(), f.ahead(), l.ready+l.expected
	if have >= forFree+(ahead+1)/2 {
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
	limit := max(f.cfg.MaxPoll, roundTripsAhead*f.cfg.Workers)
	return int(min(atOnce*roundTripsAhead*float64(f.roundTrip/f.callTime), float64(limit)))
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
		size := float64(bytes) / float64(records)
		f.recordSize.add(size)
		f.recordSize = max(f.recordSize, average(size))
	}
	for _, p := range r.Fetch {
		switch err := resp.Failed[p]; {
		case err == nil:
			delete(f.failed, p)
		case driver.ClassOf(err) == driver.Rebalancing:
			f.failed[p] = fetchFailure{retryAt: now + afterLeaderChange}
		default:
			f.failed[p] = fetchFailure{err, now + afterFetchError}
		}
	}
}

// deadline returns when a partition that has failed may be fetched again.
func (f *fetcher) deadline(now clock.Time) clock.Time {
	at := clock.Never
	for _, failure := range f.failed {
		if failure.retryAt > now {
			at = min(at, failure.retryAt)
		}
	}
	return at
}
