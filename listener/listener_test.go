package listener_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

type ack struct {
	offset int64
	kind   delivery.AckKind
}

type source struct {
	chain delivery.Chain
	err   error
	acks  []ack
}

func (s *source) Chain() delivery.Chain { return s.chain }

func (s *source) Ack(offset int64, kind delivery.AckKind) error {
	s.acks = append(s.acks, ack{offset, kind})
	return s.err
}

func (s *source) bind(r listener.Record) *listener.Record {
	*delivery.TicketOf(&r) = delivery.Ticket{Source: s, Offset: r.Offset}
	return &r
}

// batch returns records with the given values, at offsets from 0.
func (s *source) batch(values ...string) []*listener.Record {
	var rs []*listener.Record
	for i, v := range values {
		rs = append(rs, s.bind(listener.Record{Offset: int64(i), Value: []byte(v)}))
	}
	return rs
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func failWith(err error) listener.Handler {
	return listener.HandlerFunc(func(context.Context, *listener.Record) error { return err })
}

func wantIndex(t *testing.T, err error, index int) {
	t.Helper()
	if b, ok := errors.AsType[*listener.BatchError](err); !ok || b.Index != index {
		t.Errorf("got %v; want a failure at %d", err, index)
	}
}

func TestAcksNameTheDeliveredOffset(t *testing.T) {
	s := &source{err: listener.ErrRevoked}
	r := s.bind(listener.Record{Offset: 7})
	r.Offset = 99
	clone := *r
	if a, b := r.Ack(), clone.AckThrough(); !errors.Is(a, listener.ErrRevoked) || !errors.Is(b, listener.ErrRevoked) {
		t.Errorf("acks returned %v and %v", a, b)
	}
	if want := []ack{{7, delivery.AckOne}, {7, delivery.AckThrough}}; !slices.Equal(s.acks, want) {
		t.Errorf("acks = %v; want %v", s.acks, want)
	}
	if r := new(listener.Record); r.Ack() != nil || r.AckThrough() != nil {
		t.Error("a record built by hand refused an ack")
	}
}

func TestGetTakesTheLastValue(t *testing.T) {
	hs := listener.Headers{{Key: "a", Value: []byte("1")}, {Key: "null"}, {Key: "a", Value: []byte("2")}}
	if v, ok := hs.Get("a"); !ok || string(v) != "2" {
		t.Errorf("a = %q, %t", v, ok)
	}
	if v, ok := hs.Get("null"); !ok || v != nil {
		t.Errorf("null = %q, %t", v, ok)
	}
	if _, ok := hs.Get("A"); ok {
		t.Error("found A")
	}
}

func TestOriginBelievesHeadersOnlyOnItsRetryTopic(t *testing.T) {
	var hs listener.Headers
	first := headers.Failure{At: headers.Origin{Topic: "orders", Partition: 3, Offset: 7}, Retry: &headers.Retry{}}
	for _, h := range headers.Encode(hs, first, headers.Full) {
		hs = append(hs, listener.Header(h))
	}
	for _, tt := range []struct {
		serves string
		hs     listener.Headers
		want   string
	}{
		{"orders", hs, "orders-3@7"},
		{"", hs, "here-1@50"},
		{"refunds", hs, "here-1@50"},
		{"orders", nil, "here-1@50"},
		{"orders", append(slices.Clip(hs), listener.Header{Key: "kafka_original-offset", Value: []byte("7")}), "here-1@50"},
	} {
		s := &source{chain: delivery.Chain{SourceTopic: tt.serves}}
		tp, offset := s.bind(listener.Record{Topic: "here", Partition: 1, Offset: 50, Headers: tt.hs}).Origin()
		if got := fmt.Sprintf("%v@%d", tp, offset); got != tt.want {
			t.Errorf("serving %q with %d headers: %s; want %s", tt.serves, len(tt.hs), got, tt.want)
		}
	}
}

func TestNackAndFailedAtCompose(t *testing.T) {
	err := fmt.Errorf("store: %w", listener.FailedAt(2, listener.Nack(time.Second, io.EOF)))
	wantIndex(t, err, 2)
	if n, ok := errors.AsType[*listener.NackError](err); !ok || n.Delay != time.Second || !errors.Is(err, io.EOF) {
		t.Errorf("lost the nack: %v", err)
	}
	if n, _ := errors.AsType[*listener.NackError](listener.Nack(-1, nil)); n.Delay != 0 || n.Error() != "nack" {
		t.Errorf("Nack(-1, nil) = %#v", n)
	}
	if errors.Unwrap(listener.FailedAt(0, nil)) == nil {
		t.Error("FailedAt(0, nil) has no cause")
	}
}

func TestRouting(t *testing.T) {
	routes := map[string]listener.Handler{"orders": failWith(io.EOF), "": failWith(io.ErrClosedPipe)}
	byTopic, byHeader := listener.RouteByTopic(routes), listener.RouteByHeader("type", routes)
	clear(routes)
	retry := &source{chain: delivery.Chain{SourceTopic: "orders"}}
	typed := func(v string) *listener.Record {
		return &listener.Record{Headers: listener.Headers{{Key: "type", Value: []byte(v)}}}
	}
	named := listener.Headers{{Key: "kafka_original-topic", Value: []byte("orders")}}
	for i, tt := range []struct {
		h    listener.Handler
		r    *listener.Record
		want error
	}{
		{byTopic, &listener.Record{Topic: "orders"}, io.EOF},
		{byTopic, retry.bind(listener.Record{Topic: "orders-retry"}), io.EOF},
		{byTopic, &listener.Record{Topic: "refunds", Headers: named}, listener.ErrNoRoute},
		{byHeader, typed("orders"), io.EOF},
		{byHeader, typed(""), io.ErrClosedPipe},
		{byHeader, typed("secret"), listener.ErrNoRoute},
		{byHeader, &listener.Record{}, listener.ErrNoRoute},
	} {
		if err := tt.h.Handle(t.Context(), tt.r); !errors.Is(err, tt.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("case %d: %v; want %v", i, err, tt.want)
		}
	}
}

func TestAMissingRouteHasATypeAndMayHaveAFallback(t *testing.T) {
	byType := listener.RouteByHeader("type", map[string]listener.Handler{"paid": failWith(io.EOF)})
	router := listener.RouteByTopic(map[string]listener.Handler{"orders": byType})
	withFallback := listener.Fallback(failWith(io.ErrClosedPipe))(router)
	retry := &source{chain: delivery.Chain{SourceTopic: "orders"}}
	order := func(kind string) *listener.Record {
		return retry.bind(listener.Record{Topic: "orders-retry", Headers: listener.Headers{{Key: "type", Value: []byte(kind)}}})
	}
	for text, tt := range map[string]struct {
		r    *listener.Record
		want listener.NoRouteError
	}{
		`topic "refunds"`:                {&listener.Record{Topic: "refunds"}, listener.NoRouteError{Topic: "refunds"}},
		`a record without header "type"`: {&listener.Record{Topic: "orders"}, listener.NoRouteError{Topic: "orders", Header: "type", Absent: true}},
		`the value of header "type"`:     {order("lost"), listener.NoRouteError{Topic: "orders", Header: "type"}},
	} {
		err := router.Handle(t.Context(), tt.r)
		if got, ok := errors.AsType[*listener.NoRouteError](err); !ok || *got != tt.want || err.Error() != "listener: no route for "+text {
			t.Errorf("got %#v (%[1]v); want %+v", err, tt.want)
		}
		if err := withFallback.Handle(t.Context(), tt.r); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v; want the fallback's error", text, err)
		}
	}
	if err := withFallback.Handle(t.Context(), order("paid")); !errors.Is(err, io.EOF) {
		t.Errorf("got %v; want the route's own error", err)
	}
}

