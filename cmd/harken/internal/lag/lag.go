// Package lag works out how far groups are behind, and when they will catch up.
package lag

import "time"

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
}

// window is how far back a rate looks. Commits come in steps, so a rate between
// two neighbouring samples would jump about.
const window = time.Minute

// A Trend remembers recent samples. The zero value has seen none.
type Trend struct{ past map[key][]sample }

type key struct {
	group, topic string
	partition    int32
}

type sample struct {
	at             time.Time
	committed, lag int64
}

// Observe takes one sample of every partition, and fills in each row's Lag and,
// from its second sample on, its Rate and CatchUp.
func (t *Trend) Observe(rows []Row) {
	next := make(map[key][]sample, len(rows))
	for i := range rows {
		r := &rows[i]
		if r.Committed == nil || r.End == nil {
			continue
		}
		now := sample{r.Time, *r.Committed, max(0, *r.End-*r.Committed)}
		r.Lag = new(now.lag)

		k := key{r.Group, r.Topic, r.Partition}
		past := t.past[k]
		if len(past) > 0 && now.committed < past[len(past)-1].committed {
			past = nil // the group was rewound
		}
		for len(past) > 1 && now.at.Sub(past[0].at) > window {
			past = past[1:]
		}
		next[k] = append(past, now)
		if len(past) > 0 && now.at.After(past[0].at) {
			r.Rate, r.CatchUp = pace(past[0], now)
		}
	}
	t.past = next
}

func pace(then, now sample) (rate, catchUp *float64) {
	seconds := now.at.Sub(then.at).Seconds()
	rate = new(float64(now.committed-then.committed) / seconds)
	switch {
	case now.lag == 0:
		catchUp = new(0.0)
	case now.lag < then.lag:
		catchUp = new(float64(now.lag) * seconds / float64(then.lag-now.lag))
	}
	return rate, catchUp
}
