package container

import (
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/failure/topics"
	"github.com/harken/harken/listener"
)

const (
	maxConcurrency = 1_000
	maxWorkers     = control.MaxWorkers
	maxRetryDelays = 1_000

	topicNameRule = "a topic's name is 1 to 249 letters, digits, dots, underscores and hyphens"
)

// check finds what is wrong with the fields as the user set them.
func (s *settings) check(p *problems) {
	s.checkRequired(p)
	s.checkAssignment(p)
	s.kind.check(p)
	s.checkNumbers(p)
	s.checkModes(p)
	s.checkPolicy(p)
	s.checkDestinations(p)
	s.checkExactlyOnce(p)
	s.checkControlTopic(p)
}

func (s *settings) checkRequired(p *problems) {
	p.need(len(s.Brokers) > 0, `Brokers is empty; name at least one, such as "localhost:9092"`)
	p.need(!slices.ContainsFunc(s.Brokers, isBlank), "Brokers has an empty entry; give each as host:port")
	p.need(s.Name == "" || !isBlank(s.Name), "Name is blank; give it a word, or remove it")
	p.need(!isBlank(s.Group) || s.GroupType == NoGroup, "Group is empty; name the consumer group that shares this work and its offsets")
	p.need(len(s.Topics) > 0 || s.TopicPattern != "" || len(s.Partitions) > 0, "Topics is empty; name at least one, or set TopicPattern or Partitions")
	p.need(len(s.Partitions) == 0 || len(s.Topics) == 0 && s.TopicPattern == "", "Partitions is set together with Topics or TopicPattern; keep one")
	p.need(len(s.Topics) == 0 || s.TopicPattern == "", "Topics and TopicPattern are both set; keep one")
	p.need(s.Handler != nil || s.BatchHandler != nil, "Handler is nil; set it (see listener.HandlerFunc), or set BatchHandler")
	p.need(s.Handler == nil || s.BatchHandler == nil, "Handler and BatchHandler are both set; keep one")
	f, isFunc := s.Handler.(listener.HandlerFunc)
	p.need(!isFunc || f != nil, "Handler is a nil HandlerFunc; give it a function")
	bf, isFunc := s.BatchHandler.(listener.BatchHandlerFunc)
	p.need(!isFunc || bf != nil, "BatchHandler is a nil BatchHandlerFunc; give it a function")
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }

type field[T int | time.Duration] struct {
	name  string
	value T
}

func notNegative[T int | time.Duration](p *problems, fields []field[T]) {
	for _, f := range fields {
		p.need(f.value >= 0, "%s is %v; want more than 0, or 0 for the default", f.name, f.value)
	}
}

func (s *settings) checkNumbers(p *problems) {
	notNegative(p, []field[int]{
		{"AckCount", s.AckCount}, {"MaxPollRecords", s.MaxPollRecords}, {"Concurrency", s.Concurrency},
		{"Workers", s.Workers}, {"MaxInFlight", s.MaxInFlight}, {"MaxInFlightBytes", s.MaxInFlightBytes},
		{"ErrorHandler.Breaker", s.ErrorHandler.Breaker},
	})
	durations := []field[time.Duration]{
		{"AckTime", s.AckTime}, {"CommitTimeout", s.CommitTimeout}, {"BatchWait", s.BatchWait},
		{"HandlerTimeout", s.HandlerTimeout}, {"DrainTimeout", s.DrainTimeout}, {"StartTimeout", s.StartTimeout},
		{"IdleAfter", s.IdleAfter}, {"StuckAfter", s.StuckAfter}, {"Delay", s.Delay},
	}
	notNegative(p, durations)
	for _, f := range durations {
		p.need(f.value <= 0 || f.value >= 100*time.Microsecond,
			"%s is %v, which looks like a number without a unit; write %d * time.Millisecond", f.name, f.value, f.value)
	}
	p.need(s.Concurrency <= maxConcurrency, "Concurrency is %d; the limit is %d, and Workers is the cheaper way to more calls", s.Concurrency, maxConcurrency)
	p.need(s.Workers <= maxWorkers, "Workers is %d; the limit is %d", s.Workers, maxWorkers)
	p.need(s.Delay <= longest, "Delay is %v, which is decades; check its unit", s.Delay)
	err := control.CheckRateLimit(s.RateLimit)
	p.need(err == nil, "RateLimit: %w", err)
}

