package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
)

// ErrNoRoute is wrapped by the error for a record that matches no route. It is
// a failure like any other, and so is retried: during a rolling release the
// route may be about to arrive. Middleware can look for it to give such records
// a default.
var ErrNoRoute = errors.New("listener: no route")

// RouteByTopic returns a handler that passes each record to the one for its
// topic. A record on a retry topic takes the route of its source topic.
// RouteByTopic copies routes, and panics if a handler in it is nil.
func RouteByTopic(routes map[string]Handler) Handler {
	routes = cloneRoutes(routes)
	return HandlerFunc(func(ctx context.Context, r *Record) error {
		topic := cmp.Or(r.retriedFrom(), r.Topic)
		h, ok := routes[topic]
		if !ok {
			return fmt.Errorf("%w for topic %q", ErrNoRoute, topic)
		}
		return h.Handle(ctx, r)
	})
}

// RouteByHeader returns a handler that passes each record to the one for the
// last value of its header key. A record without that header matches no route,
// not even "". RouteByHeader copies routes, and panics if a handler in it is nil.
func RouteByHeader(key string, routes map[string]Handler) Handler {
	routes = cloneRoutes(routes)
	return HandlerFunc(func(ctx context.Context, r *Record) error {
		value, ok := r.Headers.Get(key)
		if !ok {
			return fmt.Errorf("%w for a record without header %q", ErrNoRoute, key)
		}
		h, ok := routes[string(value)]
		if !ok {
			return fmt.Errorf("%w for the value of header %q", ErrNoRoute, key)
		}
		return h.Handle(ctx, r)
	})
}

func cloneRoutes(routes map[string]Handler) map[string]Handler {
	for name, h := range routes {
		if h == nil {
			panic(fmt.Sprintf("listener: the handler of route %q is nil", name))
		}
	}
	return maps.Clone(routes)
}
