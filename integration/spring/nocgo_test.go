//go:build realkafka && !cgo

package spring_test

import "github.com/harken/harken/container"

// drivers are those that this build has.
var drivers = map[string]container.Driver{"franz-go": {}}
