package sim_test

import (
	"testing"

	"github.com/harken/harken/internal/engine/sim"
	"github.com/harken/harken/internal/testing/history"
)

var seeds = history.Flags(2000)

func TestHistoriesKeepThePromises(t *testing.T) { seeds.Play(t, "./internal/engine/sim", sim.Play) }

func TestAHistoryReplaysExactly(t *testing.T) { history.CheckReplay(t, sim.Play) }
