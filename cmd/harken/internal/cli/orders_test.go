package cli_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A groupStatus is the JSON of "harken status".
type groupStatus struct {
	Members int
	Orders  []struct {
		Kind string
		Pods []string `json:"carried_out_by"`
	}
	Holds       []hold   `json:"held_up"`
	BreakerOpen []string `json:"breaker_open"`
}

type hold struct {
	Topic              string
	Partition          int32
	Offset             int64
	Reason, Pod, Error string
}

// A changeRow is the JSON of an order that is given or withdrawn.
type changeRow struct {
	Action, Order string
	Pods          []string `json:"carried_out_by"`
	Complete      bool
}

// A team is a group with a control topic, and the topic that it reads.
type team struct {
	*testbed.Bed
	t            *testing.T
	group, topic string
}

func newTeam(t *testing.T, partitions int) team {
	bed := testbed.New(t)
	g := team{bed, t, bed.Name(), bed.Topic(partitions)}
	g.CreateTopic(g.control(), 1, "cleanup.policy=compact")
	t.Cleanup(func() { g.DeleteTopic(g.control()) })
	return g
}

func (g team) control() string { return g.group + "-control" }

// run starts a command for the group.
func (g team) run(format string, args ...any) *command {
	return start(g.t, g.Broker, fmt.Sprintf(format, args...), "--group", g.group)
}

func (g team) skip(partition int32, offset int64, flags string) *command {
	return g.run("skip --topic %s --partition %d --offset %d %s", g.topic, partition, offset, flags)
}

// config is that of a container that parks what fails.
func (g team) config() container.Config {
	return container.Config{
		Group: g.group, Topics: []string{g.topic}, ControlTopic: g.control(),
		ErrorHandler: errorhandler.Policy{Attempts: 1, Recover: errorhandler.Park()},
	}
}

func refusePoison(value string) error {
	if value == "poison" {
		return errors.New("unknown currency")
	}
	return nil
}

func (g team) status() groupStatus {
	g.t.Helper()
	return objects[groupStatus](g.run("status --json").exits(0))[0]
}

func (g team) awaitStatus(what string, holds func(groupStatus) bool) (s groupStatus) {
	g.t.Helper()
	testbed.Eventually(g.t, what, func() bool { s = g.status(); return holds(s) })
	return s
}

func (g team) awaitHold(offset int64) hold {
	g.t.Helper()
	return g.awaitStatus("the record to be held up", func(s groupStatus) bool { return len(s.Holds) == 1 && s.Holds[0].Offset == offset }).Holds[0]
}

// report writes a report as a pod would.
func (g team) report(pod string, r control.Report) {
	g.Produce(g.control(), kafkatest.Record{Key: control.ReportKey(g.group, pod), Value: r.Encode()})
}

// orders returns the orders in force, once the control topic has n records.
func (g team) orders(n int) []control.Order {
	state := control.NewState(g.group)
	for _, r := range g.WaitRecords(g.control(), n) {
		expect.NoError(g.t, state.Apply(&listener.Record{Offset: r.Offset, Key: r.Key, Value: r.Value}))
	}
	return state.Orders()
}

func TestAParkedRecordIsFoundAndSkipped(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Produce(g.topic, kafkatest.Values(0, "a", "poison", "b", "c")...)
	s := serve(t, g.Broker, g.config(), refusePoison)
	pod := g.awaitHold(1).Pod
	g.WaitCommit(g.group, g.topic, 0, 1)
	status := g.run("status").exits(0, "has 1 member", "--topic "+g.topic+" --partition 0 --offset 1, 'harken tail'")
	expect.Text(t, status.table(), "TOPIC PARTITION OFFSET HELD UP FOR POD ERROR\n"+g.topic+" 0 1 parked ", pod+" unknown currency\n")

	order := fmt.Sprintf("skip %s-0 offset 1", g.topic)
	g.skip(0, 1, "").exits(0, "the record is parked in "+pod+": unknown currency", "nothing was changed").doesNotTell("warning").
		prints("GROUP ACTION ORDER\n" + g.group + " give " + order + "\n")
	g.skip(0, 2, "").exits(0, "warning: no pod reports this record as held up, but offset 1 is parked")
	expect.Equal(t, "the orders after a plan", len(g.orders(0)), 0)

	g.skip(0, 1, "--execute").exits(0, "carried out by "+pod+"\n")
	g.WaitCommit(g.group, g.topic, 0, 4)
	expect.List(t, "handled", s.values(), "a", "b", "c")
	testbed.Eventually(t, "the skip to be spent", func() bool { return len(g.orders(0)) == 0 })
	expect.Text(t, g.run("status").exits(0, "no pod reports anything held up").table(), order+" spent ", pod+"\n")
}

