package container

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/builtin"
	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/failure/topics"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/member/drain"
)

// settings is a Config that has been checked and has its defaults filled in.
type settings struct {
	Config
	driver    driver.Driver
	topics    topics.Set
	clientLog *slog.Logger // for what the Kafka clients report
	plan      failure.Plan
	reset     string // auto.offset.reset
	kind      groupKind
	controls  *controls
}

// named says which container an error is from.
func (s *settings) named(err error) error {
	if s.Name == "" {
		return fmt.Errorf("container: %w", err)
	}
	return fmt.Errorf("container %q: %w", s.Name, err)
}

func (s *settings) groupLog() *slog.Logger { return s.Logger.With(logging.Group(s.Group)) }

// problems collects everything that is wrong with a Config.
type problems []error

func (p *problems) need(ok bool, format string, args ...any) {
	if !ok {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

func (p *problems) add(errs []error) {
	for _, err := range errs {
		p.need(false, "Properties: %w", err)
	}
}

func resolve(c Config) (*settings, error) {
	s := &settings{Config: c, driver: builtin.Or(&c.Driver)}
	s.Brokers, s.Topics = slices.Clone(c.Brokers), slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	s.SendsTo = slices.Compact(slices.Sorted(slices.Values(c.SendsTo)))
	s.ErrorHandler.RetryTopics.Delays = slices.Clone(c.ErrorHandler.RetryTopics.Delays)
	s.Partitions = slices.Compact(slices.SortedFunc(slices.Values(c.Partitions), comparePartitions))
	s.Logger = cmp.Or(c.Logger, slog.Default())
	if s.Name != "" {
		s.Logger = s.Logger.With("listener", s.Name)
	}
	s.kind = newGroupKind(s)

	var p problems
	ignored := s.takeProperties(&p)
	s.check(&p)
	s.planTopics(&p)
	if p != nil {
		for i, err := range p {
			p[i] = s.named(err)
		}
		return nil, errors.Join(p...)
	}
	s.fillDefaults()
	s.clientLog = logging.Once(s.Logger)
	s.controls = newControls(s)
	s.nameStaticClients()
	if ignored != nil {
		s.Logger.Info("passing over properties that do not apply to Harken or to its driver", "properties", strings.Join(ignored, ", "))
	}
	s.kind.warn()
	return s, nil
}

// takeProperties translates Properties, and moves into the Config those that
// Harken acts on itself. It returns the names of those that mean nothing here.
func (s *settings) takeProperties(p *problems) []string {
	ps, ignored, errs := props.Translate(s.Properties)
	p.add(errs)
	ignored = append(ignored, s.passOverGroupProperties(ps)...)
	take := func(name string) string {
		defer delete(ps, name)
		return ps[name]
	}
	takeInt := func(name string) int {
		text := take(name)
		n, err := strconv.Atoi(text)
		p.need(text == "" || err == nil && n > 0, "Properties: %s is %q; want a whole number above 0", name, text)
		return max(n, 0)
	}
	if listed := take("bootstrap.servers"); len(s.Brokers) == 0 && listed != "" {
		s.Brokers = props.Brokers(listed)
	} else if listed != "" && !slices.Equal(props.Brokers(listed), s.Brokers) {
		ignored = append(ignored, "bootstrap.servers (Brokers is set)")
	}
	if s.GroupType != NoGroup {
		adopt(p, "Group", &s.Group, "group.id", take("group.id"))
	}
	adopt(p, "TransactionalID", &s.TransactionalID, "transactional.id", take("transactional.id"))
	adopt(p, "MaxPollRecords", &s.MaxPollRecords, "max.poll.records", takeInt("max.poll.records"))

	auto := cmp.Or(take("enable.auto.commit"), "false")
	on, err := strconv.ParseBool(strings.ToLower(auto))
	p.need(err == nil, "Properties: enable.auto.commit is %q; want true or false", auto)
	if on {
		adopt(p, "AckMode", &s.AckMode, "enable.auto.commit=true", ackmode.Auto)
	}
	if ms := takeInt("auto.commit.interval.ms"); s.AckMode == ackmode.Auto {
		adopt(p, "AckTime", &s.AckTime, "auto.commit.interval.ms", time.Duration(ms)*time.Millisecond)
	} else if ms > 0 {
		ignored = append(ignored, "auto.commit.interval.ms")
	}
	if s.OAuthToken != nil {
		ps = props.WithToken(ps)
	}
	s.Properties, s.reset = ps, ps["auto.offset.reset"]
	p.add(s.driver.Check(ps))
	return append(ignored, driver.PassedOver(s.driver, ps)...)
}

// adopt lets a property stand in for a field that is not set.
func adopt[T comparable](p *problems, name string, field *T, property string, value T) {
	var zero T
	p.need(value == zero || *field == zero || *field == value,
		"%s is %v but the property %s makes it %v; remove one of them", name, *field, property, value)
	*field = cmp.Or(*field, value)
}

// millis returns a property that is a duration.
func (s *settings) millis(name string, fallback time.Duration) time.Duration {
	if ms, err := strconv.Atoi(s.Properties[name]); err == nil && ms > 0 {
		return time.Duration(ms) * time.Millisecond
	}
	return fallback
}

func (s *settings) planTopics(p *problems) {
	t := &s.topics
	t.Names, t.Create, t.Control = s.sourceTopics(), s.CreateTopics, s.ControlTopic
	s.plan = failure.Plan{Policy: s.ErrorHandler, Group: s.Group, Batch: s.BatchHandler != nil, Store: s.OffsetStore != nil, SendsTo: s.SendsTo}
	t.Delays = map[string]time.Duration{}
	for _, l := range s.plan.Levels() {
		t.Suffixes, t.Delays[l.Suffix] = append(t.Suffixes, l.Suffix), l.Delay
	}
	if dl, ok := s.plan.DeadLetter(); ok && dl.Topic == "" {
		suffix := cmp.Or(dl.Suffix, retrytopic.DeadLetterSuffix)
		p.need(!slices.Contains(t.Suffixes, suffix), "dead letters and retries would share the topics that end in %q; change DeadLetter.Suffix or RetryTopics.Suffix", suffix)
		t.Suffixes = append(t.Suffixes, suffix)
	} else if ok {
		t.DeadLetter = dl.Topic
		p.need(topics.Legal(dl.Topic), "DeadLetter.Topic is %q; %s", dl.Topic, topicNameRule)
	}
	for _, name := range s.Topics {
		p.need(topics.Legal(name), "Topics has %q; %s (for a regular expression, use TopicPattern)", name, topicNameRule)
	}
	for _, name := range t.Names {
		for _, suffix := range t.Suffixes {
			p.need(!topics.Legal(name) || !legalSuffix(suffix) || topics.Legal(name+suffix), "topic %q is too long to add %q to; %s", name, suffix, topicNameRule)
		}
	}
	loop := t.Loop()
	p.need(loop == "", "Topics has %q, which ErrorHandler writes failed records to; read it with another container", loop)
	if s.TopicPattern == "" {
		return
	}
	var err error
	t.Pattern, err = topics.Compile(s.TopicPattern)
	p.need(err == nil, "TopicPattern is not a regular expression in Go's syntax: %w", err)
	if err == nil {
		own := t.OwnMatch()
		p.need(own == "", "TopicPattern %q would also match the container's own retry or dead-letter topics, such as %q; "+
			"narrow it, for example by ending it with [a-z]+ in place of .*", s.TopicPattern, own)
	}
}

func (s *settings) fillDefaults() {
	s.AckCount = cmp.Or(s.AckCount, 1)
	s.AckTime = cmp.Or(s.AckTime, 5*time.Second)
	s.CommitTimeout = cmp.Or(s.CommitTimeout, 10*time.Second)
	s.MaxPollRecords = cmp.Or(s.MaxPollRecords, 500)
	s.Concurrency = cmp.Or(s.Concurrency, 1)
	s.Workers = cmp.Or(s.Workers, 1)
	s.MaxInFlight = cmp.Or(s.MaxInFlight, 10_000)
	s.MaxInFlightBytes = cmp.Or(s.MaxInFlightBytes, 64<<20)
	s.DrainTimeout = cmp.Or(s.DrainTimeout, drain.DefaultTimeout)
	s.StartTimeout = cmp.Or(s.StartTimeout, 10*time.Second)
	s.IdleAfter = cmp.Or(s.IdleAfter, time.Second)
	s.StuckAfter = cmp.Or(s.StuckAfter, 5*time.Minute)
	for _, d := range []*time.Duration{&s.CommitTimeout, &s.DrainTimeout, &s.StartTimeout} {
		*d = min(*d, longest) // so that their sums cannot overflow
	}
}

const longest = 50 * 365 * 24 * time.Hour
