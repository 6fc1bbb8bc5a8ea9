package changes

import (
	"cmp"
	"slices"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/dlt"
)

// A planner fills in a replay's Plan from its preview.
type planner struct {
	*Runner
	job *replayJob
}

func (p planner) Sent(l deadletter.Letter) error {
	p.locked(func() { p.job.Plan.add(l, cmp.Or(l.Group, p.job.AsGroup)) })
	return nil
}

func (p *Plan) add(l deadletter.Letter, group string) {
	if len(p.Letters) < examples {
		p.Letters = append(p.Letters, l.Entry(false))
	}
	i := slices.IndexFunc(p.Destinations, func(d Destination) bool { return d.Topic == l.Origin.Topic && d.Group == group })
	switch {
	case i >= 0:
		p.Destinations[i].Letters++
	case len(p.Destinations) < examples:
		p.Destinations = append(p.Destinations, Destination{l.Origin.Topic, group, 1})
	default:
		p.Elsewhere++
	}
}

func (p planner) PassedOver(_ deadletter.Letter, why dlt.Defect) {
	p.locked(func() {
		if why == dlt.NoGroup {
			p.job.Plan.NoGroup++
		} else {
			p.job.Plan.NoSource++
		}
	})
}

func (p planner) Progressed(c dlt.Counts) { p.locked(func() { p.job.Plan.Counts = c }) }

// A tracker keeps a replay's Progress while it is sent.
type tracker struct {
	*Runner
	job *replayJob
}

func (tracker) Sent(deadletter.Letter) error             { return nil }
func (tracker) PassedOver(deadletter.Letter, dlt.Defect) {}
func (t tracker) Progressed(c dlt.Counts)                { t.locked(func() { t.job.Progress = c }) }