func TestASkipNeedsARecordThatIsStillToCome(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Fill(g.topic, 0, 5)
	g.SetCommitted(g.group, g.topic, 0, 2, "")
	g.skip(0, 1, "--execute").exits(1, "has passed offset 1", "its commit is at 2")
	g.skip(0, 5, "--execute").exits(1, "has no record at offset 5")
	g.skip(1, 0, "--execute").exits(1, "has no partition 1")
	g.run("skip --topic %sx --partition 0 --offset 2 --execute", g.topic).exits(1, "does not exist", "did you mean")
	expect.Equal(t, "the records of the control topic", len(g.Read(g.control())), 0)
}

func TestASkipThatNobodyAnswersStandsUntilItIsWithdrawn(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Produce(g.topic, kafkatest.Values(0, "a", "b", "c")...)
	g.skip(0, 0, "--execute --wait 0").exits(0, "nobody has carried it out yet; it stays in force")
	expect.Text(t, g.skip(0, 0, "--execute --wait 0 --json").exits(0, "in force already").table(), `"action":"keep"`, `"complete":false`)

	waiting := g.skip(0, 1, "--execute")
	expect.Equal(t, "the orders", len(g.orders(2)), 2)
	waiting.interrupt()
	waiting.exits(130, "the change is written")
	g.skip(0, 1, "--withdraw").exits(0, "nothing was changed")
	g.skip(0, 1, "--withdraw --execute").exits(0, "withdrawn; no running pod had carried it out")
	g.skip(0, 1, "--withdraw --execute").exits(0, "nothing to do")

	s := serve(t, g.Broker, g.config(), accept)
	g.WaitCommit(g.group, g.topic, 0, 3)
	expect.List(t, "handled", s.values(), "b", "c")
}

func TestASkipIsNotUndoneByItsWithdrawal(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Produce(g.topic, kafkatest.Values(0, "poison", "a")...)
	serve(t, g.Broker, g.config(), refusePoison)
	pod := g.awaitHold(0).Pod
	g.skip(0, 1, "--execute").exits(0, "carried out by "+pod)
	g.skip(0, 1, "--execute").exits(0, "in force already", "carried out by "+pod)
	g.skip(0, 1, "--execute --withdraw").exits(0, "too late: "+pod+" had skipped the record already")
}

func TestASkipThatWasNotNeededSaysSo(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Fill(g.topic, 0, 1)
	c := g.skip(0, 0, "--execute --json")
	o := g.orders(1)[0]
	o.Spent = &control.Spent{Pod: "pod-1", At: time.Now()}
	g.Produce(g.control(), kafkatest.Record{Key: o.RawKey, Value: o.Encode()})
	row := objects[changeRow](c.exits(0, "nothing was skipped: pod-1 found the record finished already"))[0]
	expect.List(t, "the pods that carried it out", row.Pods)
	expect.Text(t, g.run("status").exits(0).table(), "spent, not needed")
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	for scope, want := range map[string]struct{ paused, handled []string }{
		"group":     {[]string{"first-0", "first-1", "second-0"}, nil},
		"topic":     {[]string{"first-0", "first-1"}, []string{"second-0"}},
		"partition": {[]string{"first-1"}, []string{"first-0", "second-0"}},
	} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			g := newTeam(t, 2)
			config, second := g.config(), g.Topic(1)
			config.Topics = append(config.Topics, second)
			s := serve(t, g.Broker, config, accept)
			testbed.Eventually(t, "the assignment", func() bool { return len(s.container.Status().Partitions) == 3 })

			flags := map[string]string{"topic": "--topic " + g.topic, "partition": "--partition 1 --topic " + g.topic}[scope]
			g.run("pause --execute %s", flags).exits(0, "carried out by ")
			var paused []string
			for _, p := range s.container.Status().Partitions {
				if p.Paused {
					paused = append(paused, fmt.Sprintf("%s-%d", map[string]string{g.topic: "first", second: "second"}[p.Topic], p.Partition))
				}
			}
			expect.List(t, "paused", slices.Sorted(slices.Values(paused)), want.paused...)

			g.Produce(g.topic, slices.Concat(kafkatest.Values(0, "first-0"), kafkatest.Values(1, "first-1"))...)
			g.Produce(second, kafkatest.Values(0, "second-0")...)
			testbed.Eventually(t, "what is not paused", func() bool { return len(s.values()) >= len(want.handled) })
			g.run("resume %s", flags).exits(0, "nothing was changed")
			expect.List(t, "handled", slices.Sorted(slices.Values(s.values())), want.handled...)

			g.run("resume --execute %s", flags).exits(0, "withdrawn in ")
			testbed.Eventually(t, "every record", func() bool { return len(s.values()) == 3 })
		})
	}
}

