package container

import (
	"encoding/json"
	"time"
)

type statusJSON struct {
	State       State             `json:"state"`
	LastPoll    time.Time         `json:"last_poll,omitzero"`
	LastError   string            `json:"last_error,omitempty"`
	LastErrorAt time.Time         `json:"last_error_at,omitzero"`
	Waiting     string            `json:"waiting,omitempty"`
	Workers     int               `json:"workers,omitempty"`
	RateLimit   float64           `json:"rate_limit,omitempty"`
	BreakerOpen bool              `json:"breaker_open,omitempty"`
	Partitions  []PartitionStatus `json:"partitions"`
}

type partitionJSON struct {
	Topic         string  `json:"topic"`
	Partition     int32   `json:"partition"`
	Committed     int64   `json:"committed"`
	Lag           int64   `json:"lag"`
	InFlight      int     `json:"in_flight"`
	Unacked       int     `json:"unacked"`
	Paused        bool    `json:"paused"`
	Parked        int     `json:"parked,omitempty"`
	OldestOffset  int64   `json:"oldest_offset"`
	OldestSeconds float64 `json:"oldest_age_seconds"`
	Waiting       string  `json:"waiting,omitempty"`
}

// MarshalJSON writes s as [ListenerContainer.HealthHandler] serves it. The form is
// for other programs: it does not unmarshal into a Status.
func (s Status) MarshalJSON() ([]byte, error) {
	out := statusJSON{
		State: s.State, LastPoll: s.LastPoll, LastErrorAt: s.LastErrorAt, Waiting: s.Waiting,
		Workers: s.Workers, RateLimit: s.RateLimit, BreakerOpen: s.BreakerOpen,
		Partitions: append([]PartitionStatus{}, s.Partitions...),
	}
	if s.LastError != nil {
		out.LastError = s.LastError.Error()
	}
	return json.Marshal(out)
}

// MarshalJSON writes s as it appears in a [Status].
func (s PartitionStatus) MarshalJSON() ([]byte, error) {
	return json.Marshal(partitionJSON{
		s.Topic, s.Partition, s.Committed, s.Lag, s.InFlight, s.Unacked, s.Paused, s.Parked, s.OldestOffset, s.OldestAge.Seconds(), s.Waiting,
	})
}
