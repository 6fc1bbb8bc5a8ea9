package listener_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
)

// decode returns what a JSON handler is given for value.
func decode[T any](value []byte) (got T, called bool, err error) {
	err = listener.JSON(func(_ context.Context, v T, _ *listener.Record) error {
		got, called = v, true
		return nil
	}).Handle(context.Background(), &listener.Record{Value: value})
	return got, called, err
}

type explosive struct{}

func (*explosive) UnmarshalJSON(b []byte) error { panic(string(b)) }

type payment struct {
	ID    int8 `json:"id"`
	At    time.Time
	Cents int `json:",string"`
	Cards map[string]struct{ CVV int }
	Rates map[int]bool
	Bomb  *explosive
	Next  *payment
}

func TestJSONAsPeopleSendIt(t *testing.T) {
	for _, value := range []string{`{"id":7}`, "\uFEFF{\"id\":7}\r\n", " {\"id\":7,\"new\":1}\n"} {
		if p, _, err := decode[payment]([]byte(value)); err != nil || p.ID != 7 {
			t.Errorf("%q: %+v, %v", value, p, err)
		}
	}
	for _, value := range []string{"", "\n", "\uFEFF", `{"id":7}x`, `{"id":7}{"id":8}`, `{"id":7`, "null null"} {
		if _, called, err := decode[*payment]([]byte(value)); called || !is[*json.SyntaxError](errors.Unwrap(err)) || !is[*listener.DecodeError](err) {
			t.Errorf("%q: %v", value, err)
		}
	}
}

func TestTombstoneIsNeverAZeroValue(t *testing.T) {
	for _, value := range [][]byte{nil, []byte("null"), []byte("\uFEFF null\n")} {
		if p, called, err := decode[*payment](value); !called || p != nil || err != nil {
			t.Errorf("%q as a pointer: %v, %v", value, p, err)
		}
		_, _, asStruct := decode[payment](value)
		_, _, asMap := decode[map[string]int](value)
		for _, err := range []error{asStruct, asMap} {
			if !is[*listener.DecodeError](err) || !errors.Is(err, listener.ErrTombstone) {
				t.Errorf("%q: %v", value, err)
			}
		}
	}
}

func TestJSONErrorsDoNotQuoteThePayload(t *testing.T) {
	for value, want := range map[string]string{
		`{"id":4111}`:                    "a JSON number does not fit int8 at id",
		`{"Next":{"id":"4111"}}`:         "a JSON string does not fit int8 at Next.id",
		`{"At":"4111"}`:                  "*time.ParseError",
		`{"Cents":"x4111"}`:              "JSON",
		`{"Cards":{"4111":{"CVV":"x"}}}`: "CVV",
		`{"Rates":{"x4111":true}}`:       "Rates",
		`{"Bomb":4111}`:                  "panic while unmarshaling",
		`4111`:                           "a JSON number does not fit listener_test.payment",
		`{"id":§4111}`:                   "invalid JSON after 7 bytes",
	} {
		_, _, err := decode[payment]([]byte(value))
		text := fmt.Sprintf("%+v", err)
		if !is[*listener.DecodeError](err) || !strings.Contains(text, want) || strings.Contains(text, "4111") {
			t.Errorf("%s: %s; want %s", value, text, want)
		}
	}
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte("\uFEFF{\"id\":7,\"Cards\":{\"§\":{\"CVV\":\"§\"}},\"At\":\"§\"}\n"))
	f.Fuzz(func(t *testing.T, value []byte) {
		_, called, err := decode[payment](value)
		if called == is[*listener.DecodeError](err) || err != nil && strings.ContainsAny(err.Error(), "§\"\n") {
			t.Errorf("called: %t, error: %v", called, err)
		}
	})
}

func TestTypedSortsDecoderFailures(t *testing.T) {
	run := func(ctx context.Context, decode func() error) error {
		return listener.Typed(
			func(context.Context, *listener.Record) (int, error) { return 0, decode() },
			func(context.Context, int, *listener.Record) error { return io.ErrClosedPipe },
		).Handle(ctx, &listener.Record{})
	}
	for cause, permanent := range map[error]bool{
		io.EOF: true,
		fmt.Errorf("registry: %w", listener.Nack(0, io.EOF)): false,
		fmt.Errorf("registry: %w", context.DeadlineExceeded): false,
		context.Canceled: false,
	} {
		if err := run(t.Context(), func() error { return cause }); !errors.Is(err, cause) || is[*listener.DecodeError](err) != permanent {
			t.Errorf("%v became %#v", cause, err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := run(ended, func() error { return io.EOF }); !errors.Is(err, io.EOF) || is[*listener.DecodeError](err) {
		t.Errorf("a decoder that was cut short: %#v", err)
	}
	if err := run(t.Context(), func() error { return nil }); !errors.Is(err, io.ErrClosedPipe) || is[*listener.DecodeError](err) {
		t.Errorf("the handler's error became %#v", err)
	}
	err := run(t.Context(), func() error { panic("truncated") })
	p, ok := errors.AsType[*listener.PanicError](err)
	if !ok || !is[*listener.DecodeError](err) || !strings.Contains(string(p.Stack), t.Name()) || p.Error() != "panic: truncated" {
		t.Errorf("a panic became %#v", err)
	}
}

func TestHandlerPanicIsNotADecodeError(t *testing.T) {
	defer func() {
		if recover() != "boom" {
			t.Error("the panic was swallowed")
		}
	}()
	h := listener.JSON(func(context.Context, int, *listener.Record) error { panic("boom") })
	t.Error(h.Handle(t.Context(), &listener.Record{Value: []byte("1")}))
}

func TestBatchEndsAtTheFirstUndecodableRecord(t *testing.T) {
	const plain = -2
	for _, tt := range []struct {
		name    string
		values  []string
		result  error
		seen    []int
		index   int
		pending bool
	}{
		{"all good", []string{"1", "2"}, nil, []int{1, 2}, plain, false},
		{"first is bad", []string{"x", "2"}, io.EOF, nil, 0, true},
		{"two are bad", []string{"1", "2", "x", "4", "x"}, nil, []int{1, 2}, 2, true},
		{"a filter shifts it", []string{"-", "1", "-", "x"}, nil, []int{1}, 3, true},
		{"plain error wins", []string{"1", "x"}, io.EOF, []int{1}, plain, false},
		{"FailedAt wins", []string{"1", "2", "x"}, listener.FailedAt(1, io.EOF), []int{1, 2}, 1, false},
		{"FailedAt past the prefix", []string{"1", "x", "3"}, listener.FailedAt(2, io.EOF), []int{1}, -1, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var seen []int
			h := listener.FilterBatch(notDash)(listener.JSONBatch(func(_ context.Context, vs []int, rs []*listener.Record) error {
				if len(vs) == 0 || len(vs) != cap(rs) {
					t.Errorf("called with %d values and room for %d records", len(vs), cap(rs))
				}
				seen = vs
				return tt.result
			}))
			err := h.HandleBatch(t.Context(), new(source).batch(tt.values...))
			if !slices.Equal(seen, tt.seen) {
				t.Errorf("the handler saw %v; want %v", seen, tt.seen)
			}
			if is[*delivery.PrefixPendingError](err) != tt.pending || is[*listener.DecodeError](err) != tt.pending {
				t.Errorf("error = %v", err)
			}
			if tt.index != plain {
				wantIndex(t, err, tt.index)
			} else if !errors.Is(err, tt.result) || is[*listener.BatchError](err) {
				t.Errorf("error = %v; want %v", err, tt.result)
			}
		})
	}
}
