package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/harken/harken/internal/driver"
)

// A Set is the topics of one container.
type Set struct {
	Names   []string
	Pattern *regexp.Regexp // instead of Names

	Suffixes   []string // each source needs a topic with each of these
	DeadLetter string   // one topic for all sources, if not ""
	Create     bool     // those that the sources need
}

// Resolve returns, in order, the source topics whose retry and dead-letter
// topics exist, or have been created. The error tells of the others.
func (s Set) Resolve(ctx context.Context, c driver.Cluster) ([]string, error) {
	var ask []string // none means all
	for _, name := range s.Names {
		ask = append(append(ask, name), s.needs(name)...)
	}
	slices.Sort(ask)
	have, err := c.Topics(ctx, slices.Compact(ask)...)
	if err != nil {
		return nil, fmt.Errorf("listing topics: %w", err)
	}
	var errs []error
	sources := s.sources(have)
	wanted := map[string]int{} // partitions
	for _, source := range sources {
		if have[source] == 0 {
			errs = append(errs, fmt.Errorf("topic %q does not exist; create it, or correct Topics", source))
		}
		for _, name := range s.needs(source) {
			if have[name] == 0 {
				wanted[name] = max(wanted[name], have[source])
			}
		}
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if !s.Create {
			errs = append(errs, fmt.Errorf("topic %q, which ErrorHandler writes to, does not exist; "+
				"create it with %s, or set CreateTopics", name, partitions(wanted[name])))
		} else if err := c.CreateTopic(ctx, name, wanted[name], nil); err != nil {
			errs = append(errs, fmt.Errorf("creating topic %q: %w", name, err))
		} else {
			delete(wanted, name)
		}
	}
	return slices.DeleteFunc(slices.Clone(sources), func(source string) bool {
		return slices.ContainsFunc(s.needs(source), func(name string) bool { return wanted[name] > 0 })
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
		own := name == s.DeadLetter || slices.ContainsFunc(s.Suffixes, func(suffix string) bool {
			source, ok := strings.CutSuffix(name, suffix)
			return ok && s.Pattern.MatchString(source)
		})
		return own || have[name] == 0 || !s.Pattern.MatchString(name) || name == "__consumer_offsets" ||
			name == "__transaction_state" || name == "__share_group_state"
	})
}
