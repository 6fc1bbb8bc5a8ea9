// Package drivertest checks the invariants that package driver states. Every
// driver must pass [Run]. The exported helpers are for a driver's own tests.
//
// Tests use the cluster in HARKEN_TEST_BROKERS if it is set, unless they need
// answers that only an in-process broker can be made to give.
package drivertest

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
)

// Run runs the whole suite on d, as parallel subtests of t.
func Run(t *testing.T, d driver.Driver) {
	for method, test := range reflect.ValueOf(suite{d}).Methods() {
		if name, ok := strings.CutPrefix(method.Name, "Test"); ok {
			t.Run(name, test.Interface().(func(*testing.T)))
		}
	}
}

// The suite's tests are its methods whose names begin with Test.
type suite struct{ driver.Driver }

// WantError ends the test unless err is a driver's error of that class and code.
// Its text must have each of the phrases.
func WantError(t *testing.T, err error, class driver.Class, code driver.Code, phrases ...string) {
	t.Helper()
	if e, ok := errors.AsType[*driver.Error](err); !ok || e.Class != class || e.Code != code {
		t.Fatalf("got class %d, code %d: %v; want a *driver.Error of class %d, code %d", driver.ClassOf(err), driver.CodeOf(err), err, class, code)
	}
	expect.Error(t, err, phrases...)
}

// WantRefused ends the test unless err blames the record with that index.
func WantRefused(t *testing.T, err error, index int) {
	t.Helper()
	if r, ok := errors.AsType[*driver.RefusedError](err); !ok || r.Index != index {
		t.Fatalf("got %#v (%v); want record %d refused", r, err, index)
	}
}
