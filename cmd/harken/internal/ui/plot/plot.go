// Package plot turns a group's history into the shapes of an SVG image, which a page stretches to any size.
package plot

import (
	"fmt"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/monitor"
)

// The coordinates of every plot run from 0 to Width, and from 0 at the top to Height.
const (
	Width  = 1000
	Height = 100
)

// A Plot is a line of lag over time, on an axis from 0 to Top.
type Plot struct {
	// Line is the data of an SVG path, and Area that of the shape beneath it.
	Line, Area string
	Top        int64
	From, To   time.Time
	Columns    []Column
}

// A Column is the strip of a plot that belongs to one of its points.
type Column struct {
	monitor.Point
	X, Width int
}

// Half is the lag at the middle of the axis.
func (p Plot) Half() int64 { return p.Top / 2 }

// Of returns a plot with up to about so many points, or nil if there is no line to draw yet.
func Of(history []monitor.Point, points int) *Plot {
	if len(history) < 2 || !history[len(history)-1].At.After(history[0].At) {
		return nil
	}
	p := &Plot{From: history[0].At, To: history[len(history)-1].At}
	history = thinned(history, points)
	for _, point := range history {
		p.Top = max(p.Top, point.Lag)
	}
	p.Top = roundedUp(p.Top)
	x := func(i int) int {
		at := history[min(max(i, 0), len(history)-1)].At
		return int(Width * at.Sub(p.From).Seconds() / p.To.Sub(p.From).Seconds())
	}
	var line strings.Builder
	for i, point := range history {
		fmt.Fprintf(&line, "L%d %.1f", x(i), Height-Height*float64(point.Lag)/float64(p.Top))
		left, right := (x(i-1)+x(i))/2, (x(i)+x(i+1))/2
		p.Columns = append(p.Columns, Column{point, left, right - left})
	}
	p.Line = "M" + line.String()[1:]
	p.Area = fmt.Sprintf("%sV%dH0Z", p.Line, Height)
	return p
}

// thinned keeps the ends of a history, and between them the highest of each run of points, so that no peak is lost.
func thinned(history []monitor.Point, points int) []monitor.Point {
	inner, kept := history[1:len(history)-1], []monitor.Point{history[0]}
	run := (len(inner) + points - 1) / points
	for i, p := range inner {
		if last := &kept[len(kept)-1]; i%run == 0 {
			kept = append(kept, p)
		} else if p.Lag > last.Lag {
			*last = p
		}
	}
	return append(kept, history[len(history)-1])
}

// roundedUp returns a round number that is at least n, and whose half is whole. It is never
// below 100, so that a lag of a few records does not fill the plot.
func roundedUp(n int64) int64 {
	for unit := int64(10); unit <= 1e17; unit *= 10 {
		for _, times := range []int64{10, 16, 20, 30, 40, 60, 80} {
			if n <= times*unit {
				return times * unit
			}
		}
	}
	return n
}
