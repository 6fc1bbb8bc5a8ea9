//go:build !cgo

package builtin

import "github.com/harken/harken/internal/driver/franz"

type ofBuild = franz.Driver
