package ui

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/listener"
)

// A verb is something that can be asked of a group, with the words of its plan.
type verb struct {
	Question, Effect, Button string
	// Final says that it cannot be undone.
	Final bool
	read  func(url.Values) (oncall.Request, error)
}

// verbs are by the last part of their URL's path.
var verbs = map[string]verb{
	"pause": {
		Question: "Pause deliveries?", Button: "Pause",
		Effect: "Every pod stops these deliveries and stays in the group. Calls that are running go on to their end. The pause outlasts restarts, until it is resumed.",
		read: func(q url.Values) (oncall.Request, error) {
			s, err := readScope(q)
			return oncall.Pause(s), err
		},
	},
	"resume": {
		Question: "Resume deliveries?", Button: "Resume",
		Effect: "These pauses are withdrawn. What the service itself has paused stays paused, and an open breaker stays open.",
		read: func(q url.Values) (oncall.Request, error) {
			s, err := readScope(q)
			return oncall.Resume(s), err
		},
	},
	"skip": {
		Question: "Skip this record?", Button: "Skip the record", Final: true,
		Effect: "The record is finished without being handled, and gets no dead letter. It stays in its topic. This cannot be undone.",
		read:   func(q url.Values) (oncall.Request, error) { return readSkip(q, false) },
	},
	"withdraw-skip": {
		Question: "Withdraw this skip?", Button: "Withdraw",
		Effect: "The record is delivered as usual, unless a pod has skipped it already.",
		read:   func(q url.Values) (oncall.Request, error) { return readSkip(q, true) },
	},
	"set": {
		Question: "Change the pace?", Button: "Set",
		Effect: "It takes effect at once, with no rebalance, and outlasts restarts until it is reset. Workers are for each member, and a rate limit is for each pod.",
		read:   readSet,
	},
	"reset": {
		Question: "Go back to the service's own pace?", Button: "Reset",
		Effect: "Every pod goes back to the workers and the rate limit that its own settings give it.",
		read:   func(url.Values) (oncall.Request, error) { return oncall.Reset{}, nil },
	},
}

func scopeURL(group, verb string, s oncall.Scope) string {
	partition := ""
	if s.Partition != nil {
		partition = strconv.Itoa(int(*s.Partition))
	}
	return withQuery(groupURL(group)+"/"+verb, nil, "topic", s.Topic, "partition", partition)
}

func readScope(q url.Values) (s oncall.Scope, err error) {
	s.Topic = q.Get("topic")
	if s.Partition, err = wholeNumber[int32]("partition", q.Get("partition")); err == nil && (q.Has("topic") || s.Partition != nil) {
		err = checkTopic(s.Topic)
	}
	return s, err
}

func skipURL(group, verb string, p listener.TopicPartition, offset int64) string {
	return withQuery(groupURL(group)+"/"+verb, nil, "topic", p.Topic, "partition", strconv.Itoa(int(p.Partition)), "offset", strconv.FormatInt(offset, 10))
}

func readSkip(q url.Values, withdraw bool) (oncall.Request, error) {
	p, offset, err := placeOf(q.Get)
	return oncall.Skip{TopicPartition: p, Offset: offset, Withdraw: withdraw}, err
}

func readSet(q url.Values) (_ oncall.Request, err error) {
	var set oncall.Set
	if set.Workers, err = wholeNumber[int]("workers", q.Get("workers")); err != nil {
		return nil, err
	}
	if text := strings.TrimSpace(q.Get("rate-limit")); text != "" {
		limit, err := strconv.ParseFloat(text, 64)
		if set.RateLimit = &limit; err != nil {
			return nil, badRequest("rate limit: %.40q is not a number", text)
		}
	}
	if set == (oncall.Set{}) {
		return nil, badRequest("give the workers, the rate limit, or both")
	}
	if err := set.Check(); err != nil {
		return nil, badRequest("%v", err)
	}
	return set, nil
}
