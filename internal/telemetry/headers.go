package telemetry

import (
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
)

// received lets a propagator read a record's headers. The last of a name wins.
type received listener.Headers

func (hs received) Get(key string) string {
	for _, h := range slices.Backward(hs) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func (hs received) Keys() []string {
	keys := make([]string, len(hs))
	for i, h := range hs {
		keys[i] = h.Key
	}
	return keys
}

// Set does nothing: a received record is never changed.
func (received) Set(string, string) {}

// injected lets a propagator write the headers of a record to be sent, or read
// them. The last of a name wins.
type injected []delivery.Header

func (hs *injected) Get(key string) string {
	for _, h := range slices.Backward(*hs) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func (hs *injected) Keys() []string {
	keys := make([]string, len(*hs))
	for i, h := range *hs {
		keys[i] = h.Key
	}
	return keys
}

func (hs *injected) Set(key, value string) {
	*hs = slices.DeleteFunc(*hs, func(h delivery.Header) bool { return h.Key == key })
	*hs = append(*hs, delivery.Header{Key: key, Value: []byte(value)})
}

// A stamp is the trace headers of one span, and the names that they replace.
type stamp struct {
	headers  injected
	replaces []string
}

// apply puts the stamp on m. It makes new slices, because records often share
// theirs. The leanest form of a record carries no trace, so that tracing cannot
// be what makes a dead letter too large.
func (s stamp) apply(m *delivery.Outgoing) {
	if len(s.headers) == 0 {
		return
	}
	m.Headers = append(s.strip(m.Headers), s.headers...)
	if len(m.Leaner) == 0 {
		return
	}
	leaner := make([][]delivery.Header, 0, len(m.Leaner)+1)
	for _, hs := range m.Leaner {
		leaner = append(leaner, append(s.strip(hs), s.headers...))
	}
	leaner = append(leaner, s.strip(m.Leaner[len(m.Leaner)-1]))
	m.Leaner = leaner
}

func (s stamp) strip(hs []delivery.Header) []delivery.Header {
	kept := make([]delivery.Header, 0, len(hs)+len(s.headers))
	for _, h := range hs {
		if !slices.Contains(s.replaces, h.Key) {
			kept = append(kept, h)
		}
	}
	return kept
}