func (s *settings) checkModes(p *problems) {
	mode := s.AckMode
	_, err := mode.MarshalText()
	p.need(err == nil, "AckMode is %v; use a constant of package ackmode", mode)
	p.need(mode != ackmode.Record || s.BatchHandler == nil, "AckMode RECORD commits after each record, which a BatchHandler has no place for; use ackmode.Batch")
	p.need(s.AckCount == 0 || mode == ackmode.Count || mode == ackmode.CountTime,
		"AckCount is set, but AckMode %v ignores it; use ackmode.Count or CountTime, or remove it", mode)
	p.need(s.AckTime == 0 || mode == ackmode.Time || mode == ackmode.CountTime || mode == ackmode.Auto,
		"AckTime is set, but AckMode %v ignores it; use ackmode.Time, CountTime or Auto, or remove it", mode)
	p.need(s.BatchWait == 0 || s.BatchHandler != nil, "BatchWait is set, but there is no BatchHandler to fill batches for; remove it")
	p.need(s.Ordering.known(), "Ordering is %v; use ByPartition, ByKey or Unordered", s.Ordering)
	p.need(s.OrderKey == nil || s.Ordering == ByKey, "OrderKey is set, but Ordering %v ignores it; use container.ByKey, or remove it", s.Ordering)
}

func (s *settings) checkPolicy(p *problems) {
	policy := s.ErrorHandler
	delays := policy.RetryTopics.Delays
	p.need(policy.Attempts >= 0 || policy.Attempts == errorhandler.Forever,
		"ErrorHandler.Attempts is %d; want more than 0, errorhandler.Forever, or 0 for the default", policy.Attempts)
	p.need(policy.Attempts != errorhandler.Forever || len(delays) == 0,
		"ErrorHandler.Attempts is Forever, so no record would reach its RetryTopics; set a number, or remove them")
	p.need(len(delays) <= maxRetryDelays, "ErrorHandler.RetryTopics has %d delays; the limit is %d", len(delays), maxRetryDelays)
	p.need(!slices.ContainsFunc(delays, func(d time.Duration) bool { return d < time.Millisecond || d > longest }),
		"ErrorHandler.RetryTopics has a delay below 1 ms or of decades; give each a unit, as in 30 * time.Second")
	f, isFunc := policy.Recover.(errorhandler.RecovererFunc)
	p.need(!isFunc || f != nil, "ErrorHandler.Recover is a nil RecovererFunc; give it a function")
}

func (s *settings) checkExactlyOnce(p *problems) {
	manual := s.AckMode == ackmode.Manual || s.AckMode == ackmode.ManualImmediate
	if s.TransactionalID != "" {
		p.need(s.OffsetStore == nil, "TransactionalID and OffsetStore are both set, but Kafka and a database cannot commit as one; keep one")
		p.need(!manual, "TransactionalID with AckMode %v cannot be exactly once, since an ack can part a record from its sends; use another mode", s.AckMode)
		p.need(s.Properties["isolation.level"] != "read_uncommitted",
			"TransactionalID with isolation.level=read_uncommitted cannot be exactly once, since a new owner would not wait for an open transaction; remove the property")
	}
	if s.OffsetStore != nil {
		p.need(!manual, "OffsetStore with AckMode %v cannot be exactly once, since the offset moves in the call's own transaction; use another mode", s.AckMode)
		p.need(s.Ordering == ByPartition, "OffsetStore with Ordering %v cannot be exactly once, since a partition has one row; use ByPartition", s.Ordering)
	}
}

func (s *settings) checkControlTopic(p *problems) {
	name := s.ControlTopic
	p.need(name == "" || topics.Legal(name), "ControlTopic is %q; %s", name, topicNameRule)
	p.need(name == "" || !slices.Contains(s.sourceTopics(), name) && !slices.Contains(s.SendsTo, name),
		"ControlTopic %q is also a topic that the container reads or sends to; give the orders a topic of their own", name)
}
