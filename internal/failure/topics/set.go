package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver"
)

// A Set is the topics of one container.
type Set struct {
	Names   []string
	Pattern *regexp.Regexp // instead of Names

	Suffixes   []string                 // each source needs a topic with each of these
	Delays     map[string]time.Duration // of those suffixes that are retry topics'
	DeadLetter string                   // one topic for all sources, if not ""
	Control    string                   // the control topic, which a Pattern never matches
	Create     bool                     // those that the sources need
}

// lookInterval is how often a missing topic is looked for.
const lookInterval = 200 * time.Millisecond

// Resolve returns, in order, the source topics whose retry and dead-letter
// topics exist, or have been created. The error tells of the others.
//
// With Names it waits for missing topics until ctx ends, since a deployment may
// create them beside the service. With a Pattern, the caller looks again later.
func (s Set) Resolve(ctx context.Context, c driver.Cluster) ([]string, error) {
	var names []string // none means all
	for _, name := range s.Names {
		names = append(append(names, name), s.needs(name)...)
	}
	slices.Sort(names)
	have, err := await(ctx, c, slices.Compact(names), s.awaits)
	if err != nil {
		return nil, err
	}
	return s.complete(ctx, c, have)
}

// CheckSendsTo waits until the topics of a Config's SendsTo exist. If ctx ends
// first, the error names those that are missing.
func CheckSendsTo(ctx context.Context, c driver.Cluster, names []string) error {
	if len(names) == 0 {
		return nil
	}
	missing := func(have map[string]int) (errs []error) {
		for _, name := range names {
			if have[name] == 0 {
				errs = append(errs, fmt.Errorf("topic %q does not exist; create it, or correct SendsTo", name))
			}
		}
		return errs
	}
	have, err := await(ctx, c, names, func(have map[string]int) bool { return missing(have) != nil })
	if err != nil {
		return fmt.Errorf("SendsTo: %w", err)
	}
	return errors.Join(missing(have)...)
}

// await returns the partition counts of the named topics, once they are no longer
// incomplete or ctx has ended.
func await(ctx context.Context, c driver.Cluster, names []string, incomplete func(have map[string]int) bool) (map[string]int, error) {
	have, err := c.Topics(ctx, names...)
	for err == nil && incomplete(have) && ctx.Err() == nil {
		select {
		case <-time.After(lookInterval):
			// If ctx ends during a look, what is missing is still the cause.
			if now, lookErr := c.Topics(ctx, names...); ctx.Err() == nil {
				have, err = now, lookErr
			}
		case <-ctx.Done():
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listing topics: %w", err)
	}
	return have, nil
}

// awaits reports whether a topic is missing that somebody else must create.
func (s Set) awaits(have map[string]int) bool {
	missing := func(name string) bool { return have[name] == 0 }
	return slices.ContainsFunc(s.Names, func(source string) bool {
		return missing(source) || !s.Create && slices.ContainsFunc(s.needs(source), missing)
	})
}

// complete is the rest of Resolve, given the partition counts of the topics that exist.
func (s Set) complete(ctx context.Context, c driver.Cluster, have map[string]int) ([]string, error) {
	var errs []error
	sources := s.sources(have)
	missing := map[string][]string{} // the sources that need each
	for _, source := range sources {
		if have[source] == 0 {
			errs = append(errs, fmt.Errorf("topic %q does not exist; create it, or correct Topics", source))
		}
		for _, name := range s.needs(source) {
			if have[name] == 0 {
				missing[name] = append(missing[name], source)
			}
		}
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		var n int
		for _, source := range missing[name] {
			n = max(n, have[source])
		}
		if !s.Create {
			errs = append(errs, fmt.Errorf("topic %q, which ErrorHandler writes to, does not exist; "+
				"create it with %s, or set CreateTopics", name, partitions(n)))
		} else if err := s.create(ctx, c, name, n, missing[name]); err != nil {
			errs = append(errs, fmt.Errorf("creating topic %q: %w", name, err))
		} else {
			delete(missing, name)
		}
	}
	return slices.DeleteFunc(slices.Clone(sources), func(source string) bool {
		return slices.ContainsFunc(s.needs(source), func(name string) bool { return missing[name] != nil })
	}), errors.Join(errs...)
}

func partitions(n int) string {
	if n == 1 {
		return "1 partition"
	}
	return fmt.Sprintf("%d partitions", n)
}

// needs returns the topics that a source's failed records go to.
func (s Set) needs(source string) []string {
	var names []string
	for _, suffix := range s.Suffixes {
		names = append(names, source+suffix)
	}
	if s.DeadLetter != "" {
		names = append(names, s.DeadLetter)
	}
	return names
}

// Loop returns a topic among Names that is also written to, or "".
func (s Set) Loop() string {
	for _, source := range s.Names {
		for _, name := range s.needs(source) {
			if slices.Contains(s.Names, name) {
				return name
			}
		}
	}
	return ""
}

func (s Set) sources(have map[string]int) []string {
	if s.Pattern == nil {
		return s.Names
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(have)), func(name string) bool {
		own := name == s.DeadLetter || name == s.Control || slices.ContainsFunc(s.Suffixes, func(suffix string) bool {
			source, ok := strings.CutSuffix(name, suffix)
			return ok && s.Pattern.MatchString(source)
		})
		return own || have[name] == 0 || !s.Pattern.MatchString(name) || name == "__consumer_offsets" ||
			name == "__transaction_state" || name == "__share_group_state"
	})
}
