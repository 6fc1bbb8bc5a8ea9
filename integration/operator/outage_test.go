package operator

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestTheDefaultClientIDHasTheHostsName(t *testing.T) {
	r, cfg := newRig(t, 1, nil)
	r.Start(cfg).WaitAssigned(1)
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(r.Addrs()...))
	expect.NoError(t, err)
	defer admin.Close()
	groups, err := admin.DescribeGroups(t.Context(), r.Group)
	expect.NoError(t, err)
	host, err := os.Hostname()
	expect.NoError(t, err)
	var ids []string
	for _, m := range groups[r.Group].Members {
		ids = append(ids, m.ClientID)
	}
	expect.List(t, "the members' client ids", ids, "harken-"+host)
}

// letOutageLast is for an outage whose length is what a test is about.
func letOutageLast(t *testing.T, d time.Duration) {
	since := time.Now()
	testbed.Eventually(t, "the outage to last", func() bool { return time.Since(since) > d })
}

// particulars matches what differs between two members' reports of one cause.
var particulars = regexp.MustCompile(`time=\S+|\d+`)

func TestAnOutageOfSevenMembersGivesEachCauseOnce(t *testing.T) {
	const members = 7
	r, cfg := newRig(t, members, nil)
	cfg.Concurrency = members
	cfg.Properties["session.timeout.ms"] = "45000"
	var owners testbed.List[int32]
	cfg.Hooks.OnAssigned = func(_ context.Context, ps []container.TopicPartition) error {
		if len(ps) == 1 {
			owners.Add(ps[0].Partition)
		}
		return nil
	}
	run := r.Start(cfg)
	owners.Wait(t, "a partition for each member", members)
	run.WaitAssigned(members)
	testbed.Eventually(t, "Ready", func() bool { return run.Ready() == nil })

	restore := r.Outage()
	defer restore()
	testbed.Eventually(t, "Ready to fail", func() bool { return run.Ready() != nil })
	letOutageLast(t, time.Second) // the members ask at the same pace, so the others notice too
	expect.Equal(t, "causes in Ready", strings.Count(run.Ready().Error(), "no broker answers"), 1)
	expect.Equal(t, "causes in Status", strings.Count(run.Status().Waiting, "no broker answers"), 1)
	expect.NoError(t, run.Live())

	warnings, seen := r.Log.Lines("level=WARN"), map[string]bool{}
	if len(warnings) == 0 {
		t.Error("the outage was not logged")
	}
	for _, line := range warnings {
		cause := particulars.ReplaceAllString(line, "")
		if seen[cause] {
			t.Fatalf("one of %d warnings is a repeat: %s", len(warnings), line)
		}
		seen[cause] = true
	}
}

func TestStatusSaysThatMembersWaitToJoin(t *testing.T) {
	r, cfg := newRig(t, 1, nil)
	cfg.Concurrency, cfg.Properties = 3, kafkatest.Properties(kafkatest.Consumer)
	loading := r.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Code: kafkatest.CoordinatorLoadInProgress})
	run := r.Start(cfg)
	loading.Wait(1)
	status := run.Status()
	expect.Equal(t, "causes in "+status.Waiting, strings.Count(status.Waiting, "waiting to join group"), 1)
	served, err := json.Marshal(status)
	expect.NoError(t, err)
	expect.Text(t, served, `"waiting":"waiting to join group`)

	loading.Clear()
	testbed.Eventually(t, "nothing to wait for", func() bool { return run.Status().Waiting == "" })
}

// session is the client's session timeout in the tests of outages that outlast it.
const session = 4 * time.Second

