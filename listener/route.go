package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
)

// ErrNoRoute is wrapped by every [NoRouteError].
var ErrNoRoute = errors.New("listener: no route")

// A NoRouteError is the error for a record that matches no route. It is a failure
// like any other, and so is retried: during a rolling release the route may be
// about to arrive. [Fallback] gives such records a handler. The zero value is that
// of [RouteByTopic] for a record without a topic.
type NoRouteError struct {
	Topic  string // the record's, or its source topic on a retry topic
	Header string // the key given to RouteByHeader, or "" from RouteByTopic
	Absent bool   // the record has no such header
}

// Error says what had no route. It never quotes a header's value.
func (e *NoRouteError) Error() string {
	switch {
	case e.Absent:
		return fmt.Sprintf("%v for a record without header %q", ErrNoRoute, e.Header)
	case e.Header != "":
		return fmt.Sprintf("%v for the value of header %q", ErrNoRoute, e.Header)
	}
	return fmt.Sprintf("%v for topic %q", ErrNoRoute, e.Topic)
}

// Unwrap returns [ErrNoRoute].
func (e *NoRouteError) Unwrap() error { return ErrNoRoute }

// Fallback returns middleware for a router, which passes to h each record that
// the router, or one inside it, has no route for. It panics if h is nil.
func Fallback(h Handler) func(Handler) Handler {
	if h == nil {
		panic("listener: the handler given to Fallback is nil")
	}
	return func(router Handler) Handler {
		return HandlerFunc(func(ctx context.Context, r *Record) error {
			err := router.Handle(ctx, r)
			if errors.Is(err, ErrNoRoute) {
				return h.Handle(ctx, r)
			}
			return err
		})
	}
}

// RouteByTopic returns a handler that passes each record to the one for its
// topic. A record on a retry topic takes the route of its source topic.
// RouteByTopic copies routes, and panics if a handler in it is nil.
func RouteByTopic(routes map[string]Handler) Handler {
	routes = cloneRoutes(routes)
	return HandlerFunc(func(ctx context.Context, r *Record) error {
		topic := r.sourceTopic()
		h, ok := routes[topic]
		if !ok {
			return &NoRouteError{Topic: topic}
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
			return &NoRouteError{Topic: r.sourceTopic(), Header: key, Absent: true}
		}
		h, ok := routes[string(value)]
		if !ok {
			return &NoRouteError{Topic: r.sourceTopic(), Header: key}
		}
		return h.Handle(ctx, r)
	})
}

func (r *Record) sourceTopic() string { return cmp.Or(r.retriedFrom(), r.Topic) }

func cloneRoutes(routes map[string]Handler) map[string]Handler {
	for name, h := range routes {
		if h == nil {
			panic(fmt.Sprintf("listener: the handler of route %q is nil", name))
		}
	}
	return maps.Clone(routes)
}
