package settings

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings/internal/source"
	"github.com/harken/harken/internal/driver/props"
)

// A value is a setting's text without placeholders, and where it is written.
type value struct {
	text string
	from source.Entry
}

// A layer is the checked settings of one rank: Spring's, the shared ones, or
// one listener's own.
type layer struct {
	fields     map[string]value // by a field's key
	properties map[string]value // by the name that the user wrote
}

func newLayer() layer { return layer{map[string]value{}, map[string]value{}} }

// property finds a property under any of its names.
func (l layer) property(name string) (written string, v value, ok bool) {
	for _, written := range props.Spellings(name) {
		if v, ok := l.properties[written]; ok {
			return written, v, true
		}
	}
	return "", value{}, false
}

func (l layer) setProperty(name string, v value) {
	deleteProperty(l.properties, name)
	l.properties[name] = v
}

func deleteProperty[V any](properties map[string]V, name string) {
	for _, other := range props.Spellings(name) {
		delete(properties, other)
	}
}

func hasProperty(properties map[string]string, name string) bool {
	return slices.ContainsFunc(props.Spellings(name), func(other string) bool {
		_, ok := properties[other]
		return ok
	})
}

// merge lets the settings of over take the place of l's.
func (l layer) merge(over layer) {
	maps.Copy(l.fields, over.fields)
	for name, v := range over.properties {
		l.setProperty(name, v)
	}
}

// listenerName returns the name under which c's own settings stand.
func listenerName(c container.Config, shared layer) string {
	name := cmp.Or(c.Name, shared.fields["name"].text, c.Group, c.Properties["group.id"])
	if c.GroupType == container.NoGroup {
		return name
	}
	return cmp.Or(name, shared.fields["group"].text)
}

// configure returns code with a listener's own settings, and with the shared
// ones where neither says anything. leftOut names those that it has no use for.
func configure(code container.Config, shared, own layer) (c container.Config, leftOut []string) {
	c = code
	c.Properties = maps.Clone(code.Properties)
	setProperty := func(name string, v value) {
		if c.Properties == nil {
			c.Properties = map[string]string{}
		}
		deleteProperty(c.Properties, name)
		c.Properties[name] = v.text
	}
	if _, ok := own.fields["group"]; ok && c.Name == "" {
		c.Name = listenerName(code, shared) // so that a service still finds it
	}
	for _, f := range fields {
		if v, ok := own.fields[f.key]; ok {
			f.override(&c, v.text, own)
			continue
		}
		v, ok := shared.fields[f.key]
		if !ok || f.isDecided(&code, own) || f.key == sameGroupKey && v.isSprings() && !hasSpringsGroup(code, shared, own) {
			continue
		}
		before := c
		if f.set(&c, v.text); !f.isUseful(&c) || isSpringsNaming(f, v) && len(code.ErrorHandler.RetryTopics.Delays) > 0 {
			c, leftOut = before, append(leftOut, v.from.Name())
		}
	}
	for name, v := range own.properties {
		setProperty(name, v)
	}
	for name, v := range shared.properties {
		switch {
		case hasProperty(c.Properties, name):
		case isUsefulProperty(&c, name):
			setProperty(name, v)
		default:
			leftOut = append(leftOut, v.from.Name())
		}
	}
	return c, leftOut
}

// isSpringsNaming reports whether v names retry topics as Spring Boot does. That
// goes with Boot's delays, and must not rename topics whose delays the code gives.
func isSpringsNaming(f field, v value) bool {
	return v.isSprings() && strings.HasPrefix(f.key, "retry-topics.")
}

func (v value) isSprings() bool {
	_, ok := v.from.Key.Cut("spring")
	return ok
}

// hasSpringsGroup reports whether a listener's group comes from spring.kafka. Spring
// then reads its retry topics in that one group.
func hasSpringsGroup(code container.Config, shared, own layer) bool {
	_, hasOwn := own.fields["group"]
	group, ok := shared.fields["group"]
	return ok && group.isSprings() && !hasOwn && code.Group == "" && code.Properties["group.id"] == ""
}

// groupProperties mean something only to a member of a group.
var groupProperties = []string{
	"group.instance.id", "group.protocol", "group.remote.assignor", "heartbeat.interval.ms",
	"max.poll.interval.ms", "partition.assignment.strategy", "session.timeout.ms",
}

func isUsefulProperty(c *container.Config, name string) bool {
	if name == "auto.offset.reset" { // a shared "latest" would leave a cache empty
		return hasGroup(c) && c.StartAt == container.Position{}
	}
	return commits(c) || !slices.Contains(groupProperties, name)
}