// afterALongOutage runs a container through an outage that begins in mid-commit and
// outlasts its session, and then produces a second record. A broker that restarts
// gives each member a whole new session; here it keeps them for remembered instead.
func afterALongOutage(t *testing.T, p kafkatest.Protocol, instanceID string, remembered time.Duration) (*rig.Rig, *rig.Run) {
	t.Parallel()
	c := newCluster(t)
	c.ControlKey(kmsg.JoinGroup.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		r.(*kmsg.JoinGroupRequest).SessionTimeoutMillis = int32(remembered.Milliseconds())
		return nil, nil, false
	})
	r := rig.On(t, testbed.Attach(t, c.ListenAddrs()...), 1)
	r.Protocol = p
	cfg := r.Config()
	cfg.Handler, cfg.Properties["session.timeout.ms"] = r.Handler(nil), strconv.FormatInt(session.Milliseconds(), 10)
	if instanceID != "" {
		cfg.Properties["group.instance.id"] = instanceID
	}
	held := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true, Times: 1})
	r.Fill(r.Source, 0, 1)
	run := r.Start(cfg)
	held.Wait(1)

	restore := r.Outage()
	letOutageLast(t, session+time.Second)
	held.Clear()
	restore()
	r.Fill(r.Source, 0, 1)
	return r, run
}

func newCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	c, err := kfake.NewCluster(append(options, kfake.NumBrokers(1))...)
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func TestAfterALongOutageADefaultMemberDoesNotWaitForItsOldSession(t *testing.T) {
	r, _ := afterALongOutage(t, kafkatest.Eager, "", 2*testbed.Patience)
	r.WaitOffset(0, 2)
}

// Under cooperative-sticky, librdkafka comes back with a new member id.
func TestAfterALongOutageACooperativeMemberReadsOrSaysWhatItWaitsFor(t *testing.T) {
	r, run := afterALongOutage(t, kafkatest.Cooperative, "", 2*testbed.Patience)
	testbed.Eventually(t, "the new record, or the reason", func() bool {
		return slices.Contains(r.Offsets(0), 1) || strings.Contains(run.Status().Waiting, "session of a member that has gone")
	})
}

// librdkafka may join under a new id and then send the old commit, which is fenced.
func TestAfterALongOutageAStaticMemberGoesOnThoughItFencesItself(t *testing.T) {
	t.Parallel()
	for _, p := range []kafkatest.Protocol{kafkatest.Eager, kafkatest.Cooperative} {
		t.Run(p.String(), func(t *testing.T) {
			// One that stayed for two sessions would be taken for a second process.
			r, _ := afterALongOutage(t, p, "pod-0", 2*session-time.Second)
			r.WaitOffset(0, 2)
		})
	}
}

// hangsUp returns an address that accepts and hangs up, as a proxy does while its broker restarts.
func hangsUp(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, l.Close()) })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = conn.Read(make([]byte, 4))
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

// A client picks its first address at random, so the container has many clients.
func TestATLSAddressThatHangsUpFailsNoStart(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	secure := kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates})
	for name, transactionalID := range map[string]string{"plain": "", "transactional": "billing"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, secure, kfake.SeedTopics(1, "orders"))
			properties := kafkatest.Properties(kafkatest.Eager)
			properties["security.protocol"], properties["enable.ssl.certificate.verification"] = "ssl", "false"
			ctx, stop := context.WithTimeout(t.Context(), testbed.Patience)
			defer stop()
			lc, err := container.New(container.Config{
				Brokers: append(c.ListenAddrs(), hangsUp(t), hangsUp(t)), Group: "billing", Topics: []string{"orders"},
				Handler: listener.HandlerFunc(decline), Concurrency: 4, TransactionalID: transactionalID,
				ErrorHandler: errorhandler.Policy{Recover: errorhandler.DeadLetter{}}, CreateTopics: true,
				StartTimeout: testbed.Patience, Properties: properties, Logger: slog.New(slog.DiscardHandler),
			})
			expect.NoError(t, err)
			ended := make(chan error, 1)
			go func() { ended <- lc.Run(ctx) }()
			testbed.Eventually(t, "the start", func() bool { return lc.Ready() == nil || len(ended) > 0 })
			stop()
			expect.NoError(t, testbed.Receive(t, "Run to return", ended))
		})
	}
}
