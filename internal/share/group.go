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

	// brokerCountLimit is the broker's default for countLimit, and Kafka's is defaultCountLimit.
	brokerCountLimit  = "group." + countLimit
	defaultCountLimit = 5

	settingsPoll = 25 * time.Millisecond
)

// A Group is a share group whose settings have been read and completed.
type Group struct {
	Name          string
	deliveryLimit int
	startsAt      int64 // as [driver.Cluster.OffsetsAt] takes it
}

// Wishes are what a Config asks of the settings that a share group has on the broker.
type Wishes struct {
	OffsetReset    string // earliest, latest or by_duration:...
	IsolationLevel string // read_committed or read_uncommitted
}

// PrepareGroup sees that the cluster has share groups, and gives the group each of the
// wished settings that it has no value of its own for. The broker's defaults would pass
// over the records that exist, and deliver those of aborted transactions.
func PrepareGroup(ctx context.Context, admin driver.ShareAdmin, name string, w Wishes, log *slog.Logger) (Group, error) {
	if err := admin.CheckShareGroups(ctx); err != nil {
		return Group{}, err
	}
	wished := map[string]string{offsetReset: w.OffsetReset, isolationLevel: w.IsolationLevel}
	settings, err := admin.GroupConfig(ctx, name)
	if driver.CodeOf(err) == driver.GroupAuthorizationFailed {
		return Group{}, fmt.Errorf("this principal may not read the settings of share group %q, which say where it starts and how often it delivers a record; "+
			"allow that with `%s`, and either allow AlterConfigs too or run `%s`", name, aclCommand(name, "DescribeConfigs"), configCommand(name, wished))
	} else if err != nil {
		return Group{}, err
	}
	if settings[renewEnable].Value == "false" {
		return Group{}, fmt.Errorf("share group %q does not let locks be renewed, so a slow call or an outage would use up a record's deliveries; run `%s`",
			name, configCommand(name, map[string]string{renewEnable: "true"}))
	}
	missing := maps.Clone(wished)
	for key, value := range wished {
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
	if g.deliveryLimit, err = deliveryLimit(ctx, admin, settings); err != nil {
		g.deliveryLimit = defaultCountLimit
		log.Warn("cannot read the broker's "+brokerCountLimit+", and so assuming Kafka's default; if it is lower, a record may be archived before it is recovered",
			"assumed", defaultCountLimit, "error", err)
	}
	return g, nil
}

// setAndAwait sets values, and returns the group's settings once a broker shows them.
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

// deliveryLimit returns after how many deliveries the broker archives a record of a group.
// Before Kafka 4.3 only the broker has that setting.
func deliveryLimit(ctx context.Context, admin driver.ShareAdmin, group map[string]driver.Setting) (int, error) {
	value := group[countLimit].Value
	if value == "" {
		broker, err := admin.BrokerConfig(ctx)
		if err != nil {
			return 0, err
		}
		value = cmp.Or(broker[brokerCountLimit].Value, strconv.Itoa(defaultCountLimit))
	}
	return strconv.Atoi(value)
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
