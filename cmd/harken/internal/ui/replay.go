package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/changes"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/dlt"
)

// planReplay is for the letters that the form names one by one, or else for all that its filter selects.
func (c *console) planReplay(r *http.Request) (response, error) {
	topic, asGroup := r.PathValue("topic"), r.Form.Get("as-group")
	filter, fields, filterErr := readFilter(r.Form, time.Now())
	places, placesErr := readPlaces(r.Form)
	if err := cmp.Or(checkTopic(topic), filterErr, placesErr); err != nil {
		return nil, err
	}
	if len(asGroup) > deadletter.MaxFilterText {
		return nil, badRequest("the group may have up to %d bytes", deadletter.MaxFilterText)
	}
	replay, err := dlt.NewReplay(r.Context(), c.Cluster, dlt.Selection{Topic: topic, Journal: c.Journal, Filter: filter}, asGroup, places...)
	if err != nil {
		return nil, err
	}
	fields["letter"] = r.Form["letter"]
	request := changes.Request{Topic: topic, Conditions: conditions(filter), AsGroup: asGroup, Again: withQuery(r.URL.EscapedPath(), fields, "as-group", asGroup)}
	if places != nil {
		request.Conditions = append(request.Conditions, describePlaces(places))
	}
	return redirect("/replays/" + c.changes.Plan(replay, request)), nil
}

// readPlaces returns the letters that a form names, in order and each once.
func readPlaces(form url.Values) (places []dlt.Place, _ error) {
	switch n := len(form["letter"]); {
	case n == 0 && form.Has("selected"):
		return nil, badRequest("no letter is selected; tick those to replay")
	case n > lettersOnPage:
		return nil, badRequest("up to %d letters can be selected one by one; use a filter for more", lettersOnPage)
	}
	for _, text := range form["letter"] {
		place, err := readPlace(text)
		if err != nil {
			return nil, err
		}
		places = append(places, place)
	}
	slices.SortFunc(places, func(a, b dlt.Place) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	return slices.Compact(places), nil
}

func describePlaces(places []dlt.Place) string {
	var words []string
	for i, p := range places {
		if i == 0 || places[i-1].Partition != p.Partition {
			words = append(words, fmt.Sprintf("partition %d offset %d", p.Partition, p.Offset))
		} else {
			words[len(words)-1] += fmt.Sprintf(", %d", p.Offset)
		}
	}
	return strings.Join(words, "; ")
}

type replayData struct {
	changes.Replay
	Warning string
}

func (c *console) replay(r *http.Request) (response, error) {
	replay, err := c.changes.Replay(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	p := page{template: "replay", Title: "Replay from " + replay.Topic, Section: inDeadLetters, Trail: lettersTrail(replay.Topic)}
	if replay.Busy() {
		p.Refresh = c.refresh(true)
	}
	return newView(p, replayData{replay, dlt.ReplayWarning}), nil
}

func (c *console) startReplay(r *http.Request) (response, error) {
	id := r.PathValue("id")
	return redirect("/replays/" + id), c.changes.Start(id, c.author(r))
}

func (c *console) stopReplay(r *http.Request) (response, error) {
	id := r.PathValue("id")
	return redirect("/replays/" + id), c.changes.Stop(id, c.author(r))
}
