package monitor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure/topics"
)

// ControlTopics say which control topic each group has. In the zero value, each has the default.
type ControlTopics struct {
	byGroup map[string]string
	shared  string
}

// Add reads GROUP=TOPIC, or a TOPIC for all the groups that have none of their own.
func (c *ControlTopics) Add(text string) error {
	at := strings.LastIndex(text, "=") // a group's name may have one, and a topic's may not
	topic := text[at+1:]
	switch {
	case !topics.Legal(topic):
		return fmt.Errorf("%.300q is not a topic's name; want TOPIC or GROUP=TOPIC", topic)
	case at < 0 && c.shared != "":
		return fmt.Errorf("only one topic can be for all groups, and %q is; write GROUP=TOPIC", c.shared)
	case at < 0:
		c.shared = topic
	case c.byGroup == nil:
		c.byGroup = map[string]string{text[:at]: topic}
	default:
		c.byGroup[text[:at]] = topic
	}
	return nil
}

// Find returns a group's control topic as the cluster is now. It need not exist.
func (c ControlTopics) Find(ctx context.Context, in *cluster.Cluster, group string) (_ string, err error) {
	var described map[string]driver.Topic
	if own := control.DefaultTopic(group); c.shared != "" && topics.Legal(own) {
		described, err = in.Describe(ctx, own)
	}
	// A broker may refuse a name whether or not there is such a topic.
	return c.of(group, func(topic string) bool { return described[topic].Partitions > 0 }), err
}

// of returns a group's control topic, given the topics that exist. It need not be one of them.
func (c ControlTopics) of(group string, exists func(topic string) bool) string {
	own := control.DefaultTopic(group)
	if exists(own) {
		return cmp.Or(c.byGroup[group], own)
	}
	return cmp.Or(c.byGroup[group], c.shared, own)
}

// isControlTopic reports whether a topic has the default name of some group's control topic.
func isControlTopic(name string) bool { return strings.HasSuffix(name, control.DefaultTopic("")) }
