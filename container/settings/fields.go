package settings

import (
	"reflect"
	"slices"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
)

type config = container.Config

const sameGroupKey = "retry-topics.same-group"

// fields has a row for each field of Config and Policy that is plain data, but
// Properties. They are set in this order, so a row comes after those that decide
// whether it is useful.
var fields = []field{
	plain("name", text, func(c *config) *string { return &c.Name }),
	plain("brokers", list(text), func(c *config) *[]string { return &c.Brokers }).orProperty("bootstrap.servers"),
	plain("group-type", groupType, func(c *config) *container.GroupType { return &c.GroupType }),
	plain("group", text, func(c *config) *string { return &c.Group }).orProperty("group.id").usefulIf(hasGroup),
	plain("topics", list(text), func(c *config) *[]string { return &c.Topics }).insteadOf("topic-pattern", "partitions"),
	plain("topic-pattern", text, func(c *config) *string { return &c.TopicPattern }).insteadOf("topics", "partitions"),
	plain("partitions", list(partition), func(c *config) *[]container.TopicPartition { return &c.Partitions }).insteadOf("topics", "topic-pattern"),
	plain("start-at", position, func(c *config) *container.Position { return &c.StartAt }).usefulIf(startFits),

	plain("ack-mode", ackMode, func(c *config) *ackmode.Mode { return &c.AckMode }).orProperty("enable.auto.commit").usefulIf(ackModeFits),
	plain("ack-count", count, func(c *config) *int { return &c.AckCount }).usefulIf(inMode(ackmode.Count, ackmode.CountTime)),
	plain("ack-time", duration, func(c *config) *time.Duration { return &c.AckTime }).orProperty("auto.commit.interval.ms").
		usefulIf(inMode(ackmode.Time, ackmode.CountTime, ackmode.Auto)),
	plain("async-commits", flag, func(c *config) *bool { return &c.AsyncCommits }).usefulIf(hasGroup),
	plain("commit-timeout", duration, func(c *config) *time.Duration { return &c.CommitTimeout }),
	plain("max-poll-records", count, func(c *config) *int { return &c.MaxPollRecords }).orProperty("max.poll.records"),
	plain("batch-wait", duration, func(c *config) *time.Duration { return &c.BatchWait }).usefulIf(takesBatches),

	plain("concurrency", count, func(c *config) *int { return &c.Concurrency }),
	plain("workers", count, func(c *config) *int { return &c.Workers }),
	plain("ordering", ordering, func(c *config) *container.Ordering { return &c.Ordering }).usefulIf(orderingFits),
	plain("max-in-flight", count, func(c *config) *int { return &c.MaxInFlight }),
	plain("max-in-flight-bytes", size, func(c *config) *int { return &c.MaxInFlightBytes }),
	plain("rate-limit", factor, func(c *config) *float64 { return &c.RateLimit }),
	plain("delay", duration, func(c *config) *time.Duration { return &c.Delay }),
	plain("control-topic", text, func(c *config) *string { return &c.ControlTopic }).usefulIf(hasGroup),

	plain("handler-timeout", duration, func(c *config) *time.Duration { return &c.HandlerTimeout }),
	plain("drain-timeout", duration, func(c *config) *time.Duration { return &c.DrainTimeout }),
	plain("start-timeout", duration, func(c *config) *time.Duration { return &c.StartTimeout }),
	plain("idle-after", duration, func(c *config) *time.Duration { return &c.IdleAfter }),
	plain("stuck-after", duration, func(c *config) *time.Duration { return &c.StuckAfter }),

	plain("create-topics", flag, func(c *config) *bool { return &c.CreateTopics }),
	plain("sends-to", list(text), func(c *config) *[]string { return &c.SendsTo }),
	plain("transactional-id", text, func(c *config) *string { return &c.TransactionalID }).orProperty("transactional.id").usefulIf(transactionsFit),

	plain("attempts", attempts, func(c *config) *int { return &c.ErrorHandler.Attempts }).usefulIf(attemptsFit),
	plain("breaker", count, func(c *config) *int { return &c.ErrorHandler.Breaker }),
	plain("retry-topics.delays", list(duration), func(c *config) *[]time.Duration { return &c.ErrorHandler.RetryTopics.Delays }).usefulIf(retryTopicsFit),
	plain("retry-topics.timeout", duration, func(c *config) *time.Duration { return &c.ErrorHandler.RetryTopics.Timeout }).usefulIf(hasRetryTopics),
	plain("retry-topics.suffix", text, func(c *config) *string { return &c.ErrorHandler.RetryTopics.Suffix }).usefulIf(hasRetryTopics),
	plain("retry-topics.by-index", flag, func(c *config) *bool { return &c.ErrorHandler.RetryTopics.ByIndex }).usefulIf(hasRetryTopics),
	plain("retry-topics.unshared", flag, func(c *config) *bool { return &c.ErrorHandler.RetryTopics.Unshared }).usefulIf(hasRetryTopics),
	plain(sameGroupKey, flag, func(c *config) *bool { return &c.ErrorHandler.RetryTopics.SameGroup }).usefulIf(hasRetryTopics),
	recoverField().usefulIf(recovererFits),
	deadLetterField("dead-letter.topic", func(d *errorhandler.DeadLetter) *string { return &d.Topic }).insteadOf("dead-letter.suffix"),
	deadLetterField("dead-letter.suffix", func(d *errorhandler.DeadLetter) *string { return &d.Suffix }).insteadOf("dead-letter.topic"),
}

func fieldOf(key string) field {
	return fields[slices.IndexFunc(fields, func(f field) bool { return f.key == key })]
}

