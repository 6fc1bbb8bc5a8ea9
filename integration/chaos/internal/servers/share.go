package servers

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SetShareTimeouts has a share group's sessions and locks last for d.
func (k *Kafka) SetShareTimeouts(ctx context.Context, group string, d time.Duration) error {
	millis := strconv.FormatInt(d.Milliseconds(), 10)
	req := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "share.session.timeout.ms", Value: &millis},
			{Name: "share.record.lock.duration.ms", Value: &millis},
		},
	}}}
	return retry(ctx, "setting the timeouts of "+group, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
	})
}

// ShareFinished returns how many records of a topic a share group will not deliver
// again: those that were accepted, and those that the broker has archived.
func (k *Kafka) ShareFinished(ctx context.Context, group, topic string) (finished int64, err error) {
	err = retry(ctx, "fetching the lag of "+group, func(ctx context.Context) error {
		// The ends are read first, so a record that comes in between cannot count as finished.
		ends, err1 := k.ends(ctx, topic)
		groups, err2 := k.admin.DescribeShareGroupOffsets(ctx, group)
		finished = 0
		for partition, end := range ends {
			if o, ok := groups[group].Offsets.Lookup(topic, partition); ok && o.Err == nil && o.Lag >= 0 {
				finished += end - o.Lag
			}
		}
		return errors.Join(err1, err2, groups.Error())
	})
	return finished, err
}
