package ui

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/harken/harken/cmd/harken/internal/changes"
	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/internal/driver"
)

// A problemError is an error with what a page says of it.
type problemError struct {
	status                int
	Title, Detail, Advice string
	// Passing says that it may go away by itself.
	Passing bool
}

func (p *problemError) Error() string { return p.Detail }

var errReadOnly = &problemError{
	status: http.StatusForbidden, Title: "This console changes nothing",
	Advice: "To give orders and replay dead letters, start harken ui with --allow-changes.",
}

func badRequest(format string, args ...any) *problemError {
	return &problemError{
		status: http.StatusBadRequest, Title: "That cannot be done as it is",
		Detail: fmt.Sprintf(format, args...), Advice: "Nothing was changed. Go back, and correct it.",
	}
}

func noAnswer(err error) *problemError {
	return &problemError{
		status: http.StatusServiceUnavailable, Title: "The cluster does not answer", Detail: err.Error(), Passing: true,
		Advice: "Check that the brokers are up, and that the console's machine can reach them. The console keeps trying.",
	}
}

func missing(title, detail, advice string) *problemError {
	return &problemError{status: http.StatusNotFound, Title: title, Detail: detail, Advice: advice}
}

func notFound(*http.Request) (response, error) {
	return nil, missing("There is no such page", "", "Check the address, or start from the groups.")
}

// problemOf explains any error.
func problemOf(err error) *problemError {
	if p, ok := errors.AsType[*problemError](err); ok {
		return p
	}
	switch {
	case errors.Is(err, cluster.ErrMissing):
		return missing("There is no such topic", err.Error(), "Check the name. The topic may also have been deleted.")
	case errors.Is(err, cluster.ErrNoRecord):
		return missing("There is no such record", err.Error(), "Check the partition and the offset. Kafka also deletes records once they are old enough.")
	case errors.Is(err, changes.ErrUnknown):
		return missing("There is no such replay", err.Error(), "Plan it again from the dead letters. Those that were sent are not sent twice.")
	case errors.Is(err, context.DeadlineExceeded):
		return noAnswer(err)
	case driver.ClassOf(err) != driver.Retriable:
		return &problemError{
			status: http.StatusBadGateway, Title: "The cluster refuses", Detail: err.Error(),
			Advice: "Check the login in the console's --config file, and the rights that it has.",
		}
	}
	return &problemError{status: http.StatusConflict, Title: "That cannot be done", Detail: err.Error(), Advice: "Nothing was changed."}
}

func (c *console) problemView(r *http.Request, err error) response {
	problem := problemOf(err)
	p := page{template: "problem", status: problem.status, Title: problem.Title}
	if problem.Passing && r.Method == http.MethodGet {
		p.Refresh = c.Interval
	}
	switch group, topic := groupOf(r), r.PathValue("topic"); {
	case r.PathValue("verb") != "":
		p.Section, p.Trail = inGroups, groupTrail(group)
	case strings.HasPrefix(r.URL.Path, "/dead-letters/") && topic != "":
		p.Section, p.Trail = inDeadLetters, lettersTrail(topic)
	case group != "":
		p.Section, p.Trail = inGroups, groupsTrail()
	default:
		p.Trail = groupsTrail()
	}
	// A topic's own page is no way back from it, nor from a topic that is not there.
	if len(p.Trail) > 1 && (p.Back().URL == r.URL.EscapedPath() || p.Section == inDeadLetters && errors.Is(err, cluster.ErrMissing)) {
		p.Trail = p.Trail[:1]
	}
	return newView(p, problem)
}