func TestNilFunctionsAreRefusedAtOnce(t *testing.T) {
	for name, build := range map[string]func(){
		"JSON":         func() { listener.JSON[int](nil) },
		"JSONBatch":    func() { listener.JSONBatch[int](nil) },
		"Filter":       func() { listener.Filter(nil) },
		"FilterBatch":  func() { listener.FilterBatch(nil) },
		"Fallback":     func() { listener.Fallback(nil) },
		"RouteByTopic": func() { listener.RouteByTopic(map[string]listener.Handler{"a": nil}) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if p := fmt.Sprint(recover()); !strings.HasPrefix(p, "listener: ") {
					t.Errorf("panic: %s", p)
				}
			}()
			build()
		})
	}
}

func notDash(r *listener.Record) bool { return string(r.Value) != "-" }

func TestFilter(t *testing.T) {
	s := &source{err: errors.New("the commit failed")}
	rs := s.batch("a", "-")
	h := listener.Filter(notDash)(failWith(io.EOF))
	if kept, discarded := h.Handle(t.Context(), rs[0]), h.Handle(t.Context(), rs[1]); !errors.Is(kept, io.EOF) || discarded != nil {
		t.Errorf("kept: %v; discarded: %v", kept, discarded)
	}
	if !slices.Equal(s.acks, []ack{{1, delivery.AckDiscard}}) {
		t.Errorf("acks = %v", s.acks)
	}
}

