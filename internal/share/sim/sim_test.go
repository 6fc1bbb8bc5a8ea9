package sim_test

import (
	"testing"

	"github.com/harken/harken/internal/share/sim"
	"github.com/harken/harken/internal/testing/history"
)

var seeds = history.Flags(1000)

func TestHistoriesKeepThePromises(t *testing.T) { seeds.Play(t, "./internal/share/sim", sim.Play) }

func TestAHistoryReplaysExactly(t *testing.T) { history.CheckReplay(t, sim.Play) }
