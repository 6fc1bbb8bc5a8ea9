package ui

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/harken/harken/internal/failure/topics"
	"github.com/harken/harken/listener"
)

// A group may be named "..", which a browser would take for a step up. So a name that has
// nothing but dots gets these before it in a path.
const moreDots = "..."

func onlyDots(name string) bool { return strings.Trim(name, ".") == "" }

func groupURL(group string) string {
	if onlyDots(group) {
		group = moreDots + group
	}
	return "/groups/" + url.PathEscape(group)
}

func groupOf(r *http.Request) string {
	group := r.PathValue("group")
	if onlyDots(group) {
		return strings.TrimPrefix(group, moreDots)
	}
	return group
}

func lettersURL(topic string) string { return "/dead-letters/" + url.PathEscape(topic) }

func letterURL(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%s/%d/%d", lettersURL(topic), partition, offset)
}

// recordURL takes the group in which the record is of interest, or "".
func recordURL(topic string, partition int32, offset int64, group string) string {
	return withQuery(fmt.Sprintf("/topics/%s/%d/%d", url.PathEscape(topic), partition, offset), nil, "group", group)
}

// withQuery returns a path with a query, in which names are set to the values that follow them. Empty values are left out.
func withQuery(path string, query url.Values, namesAndValues ...string) string {
	changed := url.Values{}
	maps.Copy(changed, query)
	for pair := range slices.Chunk(namesAndValues, 2) {
		changed.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(changed, func(name string, _ []string) bool { return changed.Get(name) == "" })
	if len(changed) == 0 {
		return path
	}
	return path + "?" + changed.Encode()
}

// sameURL is withQuery for the request's own URL.
func sameURL(r *http.Request, namesAndValues ...string) string {
	return withQuery(r.URL.EscapedPath(), r.URL.Query(), namesAndValues...)
}

func groupsTrail() []link { return []link{{"Groups", "/"}} }

func groupTrail(group string) []link { return append(groupsTrail(), link{group, groupURL(group)}) }

func lettersTrail(topic string) []link {
	return []link{{"Dead letters", "/dead-letters"}, {topic, lettersURL(topic)}}
}

func checkTopic(name string) error {
	if !topics.Legal(name) {
		return badRequest("%.300q is not a topic's name; want 1 to 249 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}

// wholeNumber returns nil for an empty text. name is for the error.
func wholeNumber[T int | int32 | int64](name, text string) (*T, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || int64(T(n)) != n {
		return nil, badRequest("%s: %.40q is not a whole number from 0", name, text)
	}
	return new(T(n)), nil
}

// placeOf reads a record's topic, partition and offset, by those names.
func placeOf(get func(name string) string) (p listener.TopicPartition, offset int64, _ error) {
	partition, partitionErr := wholeNumber[int32]("partition", get("partition"))
	at, offsetErr := wholeNumber[int64]("offset", get("offset"))
	if err := cmp.Or(checkTopic(get("topic")), partitionErr, offsetErr); err != nil {
		return p, 0, err
	}
	if partition == nil || at == nil {
		return p, 0, badRequest("a record needs a topic, a partition and an offset")
	}
	return listener.TopicPartition{Topic: get("topic"), Partition: *partition}, *at, nil
}
