// Package expect holds the assertions that the project's tests share. All but
// [NoError] let the test go on, so any goroutine may call them.
package expect

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// NoError ends the test if err is not nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal compares two values.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// List compares a slice with the values that it should hold, in order.
func List[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %d: %.1000s\nwant %d: %.1000s", what, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

// Is checks that err wraps want.
func Is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

// Error checks that there is an error, and that its text has every one of parts.
func Error(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one with %q", parts)
		return
	}
	Text(t, err.Error(), parts...)
}

// Text checks that text has every one of parts.
func Text[S string | []byte](t testing.TB, text S, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
