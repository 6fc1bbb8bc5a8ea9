package share

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/internal/failure/topics"
)

// The settings of a group that bear on Harken's promises.
const (
	offsetReset    = "share.auto.offset.reset"
	isolationLevel = "share.isolation.level"
	countLimit     = "share.delivery.count.limit"
	renewEnable    = "share.renew.acknowledge.enable"
	maxLocks       = "share.partition.max.record.locks"

	settingsPoll = 25 * time.Millisecond
)

// A Group is a share group whose settings have been read and completed.
type Group struct {
	Name     string
	limits   limits
	startsAt int64 // as [driver.Cluster.OffsetsAt] takes it
}

// Defaults are the settings that a Config gives a share group which has none of its own.
type Defaults struct {
	OffsetReset    string // earliest, latest or by_duration:...
	IsolationLevel string // read_committed or read_uncommitted
}

// PrepareGroup sees that the cluster has share groups, and gives the group each of the
// defaults that it has no value of its own for. The broker's own would pass
// over the records that exist, and deliver those of aborted transactions.
func PrepareGroup(ctx context.Context, admin driver.ShareAdmin, name string, d Defaults, log *slog.Logger) (Group, error) {
	if err := admin.CheckShareGroups(ctx); err != nil {
		return Group{}, err
	}
	defaults := map[string]string{offsetReset: d.OffsetReset, isolationLevel: d.IsolationLevel}
	settings, err := admin.GroupConfig(ctx, name)
	if driver.CodeOf(err) == driver.GroupAuthorizationFailed {
		return Group{}, fmt.Errorf("this principal may not read the settings of share group %q, which say where it starts and how often it delivers a record; "+
			"allow that with `%s`, and either allow AlterConfigs too or run `%s`", name, aclCommand(name, "DescribeConfigs"), configCommand(name, defaults))
	} else if err != nil {
		return Group{}, err
	}
	if settings[renewEnable].Value == "false" {
		return Group{}, fmt.Errorf("share group %q does not let locks be renewed, so a slow call or an outage would use up a record's deliveries; run `%s`",
			name, configCommand(name, map[string]string{renewEnable: "true"}))
	}
	missing := maps.Clone(defaults)
	for key, value := range defaults {
		if have := settings[key]; have.Own || have.Value == value {
			delete(missing, key)
			if have.Value != value {
				log.Info("the share group has a setting of its own, which holds", "setting", key, "value", have.Value, "instead_of", value)
			}
		}
	}
	if len(missing) > 0 {
		if settings, err = setAndAwait(ctx, admin, name, missing); err != nil {
			return Group{}, err
		}
		log.Info("settings given to the share group", "settings", list(missing))
	}
	g := Group{Name: name, startsAt: startsAt(settings[offsetReset].Value)}
	if g.limits, err = limitsOf(ctx, admin, settings); err != nil {
		log.Warn("cannot read the broker's group."+countLimit+", and so assuming Kafka's default; if it is lower, a record may be archived before it is recovered",
			"assumed", g.limits.deliveries, "error", err)
	}
	return g, nil
}

// setAndAwait sets values, and returns the group's settings once the brokers show them.
func setAndAwait(ctx context.Context, admin driver.ShareAdmin, name string, values map[string]string) (map[string]driver.Setting, error) {
	if err := admin.SetGroupConfig(ctx, name, values); driver.CodeOf(err) == driver.GroupAuthorizationFailed {
		return nil, fmt.Errorf("share group %q needs settings that this principal may not give it; run `%s`, or allow that with `%s`",
			name, configCommand(name, values), aclCommand(name, "AlterConfigs"))
	} else if err != nil {
		return nil, fmt.Errorf("%w; run `%s`", err, configCommand(name, values))
	}
	for {
		settings, err := admin.GroupConfig(ctx, name)
		if err != nil || !slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(key string) bool { return !settings[key].Own }) {
			return settings, err
		}
		time.Sleep(settingsPoll) // the next look fails if ctx has ended
	}
}

// limits are what the broker allows a group.
type limits struct {
	deliveries int // after so many, it archives a record
	window     int // it locks no offset so far beyond a partition's first unfinished one
}

var kafkaDefaults = limits{deliveries: 5, window: 2000}

// limitsOf returns a group's limits, or Kafka's defaults with an error. Older brokers have
// them only as settings of their own.
func limitsOf(ctx context.Context, admin driver.ShareAdmin, group map[string]driver.Setting) (_ limits, err error) {
	var broker map[string]driver.Setting
	if group[countLimit].Value == "" {
		if broker, err = admin.BrokerConfig(ctx); err != nil {
			return kafkaDefaults, err
		}
	}
	number := func(name string, kafkaDefault int) int {
		n, _ := strconv.Atoi(cmp.Or(group[name].Value, broker["group."+name].Value))
		return cmp.Or(n, kafkaDefault)
	}
	return limits{number(countLimit, kafkaDefaults.deliveries), number(maxLocks, kafkaDefaults.window)}, nil
}

func startsAt(offsetReset string) int64 {
	if lookBack, ok := props.ByDuration(offsetReset); ok {
		return max(time.Now().Add(-lookBack).UnixMilli(), 0)
	}
	if offsetReset == "latest" {
		return driver.Latest
	}
	return driver.Earliest
}

func list(values map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, key+"="+values[key])
	}
	return strings.Join(pairs, ",")
}

func configCommand(group string, values map[string]string) string {
	return "kafka-configs.sh --bootstrap-server BROKER --alter --entity-type groups --entity-name " + quoted(group) + " --add-config " + list(values)
}

func aclCommand(group, operation string) string {
	return "kafka-acls.sh --bootstrap-server BROKER --add --allow-principal User:NAME --group " + quoted(group) + " --operation " + operation
}

// quoted returns a group's name as one word of a shell's command.
func quoted(group string) string {
	if topics.Legal(group) {
		return group
	}
	return "'" + strings.ReplaceAll(group, "'", `'\''`) + "'"
}
