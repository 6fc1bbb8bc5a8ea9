package container

import (
	"encoding/json"
	"time"
)

type statusJSON struct {
	State       State           `json:"state"`
	LastPoll    time.Time       `json:"last_poll,omitzero"`
	LastError   string          `json:"last_error,omitempty"`
	LastErrorAt time.Time       `json:"last_error_at,omitzero"`
	Partitions  []partitionJSON `json:"partitions"`
}

type partitionJSON struct {
	Topic         string  `json:"topic"`
	Partition     int32   `json:"partition"`
	Committed     int64   `json:"committed"`
	Lag           int64   `json:"lag"`
	InFlight      int     `json:"in_flight"`
	Unacked       int     `json:"unacked"`
	Paused        bool    `json:"paused"`
	OldestOffset  int64   `json:"oldest_offset"`
	OldestSeconds float64 `json:"oldest_age_seconds"`
	Waiting       string  `json:"waiting,omitempty"`
}

// MarshalJSON writes s as [ListenerContainer.HealthHandler] serves it.
func (s Status) MarshalJSON() ([]byte, error) {
	out := statusJSON{State: s.State, LastPoll: s.LastPoll, LastErrorAt: s.LastErrorAt, Partitions: []partitionJSON{}}
	if s.LastError != nil {
		out.LastError = s.LastError.Error()
	}
	for _, p := range s.Partitions {
		out.Partitions = append(out.Partitions, partitionJSON{
			p.Topic, p.Partition, p.Committed, p.Lag, p.InFlight, p.Unacked, p.Paused, p.OldestOffset, p.OldestAge.Seconds(), p.Waiting,
		})
	}
	return json.Marshal(out)
}
