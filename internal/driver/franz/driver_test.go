package franz_test

import (
	"testing"

	"github.com/harken/harken/internal/driver/drivertest"
	"github.com/harken/harken/internal/driver/franz"
	"github.com/harken/harken/internal/testing/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, 8) }

func TestConformance(t *testing.T) { drivertest.Run(t, franz.Driver{}) }
