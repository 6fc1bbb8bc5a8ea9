// Package testdriver makes franz-go the default driver of a test or tool that
// imports it, if HARKEN_TEST_DRIVER is franz. Package rig imports it.
package testdriver

import (
	"fmt"
	"os"

	"github.com/harken/harken/internal/driver/builtin"
	"github.com/harken/harken/internal/driver/franz"
)

// Env names the variable. Unset, it leaves the build's default.
const Env = "HARKEN_TEST_DRIVER"

func init() {
	switch name := os.Getenv(Env); name {
	case "":
	case "franz":
		builtin.Replace(franz.Driver{})
	default:
		panic(fmt.Sprintf("%s is %q: set it to franz, or unset it", Env, name))
	}
}
