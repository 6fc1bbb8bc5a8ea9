package ui

import (
	"net/http"
	"strconv"
)

// A pager says which part of a list is shown, counting from 1. Its URLs are empty at the ends.
type pager struct {
	First, Last, Total int
	Previous, Next     string
	// Latest takes the place of Previous in a list that can only go back to its start.
	Latest string
}

// paged returns the page of items whose number is in a parameter of the query, or the nearest that exists.
func paged[T any](r *http.Request, parameter string, items []T, size int) ([]T, pager) {
	pages := max((len(items)+size-1)/size, 1)
	number, _ := strconv.Atoi(r.Form.Get(parameter))
	number = min(max(number, 1), pages)
	from, to := (number-1)*size, min(number*size, len(items))
	p := pager{First: from + 1, Last: to, Total: len(items)}
	if number > 1 {
		p.Previous = sameURL(r, parameter, strconv.Itoa(number-1))
	}
	if number < pages {
		p.Next = sameURL(r, parameter, strconv.Itoa(number+1))
	}
	return items[from:to], p
}
