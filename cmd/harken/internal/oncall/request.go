package oncall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/internal/control"
)

// A Request is what an operator asks of a group: a [Pause], [Resume], [Skip], [Set] or [Reset].
type Request interface {
	plan(context.Context, *Topic) (Plan, error)
}

// A Plan is the change that a request comes to, with what the operator should know before it is written.
type Plan struct {
	Change
	Notes []Note
}

// A Note is a remark on a plan.
type Note struct {
	Text string
	// Warning says that the request may be a mistake.
	Warning bool
}

func (n Note) String() string {
	if n.Warning {
		return "warning: " + n.Text
	}
	return n.Text
}

func warning(format string, args ...any) Note { return Note{fmt.Sprintf(format, args...), true} }

// Plan works out what r comes to if it is given now by someone. It writes nothing.
func (t *Topic) Plan(ctx context.Context, r Request, by string) (Plan, error) {
	p, err := r.plan(ctx, t)
	for i := 0; err == nil && i < len(p.Give); i++ {
		p.Give[i], err = t.complete(p.Give[i], by)
	}
	return p, err
}

// Operator names who runs this process, as far as the system knows.
func Operator() string {
	name := "someone"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // without one, the name is only less telling
	return display.Shorten(strings.TrimSuffix(name+"@"+host, "@"), 60)
}

// A Scope is the whole of a group if it is zero, or else a topic or one of its partitions.
type Scope struct {
	Topic     string
	Partition *int32
}

// ScopeOf returns what a pause covers.
func ScopeOf(pause control.Key) Scope { return Scope{pause.Topic, pause.Partition} }

// Includes reports whether s covers all that inner does.
func (s Scope) Includes(inner Scope) bool {
	return s.Topic == "" || s.Topic == inner.Topic && (s.Partition == nil || inner.Partition != nil && *s.Partition == *inner.Partition)
}

// Pause stops the deliveries within a scope.
type Pause Scope

func (r Pause) plan(ctx context.Context, t *Topic) (p Plan, _ error) {
	if r.Topic != "" {
		if _, err := t.cluster.ChoosePartitions(ctx, r.Topic, r.Partition); err != nil {
			return p, err
		}
		p.Notes = t.warnIfUnread(ctx, r.Topic)
	}
	p.Give = []control.Order{{Key: control.Key{Kind: control.Pause, Topic: r.Topic, Partition: r.Partition}}}
	return p, nil
}

// Resume withdraws the pauses within a scope.
type Resume Scope

func (r Resume) plan(_ context.Context, t *Topic) (p Plan, _ error) {
	for _, o := range t.Orders() {
		switch paused := ScopeOf(o.Key); {
		case o.Key.Kind != control.Pause:
		case Scope(r).Includes(paused):
			p.Withdraw = append(p.Withdraw, o)
		case paused.Includes(Scope(r)):
			p.Notes = append(p.Notes, warning("the wider order %q stays in force; resume that to let records through", o))
		}
	}
	return p, nil
}

// Set changes those of its values that are not nil.
type Set struct {
	Workers   *int
	RateLimit *float64
}

// Check returns what is out of range, or nil.
func (r Set) Check() (err error) {
	if r.Workers != nil {
		err = control.CheckWorkers(*r.Workers)
	}
	if r.RateLimit != nil {
		err = errors.Join(err, control.CheckRateLimit(*r.RateLimit))
	}
	return err
}

func (r Set) plan(context.Context, *Topic) (p Plan, _ error) {
	if r.Workers != nil {
		p.Give = append(p.Give, control.Order{Key: control.Key{Kind: control.Workers}, Workers: *r.Workers})
	}
	if r.RateLimit != nil {
		p.Give = append(p.Give, control.Order{Key: control.Key{Kind: control.RateLimit}, RateLimit: r.RateLimit})
	}
	return p, nil
}

// Reset brings back the service's own workers and rate limit.
type Reset struct{}

func (Reset) plan(_ context.Context, t *Topic) (p Plan, _ error) {
	p.Withdraw = slices.DeleteFunc(t.Orders(), func(o control.Order) bool {
		return o.Key.Kind != control.Workers && o.Key.Kind != control.RateLimit
	})
	return p, nil
}

// warnIfUnread warns of an order about a topic in which the group has no partition. Pods
// answer a pause of such a topic like any other.
func (t *Topic) warnIfUnread(ctx context.Context, topic string) []Note {
	groups, err := t.cluster.Groups(ctx)
	if err != nil || !slices.Contains(groups, t.group) {
		return nil
	}
	for _, g := range groups {
		// A retry topic may be read by a group of its own, which has the topic's suffix.
		if suffix, ok := strings.CutPrefix(g, t.group); !ok || !strings.HasSuffix(topic, suffix) {
			continue
		}
		if rows, err := lag.Sample(ctx, t.cluster, lag.Selection{Group: g, Topic: topic}); err != nil || len(rows) > 0 {
			return nil
		}
	}
	return []Note{warning("group %q has no offsets and owns no partition of topic %q", t.group, topic)}
}

// Warnings returns what is doubtful about the topic's records or its group, whatever is asked of them.
func (t *Topic) Warnings(ctx context.Context) (notes []Note) {
	if t.passedOver > 0 {
		notes = append(notes, warning("passing over %s of the control topic; the last is at %v", display.Count(t.passedOver, "record"), t.lastPassedOver))
	}
	// The list only feeds a warning, so a failure to get it stops nothing.
	if groups, err := t.cluster.Groups(ctx); err == nil && !slices.Contains(groups, t.group) {
		notes = append(notes, warning("there is no group %q yet%s", t.group, display.DidYouMean(t.group, groups)))
	}
	return notes
}