func TestResumeWithdrawsThePausesWithinItsScope(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 2)
	for _, line := range []string{"pause", "pause --topic " + g.topic, "pause --partition 1 --topic " + g.topic, "set --workers 2"} {
		g.run("%s --execute --wait 0", line).exits(0)
	}
	withdrawn := func(c *command) (orders []string) {
		for _, row := range objects[changeRow](c) {
			orders = append(orders, row.Action+" "+strings.ReplaceAll(row.Order, g.topic, "T"))
		}
		return orders
	}
	g.run("resume --partition 0 --topic %s", g.topic).exits(0, `the wider order "pause topic `, "nothing to do")
	c := g.run("resume --json --execute --topic %s", g.topic).exits(0, `the wider order "pause everything" stays in force`)
	expect.List(t, "a topic", withdrawn(c), "withdraw pause topic T", "withdraw pause T-1")
	expect.List(t, "the group", withdrawn(g.run("resume --json --execute").exits(0)), "withdraw pause everything")
	expect.Equal(t, "the orders left", fmt.Sprint(g.orders(0)), "[workers 2]")
}

func TestAnOrderAboutATopicThatTheGroupDoesNotReadGetsAWarning(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	for _, topic := range []string{"billing-control", "orders", "orders-retry", "orders-dlt"} {
		b.CreateTopic(topic, 1)
	}
	b.Produce("orders-dlt", blanks(0, 1)...)
	b.SetCommitted("billing", "orders", 0, 0, "")
	b.SetCommitted("billing-retry", "orders-retry", 0, 0, "")
	const warning = `warning: group "billing" has no offsets and owns no partition of topic "orders-dlt"`
	start(t, b, "pause --group billing --topic orders-dlt").exits(0, warning)
	start(t, b, "skip --group billing --topic orders-dlt --partition 0 --offset 0").exits(0, warning)
	start(t, b, "pause --group billing --topic orders").exits(0).doesNotTell("warning")
	start(t, b, "pause --group billing --topic orders-retry").exits(0).doesNotTell("warning")
	start(t, b, "pause --group billing --topic ordres").exits(1, `did you mean "orders"?`)
	start(t, b, "pause --group biling --control-topic billing-control").exits(0, `no group "biling" yet; did you mean "billing"?`)
	start(t, b, "status --group audit").exits(1, `topic "audit-control" does not exist`, "give --control-topic")
}

func TestSetReachesEveryPodUntilItIsReset(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 2)
	config := g.config()
	config.Workers, config.RateLimit = 2, 100
	pods := []*service{serve(t, g.Broker, config, accept), serve(t, g.Broker, config, accept)}
	g.awaitStatus("both pods", func(s groupStatus) bool { return s.Members == 2 })
	for _, step := range []struct{ flags, want string }{
		{"--workers 8 --rate-limit 2.5", "8 2.5"}, {"--rate-limit 0", "8 0"}, {"--reset", "2 100"},
	} {
		row := objects[changeRow](g.run("set --json --execute %s", step.flags).exits(0))[0]
		if len(row.Pods) != 2 || !row.Complete {
			t.Errorf("%s: got the answer %+v", step.flags, row)
		}
		for _, pod := range pods {
			s := pod.container.Status()
			expect.Equal(t, "the workers and rate limit after "+step.flags, fmt.Sprint(s.Workers, s.RateLimit), step.want)
		}
	}
	g.run("set --reset --execute").exits(0, "nothing to do")
}