func hasGroup(c *config) bool        { return c.GroupType != container.NoGroup }
func shares(c *config) bool          { return c.GroupType == container.ShareGroup }
func commits(c *config) bool         { return c.GroupType == container.ConsumerGroup }
func commitsToKafka(c *config) bool  { return commits(c) && c.OffsetStore == nil }
func transactionsFit(c *config) bool { return commitsToKafka(c) && len(c.Partitions) == 0 }
func takesBatches(c *config) bool    { return c.BatchHandler != nil }
func hasRetryTopics(c *config) bool  { return len(c.ErrorHandler.RetryTopics.Delays) > 0 }
func retryTopicsFit(c *config) bool  { return commits(c) && attemptsFit(c) }

func inMode(modes ...ackmode.Mode) func(*config) bool {
	return func(c *config) bool { return slices.Contains(modes, c.AckMode) }
}

func ackModeFits(c *config) bool {
	switch c.AckMode {
	case ackmode.Record:
		return hasGroup(c) && !takesBatches(c)
	case ackmode.Manual, ackmode.ManualImmediate:
		return commitsToKafka(c) || shares(c)
	case ackmode.Batch:
		return hasGroup(c)
	}
	return commits(c)
}

func orderingFits(c *config) bool {
	return c.Ordering == container.ByPartition || c.OffsetStore == nil && !shares(c)
}

func startFits(c *config) bool {
	return !shares(c) || c.StartAt == container.Beginning() || c.StartAt == container.End()
}

func attemptsFit(c *config) bool {
	return c.ErrorHandler.Attempts != errorhandler.Forever || !hasRetryTopics(c)
}

// Without a group, every process would write each dead letter at every start.
func recovererFits(c *config) bool { return hasGroup(c) || !sendsDeadLetters(c) }

func sendsDeadLetters(c *config) bool {
	_, ok := deadLetter(c)
	return ok
}

// A field is one field of a Config, and the key that sets it.
type field struct {
	key   string
	want  string                            // describes its values
	set   func(c *config, text string) bool // reports whether text is one of them
	isSet func(*config) bool
	clear func(*config)

	property string             // stands for the field, if there is one
	rivals   []string           // the keys of fields that must not be set with it
	useful   func(*config) bool // asked of a Config that has the shared value; nil means always
}

func (f field) orProperty(name string) field             { f.property = name; return f }
func (f field) insteadOf(keys ...string) field           { f.rivals = keys; return f }
func (f field) usefulIf(useful func(*config) bool) field { f.useful = useful; return f }

func (f field) isUseful(c *config) bool { return f.useful == nil || f.useful(c) }

// isDecided reports whether the code or a listener's own settings leave no room
// for a shared value.
func (f field) isDecided(code *config, own layer) bool {
	if f.isSet(code) || f.isSetByProperty(code) {
		return true
	}
	return slices.ContainsFunc(f.rivals, func(key string) bool {
		_, overridden := own.fields[key]
		return overridden || fieldOf(key).isSet(code)
	})
}

func (f field) isSetByProperty(code *config) bool {
	if f.key == "ack-mode" { // enable.auto.commit=false chooses no mode
		on, _ := flag.parse(code.Properties[f.property])
		return on
	}
	return hasProperty(code.Properties, f.property)
}

// override sets the field, and removes what the code said in its place.
func (f field) override(c *config, text string, own layer) {
	f.set(c, text)
	deleteProperty(c.Properties, f.property)
	for _, key := range f.rivals {
		if _, alsoGiven := own.fields[key]; !alsoGiven {
			fieldOf(key).clear(c)
		}
	}
}

// plain returns the field that at finds in a Config.
func plain[T any](key string, k kind[T], at func(*config) *T) field {
	return field{
		key: key, want: k.want,
		set: func(c *config, text string) (ok bool) {
			*at(c), ok = k.parse(text)
			return ok
		},
		isSet: func(c *config) bool {
			v := reflect.ValueOf(at(c)).Elem()
			return !v.IsZero() && (v.Kind() != reflect.Slice || v.Len() > 0)
		},
		clear: func(c *config) { *at(c) = *new(T) },
	}
}

// recoverField keeps the topic or suffix of a DeadLetter that the code gave.
func recoverField() field {
	f := plain("recover", recoverer, func(c *config) *errorhandler.Recoverer { return &c.ErrorHandler.Recover })
	set := f.set
	f.set = func(c *config, text string) bool {
		old, had := deadLetter(c)
		ok := set(c, text)
		if had && sendsDeadLetters(c) {
			c.ErrorHandler.Recover = old
		}
		return ok
	}
	return f
}

// deadLetterField returns a field of the DeadLetter in Recover. Setting it does
// nothing to a Config with another recoverer.
func deadLetterField(key string, at func(*errorhandler.DeadLetter) *string) field {
	set := func(c *config, text string) bool {
		if d, ok := deadLetter(c); ok {
			*at(&d) = text
			c.ErrorHandler.Recover = d
		}
		return true
	}
	return field{
		key: key, set: set, useful: sendsDeadLetters,
		isSet: func(c *config) bool {
			d, _ := deadLetter(c)
			return *at(&d) != ""
		},
		clear: func(c *config) { set(c, "") },
	}
}

func deadLetter(c *config) (errorhandler.DeadLetter, bool) {
	if p, ok := c.ErrorHandler.Recover.(*errorhandler.DeadLetter); ok && p != nil {
		return *p, true
	}
	d, ok := c.ErrorHandler.Recover.(errorhandler.DeadLetter)
	return d, ok
}
