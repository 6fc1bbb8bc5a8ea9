package ui_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/testing/expect"
)

func TestWhatTheLoginMayNotReadHidesNothingElse(t *testing.T) {
	t.Parallel()
	acl := func(allow bool, kind kmsg.ACLResourceType, name string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kind, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: operation, Allow: allow}
	}
	const topic, group = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders", "private", "billing-control", "audit-control"),
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "admin"),
		kfake.User("PLAIN", "console", "console",
			acl(true, topic, "*", kmsg.ACLOperationAll), acl(true, group, "*", kmsg.ACLOperationAll),
			acl(false, topic, "private", kmsg.ACLOperationAll), acl(false, topic, "audit-control", kmsg.ACLOperationRead)))
	expect.NoError(t, err)
	t.Cleanup(fake.Close)
	admin, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...), kgo.SASL(plain.Auth{User: "admin", Pass: "admin"}.AsMechanism()),
		kgo.ConsumerGroup("payroll"), kgo.ConsumeTopics("private"))
	expect.NoError(t, err)
	t.Cleanup(admin.Close)
	for _, name := range []string{"billing", "audit"} {
		var offsets kadm.Offsets
		offsets.AddOffset("orders", 0, 0, -1)
		expect.NoError(t, kadm.NewClient(admin).CommitAllOffsets(t.Context(), name, offsets))
		r := parkedAt(0)
		r.At = time.Now()
		expect.NoError(t, admin.ProduceSync(t.Context(), &kgo.Record{Topic: name + "-control", Key: control.ReportKey(name, "pod-1"), Value: r.Encode()}).FirstErr())
	}

	c := open(t, nil, "--config", file(t, "bootstrap.servers="+fake.ListenAddrs()[0]+
		"\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=console\nsasl.password=console"))
	c.await("/", "billing orders-0 parked", "Unreadable")
	c.await("/groups/payroll", `topic "private"`, "give it to the console's login")
	c.await("/groups/audit", "The control topic cannot be read", "orders-0")
	c.get("/topics/audit-control/0/0").is(http.StatusBadGateway, "The cluster refuses", "the rights that it has")
	c.await("/groups/billing", "unknown currency").lacks("cannot be read")
}
