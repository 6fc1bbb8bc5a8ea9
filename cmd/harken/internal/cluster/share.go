package cluster

import (
	"context"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/franz"
)

// newShareClient returns a client that can ask about share groups, which librdkafka
// cannot. It is nil if the settings need librdkafka, as Kerberos does. It connects only
// when it is first used.
func newShareClient(s driver.Settings) driver.ShareConsumer {
	if len(franz.Driver{}.Check(s.Properties)) > 0 {
		return nil
	}
	client, _ := franz.Driver{}.NewShareConsumer(s, "") // the other client has taken the same settings
	return client
}

// askShares returns what query does, or nothing if there is no client for share groups.
func askShares[T any](c *Cluster, query func(driver.ShareAdmin) ([]T, error)) ([]T, error) {
	if c.shares == nil {
		return nil, nil
	}
	return query(c.shares)
}

// IsShareGroup reports whether a group is a share group.
func (c *Cluster) IsShareGroup(ctx context.Context, group string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	names, err := askShares(c, func(a driver.ShareAdmin) ([]string, error) { return a.ShareGroups(ctx) })
	return slices.Contains(names, group), err
}
