package topics_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure/topics"
)

func set(t *testing.T, pattern string) topics.Set {
	t.Helper()
	re, err := topics.Compile(pattern)
	if err != nil {
		t.Fatal(err)
	}
	return topics.Set{Pattern: re, Suffixes: []string{"-retry-1000", "-dlt"}}
}

func TestOwnMatch(t *testing.T) {
	for pattern, want := range map[string]bool{
		`orders.*`: true, `^orders\..+$`: true, `a|b-[a-z-]+`: true, `orders(-dlt)?`: true, `(?i)EU-\S+`: true, `[\w-]+`: true,
		`orders\.[a-z]+`: false, `orders-\d+`: false, `.*-events`: false, `orders-(eu|us)`: false, `orders-[a-z]+`: false,
	} {
		if got := set(t, pattern).OwnMatch(); (got != "") != want {
			t.Errorf("OwnMatch(%s) = %q; want a topic: %v", pattern, got, want)
		}
	}
}

type cluster struct {
	driver.Cluster
	topics  map[string]int
	configs map[string]map[string]string // reading any other is forbidden
}

func (c cluster) Topics(context.Context, ...string) (map[string]int, error) {
	return maps.Clone(c.topics), nil
}

func (c cluster) TopicConfig(_ context.Context, name string) (map[string]string, error) {
	if c.configs[name] == nil {
		return nil, driver.WithClass(driver.Rejected, errors.New("forbidden"))
	}
	return c.configs[name], nil
}

func (c cluster) CreateTopic(_ context.Context, name string, partitions int, config map[string]string) error {
	c.topics[name] = partitions
	if c.configs != nil {
		c.configs[name] = config
	}
	return nil
}

func TestCreatedTopicsFollowTheirSources(t *testing.T) {
	s := topics.Set{
		Names: []string{"small", "large", "hidden"}, Suffixes: []string{"-retry"}, DeadLetter: "dead",
		Delays: map[string]time.Duration{"-retry": time.Second}, Create: true,
	}
	c := cluster{topics: map[string]int{"small": 1, "large": 1, "hidden": 1}, configs: map[string]map[string]string{
		"small": {"max.message.bytes": "2000", "retention.ms": "1000000000"},
		"large": {"max.message.bytes": "5000000", "retention.ms": "-1"},
	}}
	if _, err := s.Resolve(t.Context(), c); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]map[string]string{
		"small-retry":  {"max.message.bytes": "1048588", "retention.ms": "1000001000"},
		"large-retry":  {"max.message.bytes": "5000000", "retention.ms": "-1"},
		"hidden-retry": {"retention.ms": "604801000"},
		"dead":         {"max.message.bytes": "5000000"},
	} {
		if !maps.Equal(c.configs[name], want) {
			t.Errorf("%s has %v; want %v", name, c.configs[name], want)
		}
	}
}

func TestResolveLeavesOutOwnTopicsAndCreatesTheMissing(t *testing.T) {
	s, c := set(t, `.*a.*`), cluster{topics: map[string]int{"a": 3, "a-dlt": 1, "ab": 5, "b": 1, "__transaction_state": 9}}
	c.topics["a-retry-1000"] = 3
	if got, err := s.Resolve(t.Context(), c); err == nil || !strings.Contains(err.Error(), `"ab-dlt"`) || !slices.Equal(got, []string{"a"}) {
		t.Fatalf("without Create: %v, %v", got, err)
	}
	s.Create = true
	for range 2 {
		got, err := s.Resolve(t.Context(), c)
		if err != nil || !slices.Equal(got, []string{"a", "ab"}) {
			t.Fatalf("Resolve = %v, %v", got, err)
		}
	}
	if len(c.topics) != 8 || c.topics["ab-dlt"] != 5 || c.topics["a-retry-1000"] != 3 || c.topics["a-dlt"] != 1 {
		t.Errorf("topics: %v", c.topics)
	}
}
