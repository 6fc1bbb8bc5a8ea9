package plot_test

import (
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/monitor"
	"github.com/harken/harken/cmd/harken/internal/ui/plot"
	"github.com/harken/harken/internal/testing/expect"
)

func history(lags ...int64) (points []monitor.Point) {
	for i, lag := range lags {
		points = append(points, monitor.Point{At: time.Unix(int64(i), 0), Lag: lag})
	}
	return points
}

func TestALineRunsFromEdgeToEdgeUnderARoundTop(t *testing.T) {
	p := plot.Of(history(0, 150, 270), 10)
	expect.Equal(t, "the top", p.Top, 300)
	expect.Equal(t, "the area", p.Area, "M0 100.0L500 50.0L1000 10.0V100H0Z")
	expect.Equal(t, "a line without lag", plot.Of(history(0, 0), 10).Line, "M0 100.0L1000 100.0")
	expect.Equal(t, "the plot of one point", plot.Of(history(5), 10), nil)
}

func TestALongHistoryKeepsItsPeakAndItsEnds(t *testing.T) {
	lags := make([]int64, 1000)
	lags[0], lags[517], lags[999] = 1, 4000, 2
	p := plot.Of(history(lags...), 30)
	if n := len(p.Columns); n > 32 || p.Top != 4000 || p.Columns[0].Lag != 1 || p.Columns[n-1].Lag != 2 {
		t.Errorf("top %d, columns %v", p.Top, p.Columns)
	}
}
