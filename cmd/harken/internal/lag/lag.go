// Package lag works out how far groups are behind, and when they will catch up.
package lag

import (
	"cmp"
	"time"
)

// A Row is a group's place in one partition. A nil field is not known.
type Row struct {
	Time      time.Time `json:"time"`
	Group     string    `json:"group"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Committed *int64    `json:"committed"`
	End       *int64    `json:"end"`
	Lag       *int64    `json:"lag"`
	Owner     string    `json:"owner"`
	Host      string    `json:"host"`
	Metadata  string    `json:"metadata"`
	// Rate is in offsets committed a second.
	Rate *float64 `json:"rate,omitempty"`
	// CatchUp is nil, with a Rate, if the lag is not shrinking.
	CatchUp *float64 `json:"catch_up_seconds,omitempty"`

	// Client is the owner's group.instance.id, or else its client.id.
	Client string `json:"-"`
	// Growth is how much the lag has grown a second, over the same time as Rate.
	Growth float64 `json:"-"`
	// Unmoved is how long the commit has been seen to stand still with records waiting.
	Unmoved time.Duration `json:"-"`

	// unfinished is the lag of a share group, which finishes records beyond Committed too.
	unfinished *int64
}

// Never reports whether a CatchUp is too far off to be worth a number.
func Never(catchUp *float64) bool {
	const year = 365 * 24 * 60 * 60
	return catchUp == nil || *catchUp > year
}

// A Total is the sum of some rows. Its fields mean what a Row's do.
type Total struct {
	Lag           int64
	Rate, CatchUp *float64
	Growth        float64
}

// Sum adds up rows that [Trend.Observe] has completed.
func Sum(rows []Row) (t Total) {
	for _, r := range rows {
		if r.Lag != nil {
			t.Lag += *r.Lag
		}
		if r.Rate != nil {
			t.Rate = cmp.Or(t.Rate, new(0.0))
			*t.Rate += *r.Rate
			t.Growth += r.Growth
		}
	}
	if t.Rate != nil {
		t.CatchUp = catchUp(t.Lag, t.Growth)
	}
	return t
}

// window is how far back a rate looks. Commits come in steps, so a rate between
// two neighbouring samples would jump about.
const window = time.Minute

// A Trend remembers recent samples. The zero value has seen none.
type Trend struct{ past map[key]history }

type key struct {
	group, topic string
	partition    int32
}

type history struct {
	samples []sample
	moved   time.Time // when the commit last moved, or had no record to move past
}

type sample struct {
	at             time.Time
	committed, lag int64
}

// Observe takes one sample of every partition, and fills in each row's Lag and,
// from its second sample on, its Rate, CatchUp, Growth and Unmoved.
func (t *Trend) Observe(rows []Row) { t.ObserveGroups([]Group{{Rows: rows}}) }

// ObserveGroups is Observe for the rows of a [Survey].
func (t *Trend) ObserveGroups(groups []Group) {
	next := make(map[key]history, len(t.past))
	for _, g := range groups {
		t.observe(g.Rows, next)
	}
	t.past = next
}

func (t *Trend) observe(rows []Row, next map[key]history) {
	for i := range rows {
		r := &rows[i]
		if r.Committed == nil || r.End == nil {
			continue
		}
		now := sample{r.Time, *r.Committed, max(0, *r.End-*r.Committed)}
		k := key{r.Group, r.Topic, r.Partition}
		h := t.past[k]
		if r.unfinished != nil {
			now = h.shareSample(r)
		}
		r.Lag = new(now.lag)
		h.add(now)
		next[k] = h
		if then := h.samples[0]; now.at.After(then.at) {
			seconds := now.at.Sub(then.at).Seconds()
			r.Rate = new(float64(now.committed-then.committed) / seconds)
			r.Growth = float64(now.lag-then.lag) / seconds
			r.CatchUp, r.Unmoved = catchUp(now.lag, r.Growth), now.at.Sub(h.moved)
		}
	}
}

// shareSample returns the sample of a share group's row, in which the number of finished
// offsets stands for the commit. It also brings Committed up to date if there is no lag,
// since the broker stores that late.
func (h *history) shareSample(r *Row) sample {
	s := sample{at: r.Time, committed: max(*r.End-*r.unfinished, *r.Committed), lag: *r.unfinished}
	if s.lag == 0 {
		r.Committed = r.End
	}
	if n := len(h.samples); n > 0 { // the lag and the end are read at different times
		s.committed = max(s.committed, h.samples[n-1].committed)
	}
	return s
}

func (h *history) add(now sample) {
	var last sample
	if len(h.samples) > 0 {
		last = h.samples[len(h.samples)-1]
	}
	if now.committed < last.committed {
		h.samples = nil // the group was rewound
	}
	// A lag of 1 may be a transaction's marker, which no commit has to pass.
	if now.committed != last.committed || last.lag <= 1 {
		h.moved = now.at
	}
	for len(h.samples) > 1 && now.at.Sub(h.samples[0].at) > window {
		h.samples = h.samples[1:]
	}
	h.samples = append(h.samples, now)
}

// catchUp returns the seconds until a lag is gone, or nil if it is not shrinking.
func catchUp(lag int64, growth float64) *float64 {
	switch {
	case lag == 0:
		return new(0.0)
	case growth < 0:
		return new(float64(lag) / -growth)
	}
	return nil
}