func TestFilterBatchMapsIndexesBack(t *testing.T) {
	run := func(result error, values ...string) (seen string, acks []ack, err error) {
		var s source
		err = listener.FilterBatch(notDash)(listener.BatchHandlerFunc(func(_ context.Context, rs []*listener.Record) error {
			seen = "called:"
			for _, r := range rs {
				seen += string(r.Value)
			}
			return result
		})).HandleBatch(t.Context(), s.batch(values...))
		return seen, s.acks, err
	}
	for inner, outer := range map[int]int{0: 1, 1: 3, 2: -1, -5: -1} {
		for _, result := range []error{
			listener.FailedAt(inner, io.EOF),
			fmt.Errorf("%w: %w", io.EOF, listener.FailedAt(inner, nil)),
		} {
			seen, acks, err := run(result, "-", "a", "-", "b")
			wantIndex(t, err, outer)
			wantIndex(t, result, inner)
			if !errors.Is(err, io.EOF) || seen != "called:ab" || !slices.Equal(acks, []ack{{0, delivery.AckDiscard}, {2, delivery.AckDiscard}}) {
				t.Errorf("%v: %v, %s, %v", result, err, seen, acks)
			}
		}
	}
	if _, _, err := run(io.EOF, "-", "a"); !errors.Is(err, io.EOF) || is[*listener.BatchError](err) {
		t.Errorf("a plain error became %v", err)
	}
	if seen, acks, err := run(io.EOF, "-", "-"); err != nil || seen != "" || len(acks) != 2 {
		t.Errorf("all discarded: %v, %q, %v", err, seen, acks)
	}
}

func TestSend(t *testing.T) {
	var rec listenertest.Recorder
	ctx := rec.Context(t.Context())
	ms := []listener.Message{
		{Topic: "a"},
		{Topic: "b", Key: []byte{}, Value: []byte("v"), Headers: listener.Headers{{Key: "h"}}, Partition: new(int32(0)), Timestamp: time.UnixMilli(5)},
	}
	for _, bad := range []listener.Message{{}, {Topic: "a", Partition: new(int32(-1))}} {
		if err := listener.Send(ctx, ms[0], bad); err == nil || !strings.Contains(err.Error(), "message 1") {
			t.Errorf("Send(%+v) = %v", bad, err)
		}
	}
	if err := errors.Join(listener.Send(ctx), listener.Send(ctx, ms...)); err != nil || !reflect.DeepEqual(rec.Sent(), ms) {
		t.Errorf("sent %+v, %v", rec.Sent(), err)
	}
	if err := listener.Send(t.Context(), ms...); !errors.Is(err, listener.ErrNoSender) {
		t.Errorf("outside a handler: %v", err)
	}
}
