package service

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/member/drain"
)

// New returns a service, or every mistake in its listeners. It does no I/O.
func New(listeners ...Listener) (*Service, error) {
	if len(listeners) == 0 {
		return nil, errors.New("service: there is no listener; give New at least one")
	}
	var errs []error
	s := &Service{}
	for i, l := range listeners {
		c := l.Config
		if c.GroupType != container.NoGroup {
			c.Name = cmp.Or(c.Name, c.Group, c.Properties["group.id"])
		}
		if c.Name == "" {
			c.Name = "listener " + strconv.Itoa(i+1)
			errs = append(errs, fmt.Errorf("service: %s has no name and no group; set its Config.Name", c.Name))
		} else if find(s.nodes, c.Name) != nil {
			errs = append(errs, fmt.Errorf("service: the name %q is used twice; give each listener its own Config.Name", c.Name))
		}
		built, err := container.New(c)
		errs = append(errs, err)
		s.nodes = append(s.nodes, &node{
			name: c.Name, container: built, drain: cmp.Or(c.DrainTimeout, drain.DefaultTimeout), stopped: make(chan struct{}),
			log: cmp.Or(c.Logger, slog.Default()).With("listener", c.Name),
		})
	}
	for i, n := range s.nodes {
		errs = append(errs, n.link(listeners[i].After, s.nodes)...)
	}
	if err := errors.Join(append(errs, order(s.nodes)...)...); err != nil {
		return nil, err
	}
	return s, nil
}

func find(nodes []*node, name string) *node {
	if i := slices.IndexFunc(nodes, func(n *node) bool { return n.name == name }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// link puts n after the named nodes.
func (n *node) link(after []string, all []*node) (errs []error) {
	for _, name := range after {
		switch other := find(all, name); {
		case other == nil:
			errs = append(errs, fmt.Errorf("service: %q comes after %q, which is no listener; the listeners are %s", n.name, name, names(all, ", ")))
		case !slices.Contains(n.after, other):
			n.after, other.dependents = append(n.after, other), append(other.dependents, n)
		}
	}
	return errs
}

// order raises each node's drain to that of its dependents, and reports each circle.
func order(nodes []*node) (errs []error) {
	done := map[*node]bool{}
	var visit func(n *node, path []*node)
	visit = func(n *node, path []*node) {
		if i := slices.Index(path, n); i >= 0 {
			circle := append(slices.Clone(path[i:]), n)
			slices.Reverse(circle)
			errs = append(errs, fmt.Errorf("service: After is circular: %s; remove one of them", names(circle, " after ")))
			return
		}
		if done[n] {
			return
		}
		for _, other := range n.dependents {
			visit(other, append(path, n))
			n.drain = max(n.drain, other.drain)
		}
		done[n] = true
	}
	for _, n := range nodes {
		visit(n, nil)
	}
	return errs
}

func names(nodes []*node, separator string) string {
	quoted := make([]string, len(nodes))
	for i, n := range nodes {
		quoted[i] = strconv.Quote(n.name)
	}
	return strings.Join(quoted, separator)
}
