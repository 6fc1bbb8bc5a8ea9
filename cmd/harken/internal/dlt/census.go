package dlt

import (
	"context"
	"fmt"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/display"
)

// A Census counts records by whether they have failure headers.
type Census struct{ letters, others int }

// Add counts a record.
func (c *Census) Add(l deadletter.Letter) {
	if l.Failed() {
		c.letters++
	} else {
		c.others++
	}
}

// Ordinary reports whether there were records, and none was a dead letter.
func (c Census) Ordinary() bool { return c.letters == 0 && c.others > 0 }

// WrongTopic returns the error for a topic whose census is Ordinary.
func (c Census) WrongTopic(ctx context.Context, in *cluster.Cluster, topic string) error {
	existing, _ := in.Topics(ctx) // without an answer, the advice is the usual name
	return fmt.Errorf("%q does not look like a dead-letter topic: %s read, and none has Harken's or Spring's failure headers; its dead letters may be in %q",
		topic, display.Count(c.others, "record"), deadletter.LikelyTopic(topic, existing))
}

func (c Census) String() string {
	if c.others == 0 {
		return display.Count(c.letters, "dead letter")
	}
	return display.Count(c.letters, "dead letter") + ", and " + display.Count(c.others, "record") + " without failure headers"
}
