package avro

import (
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/internal/registry/avroschema"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
)

// RouteByName returns a handler that passes each record to the one for the full name of
// its value's type, such as "shop.OrderPlaced". If the schema is a union, that is the
// branch which the value holds. A tombstone, or a name without a route, is an error that
// wraps [listener.ErrNoRoute], for [listener.Fallback]. RouteByName copies routes, and
// panics if a handler in it is nil.
func RouteByName(r *schema.Registry, routes map[string]listener.Handler) listener.Handler {
	return registry.Route(registry.NewReader(registry.In(r), sr.TypeAvro, registry.Value, namesOf), names.of, routes)
}

// names are those of a union's branches, or that of any other schema.
type names struct {
	all   []string
	union bool
}

func namesOf(s *registry.Schema) (names, error) {
	branches, union, err := branchesOf(s)
	n := names{union: union}
	for _, branch := range branches {
		n.all = append(n.all, avroschema.FullName(branch.Root()))
	}
	return n, err
}

func (n names) of(f *registry.Frame) (string, error) {
	if !n.union {
		return n.all[0], nil
	}
	branch, _, err := cutBranch(f.Data, len(n.all))
	if err != nil {
		return "", err
	}
	return n.all[branch], nil
}
