package container

import (
	"fmt"
	"strconv"
	"strings"
)

// A GroupType says how a container shares its topics with other processes. It
// is a plain value, and the zero value is [ConsumerGroup].
type GroupType int

// The group types.
const (
	// ConsumerGroup shares the partitions among the members of Group, and
	// commits their offsets there.
	ConsumerGroup GroupType = iota
	// NoGroup joins no group and commits nothing. Every process reads every
	// record, from StartAt, at every start.
	NoGroup
	// ShareGroup shares the records among the members of Group, so that any number
	// of them read one partition, in no order. The broker is told of each record
	// once it is finished. It needs Kafka 4.2 and the franz-go driver.
	ShareGroup
)

var groupTypeNames = [...]string{ConsumerGroup: "ConsumerGroup", NoGroup: "NoGroup", ShareGroup: "ShareGroup"}

func (g GroupType) known() bool { return g >= 0 && int(g) < len(groupTypeNames) }

// String returns the constant's name.
func (g GroupType) String() string {
	if !g.known() {
		return "GroupType(" + strconv.Itoa(int(g)) + ")"
	}
	return groupTypeNames[g]
}

// MarshalText returns what String does. It fails if g is none of the group types.
func (g GroupType) MarshalText() ([]byte, error) {
	if !g.known() {
		return nil, fmt.Errorf("container: unknown group type %d", int(g))
	}
	return []byte(g.String()), nil
}

// UnmarshalText takes a constant's name. It ignores case and surrounding space,
// and allows "-" or "_" between words. On an error it leaves g unchanged.
func (g *GroupType) UnmarshalText(text []byte) error {
	word := strings.TrimSpace(string(text))
	for i, name := range groupTypeNames {
		for _, group := range []string{"Group", "-Group", "_Group"} {
			if strings.EqualFold(word, strings.Replace(name, "Group", group, 1)) {
				*g = GroupType(i)
				return nil
			}
		}
	}
	return fmt.Errorf("container: unknown group type %.64q; want ConsumerGroup, NoGroup or ShareGroup", text)
}
