//go:build cgo

package testdriver

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/producer"
)

// Librdkafka returns librdkafka whatever the default is, for a test of both drivers together.
func Librdkafka() producer.Driver {
	var d producer.Driver
	*driver.In(&d) = rdkafka.Driver{}
	return d
}
