package transactions

import (
	"context"
	"regexp"
	"testing"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

type anyStore struct{ container.OffsetStore }

func TestNewRefusesWhatCannotBeExactlyOnce(t *testing.T) {
	t.Parallel()
	type properties = map[string]string
	for _, c := range []struct {
		cfg  container.Config
		want string
	}{
		{container.Config{TransactionalID: "tx", OffsetStore: anyStore{}}, "cannot commit as one"},
		{container.Config{TransactionalID: "tx", AckMode: ackmode.Manual}, "MANUAL cannot be exactly once"},
		{container.Config{TransactionalID: "tx", AckMode: ackmode.ManualImmediate}, "MANUAL_IMMEDIATE cannot be exactly once"},
		{container.Config{AckMode: ackmode.Manual, Properties: properties{"transactional.id": "tx"}}, "MANUAL cannot be exactly once"},
		{container.Config{TransactionalID: "tx", Properties: properties{"isolation.level": "read_uncommitted"}}, "read_uncommitted cannot be exactly once"},
		{container.Config{TransactionalID: "tx", Properties: properties{"isolation.level": "READ_UNCOMMITTED"}}, "read_uncommitted cannot be exactly once"},
		{container.Config{TransactionalID: "tx", Properties: properties{"transactional.id": "other"}}, "remove one of them"},
		{container.Config{TransactionalID: "tx", Properties: properties{"enable.idempotence": "false"}}, "enable.idempotence"},
		{container.Config{TransactionalID: "tx", Properties: properties{"acks": "1"}}, "acks"},
		{container.Config{OffsetStore: anyStore{}, AckMode: ackmode.Manual}, "MANUAL cannot be exactly once"},
		{container.Config{OffsetStore: anyStore{}, Ordering: container.ByKey}, "use ByPartition"},
		{container.Config{OffsetStore: anyStore{}, Ordering: container.Unordered}, "use ByPartition"},
	} {
		c.cfg.Brokers, c.cfg.Group, c.cfg.Topics = []string{"never-dialled:9092"}, "billing", []string{"orders"}
		c.cfg.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil })
		_, err := container.New(c.cfg)
		expect.Error(t, err, c.want)
	}
}

func TestEachMemberHasATransactionalIDOfItsOwn(t *testing.T) {
	t.Parallel()
	for kind, instance := range map[string]string{"static": "pod-[01]", "dynamic": "[A-Z2-7]{26}"} {
		t.Run(kind, func(t *testing.T) {
			p := newPipe(t, 2)
			p.cfg.Concurrency = 2
			if kind == "static" {
				p.static()
			}
			run := p.Start(p.cfg)
			ids := map[string]bool{}
			testbed.Eventually(t, "both members to commit", func() bool {
				p.fill(1)
				for _, c := range p.Commits(p.Group) {
					ids[c.TransactionalID] = true
				}
				return len(ids) >= 2
			})
			run.Stop()
			want := regexp.MustCompile("^tx-" + p.Group + "-" + instance + "$")
			for id := range ids {
				if !want.MatchString(id) {
					t.Errorf("%q does not match %v", id, want)
				}
			}
		})
	}
}
