package dlt

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

const (
	maxSearches = 16
	stepsAtOnce = 3
	// abandonedAfter is how long a search goes on with nobody asking. It resumes when somebody does.
	abandonedAfter = 3 * time.Second
)

// A Searcher runs searches in the background, and remembers the latest few. Any goroutine may use it.
type Searcher struct {
	cluster  *cluster.Cluster
	freshFor time.Duration
	steps    *semaphore.Weighted
	ctx      context.Context // ends on Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu       sync.Mutex // also guards the searches' own fields
	searches *lru.Cache[string, *search]
}

type search struct {
	query    Query
	lead     time.Time // before which its letters are likely to be; zero if there is no telling
	findings Findings
	asked    time.Time
	begun    time.Time     // its latest run
	stopped  chan struct{} // closed when the goroutine that scans ends; nil if there is none

	scan *scan // that goroutine's, and not guarded
}

// NewSearcher returns a Searcher, which the caller must close. It leaves a complete search
// as it is for freshFor, however often that is asked for.
func NewSearcher(c *cluster.Cluster, freshFor time.Duration) *Searcher {
	s := &Searcher{cluster: c, freshFor: freshFor, steps: semaphore.NewWeighted(stepsAtOnce)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.searches, _ = lru.New[string, *search](maxSearches) // it refuses only a size below 1
	return s
}

// Close ends the searches.
func (s *Searcher) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
}

// Find starts a search or brings it up to date. It returns the findings once they are
// complete, or as they are when ctx ends.
func (s *Searcher) Find(ctx context.Context, q Query) Findings {
	key, err := json.Marshal(q)
	if err != nil {
		return Findings{Err: err}
	}
	found, stopped := s.ask(string(key), q)
	if stopped != nil {
		select {
		case <-stopped:
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return found.findings
}

// ask returns the search for a query, and its stopped, which is nil if there is nothing to wait for.
func (s *Searcher) ask(key string, q Query) (_ *search, stopped <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, ok := s.searches.Get(key)
	if !ok {
		found = &search{query: q, lead: s.leadOf(q)}
		s.searches.Add(key, found)
	}
	found.asked = time.Now()
	fresh := found.findings.Complete() && found.asked.Sub(found.begun) < s.freshFor
	if found.stopped == nil && !fresh && s.ctx.Err() == nil {
		found.begun, found.stopped = found.asked, make(chan struct{})
		s.running.Go(func() { s.run(found) })
	}
	return found, found.stopped
}

// leadOf goes by the query's end, and by the causes that other searches have found. The lock must be held.
func (s *Searcher) leadOf(q Query) (lead time.Time) {
	for _, other := range s.searches.Values() {
		for _, t := range other.findings.Causes {
			if other.query.Topic == q.Topic && (t.Pending > 0 || !q.Pending) && !t.Last.Before(lead) && q.Filter.Describes(t.Cause) {
				lead = t.Last.Add(time.Millisecond)
			}
		}
	}
	if until := q.Filter.Until; !until.IsZero() && (lead.IsZero() || until.Before(lead)) {
		return until
	}
	return lead
}

// offsetsAt returns nil for a zero time, and if the cluster does not tell: a lead only saves time.
func (s *Searcher) offsetsAt(t time.Time, spans []cluster.Span) map[listener.TopicPartition]int64 {
	if t.UnixMilli() < 0 {
		return nil
	}
	ps := make([]listener.TopicPartition, len(spans))
	for i, span := range spans {
		ps[i] = span.TopicPartition
	}
	offsets, err := s.cluster.OffsetsAt(s.ctx, t.UnixMilli(), ps)
	if err != nil {
		return nil
	}
	return offsets
}

// Forget drops what has been found in a topic, for a caller that knows it to be out of date.
func (s *Searcher) Forget(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range s.searches.Keys() {
		if found, _ := s.searches.Peek(key); found.query.Topic == topic {
			s.searches.Remove(key)
		}
	}
}

func (s *Searcher) run(found *search) {
	err := s.scanOn(found)
	s.mu.Lock()
	defer s.mu.Unlock()
	found.findings.Err = err
	close(found.stopped)
	found.stopped = nil
}

// scanOn reads until the scan is complete or nobody wants it.
func (s *Searcher) scanOn(found *search) error {
	q := found.query
	history, historyErr := q.History(s.ctx, s.cluster)
	if historyErr != nil {
		if q.Pending {
			return historyErr
		}
		history = &deadletter.History{}
	}
	bounds, err := q.Spans(s.ctx, s.cluster)
	if err != nil {
		return err
	}
	if found.scan == nil || !found.scan.extend(history, bounds) {
		found.scan = newScan(q, history, bounds, s.offsetsAt(found.lead, bounds))
	}
	for {
		if err := s.step(found.scan); err != nil {
			found.scan = nil // a part of the step may have been counted
			return err
		}
		f := found.scan.findings()
		if f.HistoryErr = historyErr; !s.publish(found, f) || f.Complete() {
			return nil
		}
	}
}

func (s *Searcher) step(sc *scan) error {
	if err := s.steps.Acquire(s.ctx, 1); err != nil {
		return err
	}
	defer s.steps.Release(1)
	return s.cluster.ReadAll(s.ctx, sc.next(), func(m driver.Message) error {
		sc.add(m)
		return nil
	})
}

// publish reports whether the search is still wanted. A recount does not replace
// the earlier findings until it has come as far, so that the numbers do not drop and climb again.
func (s *Searcher) publish(found *search, f Findings) (wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.Complete() || f.Read >= found.findings.Read {
		found.findings = f
	} else {
		found.findings.Outdated, found.findings.Err = true, nil
	}
	return time.Since(found.asked) < abandonedAfter
}
