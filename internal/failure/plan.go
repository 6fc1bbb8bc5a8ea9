package failure

import (
	"strings"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/retrytopic"
)

// A Plan is a container's error policy, with what it takes to apply it.
type Plan struct {
	Policy errorhandler.Policy
	Group  string // the container's, without a retry suffix
	Batch  bool   // the handler takes batches, so an error may name a record by index
	Store  bool   // there is an offset store

	SendsTo []string // topics whose failed sends are outages
}

// Attempts returns the number of deliveries in place, or a negative number for
// no limit.
func (p *Plan) Attempts() int {
	switch {
	case p.Policy.Attempts != 0:
		return p.Policy.Attempts
	case len(p.Policy.RetryTopics.Delays) > 0:
		return 1
	}
	return 10
}

// Levels returns the retry topics that each source topic has.
func (p *Plan) Levels() []retrytopic.Level { return retrytopic.Levels(p.Policy.RetryTopics) }

// DeadLetter returns the recoverer if it is an errorhandler.DeadLetter.
func (p *Plan) DeadLetter() (errorhandler.DeadLetter, bool) {
	switch r := p.Policy.Recover.(type) {
	case errorhandler.DeadLetter:
		return r, true
	case *errorhandler.DeadLetter:
		if r != nil {
			return *r, true
		}
	}
	return errorhandler.DeadLetter{}, false
}

// Keeps reports whether the recoverer can be taken to put a record somewhere lasting.
func (p *Plan) Keeps() bool {
	r := p.Policy.Recover
	return r != nil && r != errorhandler.Skip() && r != errorhandler.Park()
}

// Chain places a topic among the retry topics. level is nil for a source topic.
func (p *Plan) Chain(topic string, level *retrytopic.Level) delivery.Chain {
	c := delivery.Chain{Retries: len(p.Policy.RetryTopics.Delays) > 0}
	if level != nil {
		c.SourceTopic, c.Hops = strings.TrimSuffix(topic, level.Suffix), level.Hops
	}
	return c
}

// A Route is where a record goes once it has no attempt left in place.
type Route uint8

// The routes.
const (
	Nowhere      Route = iota // there is no recoverer, so the container stops
	ToRetryTopic              // the caller sends the record that Route returns
	ToDeadLetter              // the recoverer, which is a DeadLetter
	ToRecoverer               // any other recoverer
)

// Route says where f's record goes. A retry topic is an option only if the
// failure is retryable.
func (p *Plan) Route(f errorhandler.Failure, retryable bool, now time.Time) (Route, delivery.Outgoing) {
	if retryable {
		if retry, ok := retrytopic.Forward(f, p.Policy.RetryTopics, now); ok {
			return ToRetryTopic, retry
		}
	}
	route := ToRecoverer
	if _, ok := p.DeadLetter(); ok {
		route = ToDeadLetter
	} else if p.Policy.Recover == nil {
		route = Nowhere
	}
	return route, delivery.Outgoing{}
}
