package container

import (
	"context"
	"fmt"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/member"
	"github.com/harken/harken/internal/share"
)

// A groupKind is what differs between a consumer group and a share group until their
// members run. It is implemented in consumergroup.go and sharegroup.go.
type groupKind interface {
	// check finds the settings that this kind cannot honour.
	check(*problems)
	// warn logs those that it can, but that may not do what the user expects.
	warn()

	// connect gives the first member its clients.
	connect(ctx context.Context, sender delivery.Sender) (driver.Cluster, error)
	// prepare gives the others theirs, and does whatever else must come before a join.
	prepare(ctx context.Context, sources []string) error
	// members follows a prepare that has succeeded, and close any failure.
	members(ctx context.Context) []groupMember
	close(ctx context.Context)

	// noTopics says that the container starts with nothing to read.
	noTopics()
	// waitCaughtUp may be called at any time. It returns false if ctx ends first.
	waitCaughtUp(ctx context.Context) bool
}

func newGroupKind(s *settings) groupKind {
	if s.GroupType == ShareGroup {
		return &shareGroup{settings: s, catchUp: share.NewCatchUp()}
	}
	return &consumerGroup{settings: s, catchUp: member.NewCatchUp(s.reads)}
}

// A groupMember is a member of a consumer group, behind its supervisor, or of a share group.
type groupMember interface {
	// Run calls stopping when its stop begins, for whatever reason.
	Run(ctx context.Context, stopping func()) error
	StopBy(drainEnd time.Time)
	Subscribe(topics []string)
	SetControls(wanted.State)

	// Cluster returns nil while the member has no client.
	Cluster() driver.Cluster
	Owns(TopicPartition) bool
	Status() status.Member
	Holds() (holds []status.Hold, start time.Time)
	Live() error
	Ready() error
}

// meaninglessProperties are those that have no meaning with a group type. They may be
// there for another container's sake. group.id is not among them, because librdkafka
// must name a group even if it joins none.
var meaninglessProperties = map[GroupType][]string{
	NoGroup: {"auto.commit.interval.ms", "auto.offset.reset", "enable.auto.commit", "group.instance.id"},
	ShareGroup: {
		"auto.commit.interval.ms", "enable.auto.commit", "fetch.max.bytes", "fetch.min.bytes", "group.instance.id", "group.protocol", "group.remote.assignor",
		"heartbeat.interval.ms", "max.partition.fetch.bytes", "max.poll.interval.ms", "partition.assignment.strategy", "session.timeout.ms",
	},
}

// passOverGroupProperties removes the meaningless properties, and returns their names.
func (s *settings) passOverGroupProperties(ps map[string]string) (ignored []string) {
	for _, name := range meaninglessProperties[s.GroupType] {
		if _, ok := ps[name]; ok {
			ignored = append(ignored, fmt.Sprintf("%s (%v)", name, s.GroupType))
			delete(ps, name)
		}
	}
	return ignored
}
