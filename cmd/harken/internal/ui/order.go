package ui

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/harken/harken/cmd/harken/internal/changes"
	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/oncall"
)

type planData struct {
	verb
	oncall.Plan
	Group, ControlTopic string
	// Action is where the confirmation goes. It names the plan by its Digest.
	Action, Digest string
	// Changed says that an earlier plan was confirmed, and no longer holds.
	Changed bool

	topic *oncall.Topic
}

// plan works out what the request's URL asks of a group.
func (c *console) plan(r *http.Request) (d planData, err error) {
	var known bool
	if d.verb, known = verbs[r.PathValue("verb")]; !known {
		_, err = notFound(r)
		return d, err
	}
	request, err := d.read(r.URL.Query())
	if err != nil {
		return d, err
	}
	d.Group, d.Action = groupOf(r), sameURL(r)
	if d.ControlTopic, err = c.ControlTopics.Find(r.Context(), c.Cluster, d.Group); err != nil {
		return d, err
	}
	if checkTopic(d.ControlTopic) != nil {
		return d, noControlTopic(fmt.Errorf("%.300q cannot be a topic's name", d.ControlTopic))
	}
	if d.topic, err = oncall.Open(r.Context(), c.Cluster, d.Group, d.ControlTopic); errors.Is(err, cluster.ErrMissing) {
		return d, noControlTopic(err)
	} else if err != nil {
		return d, err
	}
	d.Plan, err = d.topic.Plan(r.Context(), request, c.author(r).Name)
	d.Digest = digest(d.ControlTopic, d.Change)
	return d, err
}

func noControlTopic(err error) error {
	return missing("This group takes no orders", err.Error(),
		"Orders reach only Harken containers that have a ControlTopic. If it has another name, start harken ui with --control-topic.")
}

// digest differs for any two changes that an operator would tell apart.
func digest(controlTopic string, c oncall.Change) string {
	h := sha256.New()
	fmt.Fprintln(h, controlTopic)
	for _, o := range c.Give {
		fmt.Fprintf(h, "%q %q\n", o, o.TopicID) // it gets a new id in each plan
	}
	for _, o := range slices.Concat(c.Keep, c.Withdraw) {
		fmt.Fprintf(h, "%q\n", o.ID)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16])
}

func (c *console) planOrder(r *http.Request) (response, error) {
	d, err := c.plan(r)
	if err != nil {
		return nil, err
	}
	return planView(r, d), nil
}

func planView(r *http.Request, d planData) response {
	d.Notes = append(d.topic.Warnings(r.Context()), d.Notes...)
	p := page{template: "plan", Title: d.Question, Section: inGroups, Trail: groupTrail(d.Group)}
	if d.Changed {
		p.status = http.StatusConflict
	}
	return newView(p, d)
}

// giveOrder plans again, and writes the change only if it is the one that was confirmed.
func (c *console) giveOrder(r *http.Request) (response, error) {
	d, err := c.plan(r)
	if err != nil {
		return nil, err
	}
	if d.Changed = d.Digest != r.PostForm.Get("plan"); d.Changed || d.Empty() {
		return planView(r, d), nil
	}
	return redirect("/orders/" + c.changes.Give(r.Context(), d.topic, d.Group, d.Change, c.author(r))), nil
}

func (c *console) order(r *http.Request) (response, error) {
	o, ok := c.changes.Order(r.PathValue("id"))
	if !ok {
		return nil, missing("There is no such order", fmt.Sprintf("the console remembers its last %d orders, until it ends", changes.Remembered),
			"The group's page shows those that are in force.")
	}
	p := page{template: "order", Title: "Order to " + o.Group, Section: inGroups, Trail: groupTrail(o.Group)}
	if o.Waiting {
		p.Refresh = c.refresh(true)
	}
	return newView(p, o), nil
}

func (c *console) latestChanges(*http.Request) (response, error) {
	return newView(page{template: "changes", Title: "Changes", Section: inChanges, Refresh: c.Interval}, c.changes.Latest()), nil
}
