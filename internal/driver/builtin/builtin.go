// Package builtin chooses the driver of a Config that names none: librdkafka, or
// franz-go in a build without cgo. It is the only package of the library that
// imports a default driver.
package builtin

import "github.com/harken/harken/internal/driver"

var current driver.Driver = ofBuild{}

// Driver returns the default driver.
func Driver() driver.Driver { return current }

// Or returns the driver that h holds, or else the default.
func Or(h driver.Holder) driver.Driver {
	if d := *driver.In(h); d != nil {
		return d
	}
	return current
}

// Replace makes d the default. Only package testdriver calls it, before any test runs.
func Replace(d driver.Driver) { current = d }
