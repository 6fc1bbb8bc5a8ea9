// Package franz lets a program that is built with cgo run on franz-go, a Kafka
// client in pure Go. A program that is built without cgo does so anyway.
package franz

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/franz"
	"github.com/harken/harken/producer"
)

// Driver returns franz-go, for the Driver field of a container's or a producer's Config.
func Driver() producer.Driver {
	var d producer.Driver
	*driver.In(&d) = franz.Driver{}
	return d
}
