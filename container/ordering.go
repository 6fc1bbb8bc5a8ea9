package container

import (
	"fmt"
	"strconv"
	"strings"
)

// An Ordering says which records must not be handled at the same time. It is a
// plain value, and the zero value is [ByPartition].
type Ordering int

// The orderings.
const (
	// ByPartition runs one call at a time for each partition.
	ByPartition Ordering = iota
	// ByKey runs one call at a time for each key of a partition. Records
	// without a key count as one key.
	ByKey
	// Unordered runs any records at the same time.
	Unordered
)

var orderingNames = [...]string{ByPartition: "ByPartition", ByKey: "ByKey", Unordered: "Unordered"}

func (o Ordering) known() bool { return o >= 0 && int(o) < len(orderingNames) }

// String returns the constant's name.
func (o Ordering) String() string {
	if !o.known() {
		return "Ordering(" + strconv.Itoa(int(o)) + ")"
	}
	return orderingNames[o]
}

// MarshalText returns what String does. It fails if o is none of the orderings.
func (o Ordering) MarshalText() ([]byte, error) {
	if !o.known() {
		return nil, fmt.Errorf("container: unknown ordering %d", int(o))
	}
	return []byte(o.String()), nil
}

// UnmarshalText takes a constant's name. It ignores case and surrounding space,
// and allows "-" or "_" between words. On an error it leaves o unchanged.
func (o *Ordering) UnmarshalText(text []byte) error {
	word := strings.TrimSpace(string(text))
	for i, name := range orderingNames {
		for _, by := range []string{"By", "By-", "By_"} {
			if strings.EqualFold(word, strings.Replace(name, "By", by, 1)) {
				*o = Ordering(i)
				return nil
			}
		}
	}
	return fmt.Errorf("container: unknown ordering %.64q; want ByPartition, ByKey or Unordered", text)
}
