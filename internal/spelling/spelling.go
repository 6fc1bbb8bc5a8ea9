// Package spelling finds the name that a mistyped one stands for.
package spelling

// maxLength bounds the work, which grows with the product of two lengths.
const maxLength = 255

// Nearest returns the first of known that is closest to name, or "" if none is
// close enough for name to be a slip: up to three bytes may differ, and at most
// a third of them.
func Nearest(name string, known []string) string {
	if len(name) > maxLength {
		return ""
	}
	best, least := "", min(3, len(name)/3)+1
	for _, k := range known {
		if max(len(k)-len(name), len(name)-len(k)) >= least {
			continue
		}
		if d := distance(name, k); d < least {
			best, least = k, d
		}
	}
	return best
}

// distance counts the edits that turn a into b. An edit inserts, deletes or
// changes a byte, or swaps two neighbours.
func distance(a, b string) int {
	// These hold the distances to each prefix of b, from three prefixes of a.
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			d := old[j]
			if a[i] != b[j] {
				d = 1 + min(d, old[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				d = min(d, older[j-1]+1)
			}
			row[j+1] = d
		}
	}
	return row[len(b)]
}
