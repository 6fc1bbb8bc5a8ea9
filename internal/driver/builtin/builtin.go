// Package builtin chooses the driver of a Config that names none. It is the
// only package of the library that imports a default driver.
package builtin

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
)

// Driver returns the default driver.
func Driver() driver.Driver { return rdkafka.Driver{} }

// Or returns the driver that h holds, or else the default.
func Or(h driver.Holder) driver.Driver {
	if d := *driver.In(h); d != nil {
		return d
	}
	return Driver()
}
