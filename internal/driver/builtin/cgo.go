//go:build cgo

package builtin

import "github.com/harken/harken/internal/driver/rdkafka"

type ofBuild = rdkafka.Driver