func TestAnAnswerNamesThePodsThatAreMissing(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.run("pause --execute --wait 0").exits(0)
	g.report("dead", control.Report{At: time.Now().Add(time.Hour), Members: 1, Orders: []string{g.orders(1)[0].ID}})
	g.run("resume --execute --wait 0").exits(0, "withdrawn, but there is no answer yet from dead").doesNotTell("stays in force")
}

func TestAnOrderThatCannotBeWrittenIsAFailure(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Code: kafkatest.TopicAuthorizationFailed})
	g.run("pause --execute").exits(1, g.control(), "grant").prints("")
}

func TestStatusShowsAnOpenBreaker(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Fill(g.topic, 0, 1)
	config := g.config()
	config.ErrorHandler.Breaker = 1
	serve(t, g.Broker, config, func(string) error { return listener.Nack(time.Millisecond, errors.New("the database is down")) })
	s := g.awaitStatus("the breaker to open", func(s groupStatus) bool { return len(s.BreakerOpen) == 1 })
	g.run("status").exits(0, "the breaker is open in "+s.BreakerOpen[0]).doesNotTell("harken skip")
}

func TestStatusOfAGroupWithoutMembersPointsToThePodsLogs(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.run("status").exits(0, "has 0 members", "see their logs").prints("")
	serve(t, g.Broker, g.config(), refusePoison)
	g.awaitStatus("a member", func(s groupStatus) bool { return s.Members == 1 })
	g.run("status").exits(0).doesNotTell("logs")
}

func TestStatusCopesWithWhateverTheTopicHolds(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	expect.Text(t, g.run("status --json").exits(0).table(), `"members":0,"orders":[],"held_up":[],"breaker_open":[]}`)

	const text = "\x1b[2J\u009b\r\u202e\x7f"
	g.Produce(g.control(), kafkatest.Record{Key: []byte("no JSON")})
	g.report("dead", control.Report{At: time.Now().Add(-time.Hour), Holds: []control.Hold{{Topic: "out-of-date"}}})
	g.report(text, control.Report{At: time.Now(), BreakerOpen: true, MoreHolds: 7, Holds: []control.Hold{{Topic: text, Reason: control.Parked, Error: text}}})
	for _, line := range []string{"status", "status --json"} {
		c := g.run("%s", line).exits(0, "passing over 1 record", "leaving out dead, which has not reported for 1h", "has 7 more records held up")
		if out := c.stdout.String() + c.stderr.String(); strings.ContainsAny(out, "\x1b\u009b\r\u202e\x7f") || !strings.Contains(c.table(), `\u009b`) || strings.Contains(out, "out-of-date") {
			t.Errorf("%s printed %q", line, out)
		}
	}
}

func TestARecordThatParksAfterASeekBackCanBeSkipped(t *testing.T) {
	t.Parallel()
	g := newTeam(t, 1)
	g.Produce(g.topic, kafkatest.Values(0, "poison", "a")...)
	g.SetCommitted(g.group, g.topic, 0, 1, "")
	s := serve(t, g.Broker, g.config(), refusePoison)
	g.WaitCommit(g.group, g.topic, 0, 2)
	expect.NoError(t, s.container.Seek(t.Context(), container.Beginning(), container.TopicPartition{Topic: g.topic}))
	pod := g.awaitHold(0).Pod
	g.skip(0, 0, "--execute").exits(0, "carried out by "+pod)
	testbed.Eventually(t, "the record behind it", func() bool { return len(s.values()) == 2 })
}

func TestARecordThatParksInARetryTopicCanBeSkipped(t *testing.T) {
	t.Parallel()
	for name, sameGroup := range map[string]bool{"own group": false, "same group": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTeam(t, 1)
			g.Produce(g.topic, kafkatest.Values(0, "poison")...)
			config := g.config()
			config.CreateTopics = true
			config.ErrorHandler.RetryTopics = errorhandler.RetryTopics{Delays: []time.Duration{time.Millisecond}, SameGroup: sameGroup}
			serve(t, g.Broker, config, refusePoison)
			h := g.awaitHold(0)
			expect.Text(t, h.Topic, g.topic+"-retry")
			g.run("set --workers 2 --execute").exits(0, "carried out by "+h.Pod+"\n")
			g.run("skip --topic %s --partition 0 --offset 0 --execute", h.Topic).exits(0, "carried out by "+h.Pod+"\n").doesNotTell("warning")
			g.awaitStatus("the hold to go", func(s groupStatus) bool { return len(s.Holds) == 0 })
		})
	}
}
