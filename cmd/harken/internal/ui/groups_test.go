package ui_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

const groupNames = `class="name"[^>]*>([^<]*)<`

func TestTroubledGroupsComeFirst(t *testing.T) {
	t.Parallel()
	b := shop(t)
	b.CreateTopic("refunds", 1)
	b.SetCommitted("archive", "refunds", 0, 0, "")
	b.SetCommitted("audit", "orders", 0, 0, "")
	c := open(t, b)
	expect.List(t, "the groups", c.await("/", "Total lag 5", "audit orders Stopped 3", "archive refunds Idle 0").all(groupNames), "audit", "billing", "archive")

	report(b, "billing-control", "billing", parkedAt(1))
	expect.List(t, "the groups", c.await("/", "billing orders-0 parked: unknown currency Held up 2").all(groupNames), "billing", "audit", "archive")
	expect.List(t, "the readers of a topic", c.get("/?search=REFUND").all(groupNames), "archive")
	c.get("/?search=nothing").is(http.StatusOK, "Show all groups")

	c.get("/groups/audit").is(http.StatusOK, "Start its consumers", "there is no topic audit-control").lacks("Pause")
	b.CreateTopic("orders-retry-1000", 1)
	b.SetCommitted("billing-retry-1000", "orders-retry-1000", 0, 0, "")
	c.await("/groups/billing-retry-1000", "a retry group of billing")
	c.get("/groups/biling").is(http.StatusNotFound, `did you mean "billing"?`)
	c.get("/groups/audit/pause").is(http.StatusNotFound, "--control-topic")
}

func TestAGroupOfAnyNameHasAPage(t *testing.T) {
	t.Parallel()
	b := shop(t)
	names := []string{".", "..", "....", "a/b", "a/../b?c#d%2F", "a b+é", "pause"}
	for _, name := range names {
		b.SetCommitted(name, "orders", 0, 0, "")
	}
	b.SetCommitted("bell\a\u202e", "orders", 0, 0, "")
	groups := open(t, b).await("/", "Groups 9", `bell\a\u202e`).lacks("\a", "\u202e")
	for _, name := range names {
		groups.follow(strings.ReplaceAll(name, "+", "&#43;")).is(http.StatusOK, "Groups "+name+" Stopped")
	}
}

func TestPartitionsArePagedAndSorted(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("wide", 120)
	b.CreateTopic("all-orders", 1)
	harken(t, 0, "offsets", "reset", "--brokers", b.Addrs()[0], "--timeout", "1m", "--group", "g", "--topic", "wide", "--to", "earliest", "--execute")
	b.Produce("wide", kafkatest.Values(117, "a", "b")...)
	report(b, "all-orders", "g", control.Report{BreakerOpen: true, Holds: []control.Hold{{Topic: "wide", Partition: 110, Reason: control.Refused}}})
	const partitions = `id="partition/wide/(\d+)"`
	p := open(t, b, "--control-topic", "all-orders").await("/groups/g", "1–100 of 120", "wide-110 refused", "The breaker is open in pod-1").lacks("Skip…")
	expect.List(t, "the first partitions", p.all(partitions)[:3], "110", "0", "1")
	expect.Equal(t, "the rest", len(p.follow("Next").all(partitions)), 20)
	expect.Equal(t, "the most lag", p.follow("Sort by lag").first(partitions), "117")
}

// This one also runs on a real cluster.
func TestAParkedRecordIsSeenAndSkipped(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	group, topic, controlTopic := bed.Name(), bed.Topic(1), bed.Topic(1, "cleanup.policy=compact")
	bed.Produce(topic, kafkatest.Values(0, "a", "poison 4111", "b")...)
	handled := runPod(t, bed.Broker, group, topic, controlTopic, "unknown currency")
	c := open(t, bed.Broker, "--allow-changes", "--interval", "300ms", "--control-topic", group+"="+controlTopic)

	record := c.await("/groups/"+group, "parked "+topic+"-0 offset 1", "unknown currency", "harken-").follow("Look at it")
	record.is(http.StatusOK, "11 bytes", "unknown currency").lacks("4111").follow("Show payload").is(http.StatusOK, "poison 4111")
	plan := record.follow("Skip…").is(http.StatusOK, "New order skip "+topic+"-0 offset 1", "The record is parked in")
	expect.List(t, "what was handled before the confirmation", handled.All(), "a")

	plan.confirm().becomes("Done", "Carried out by")
	expect.List(t, "what was handled", handled.Wait(t, "the next record", 2), "a", "b")
	c.await("/groups/"+group, "Keeping up", "offset 1 spent")
	plan.confirm().is(http.StatusConflict, "has passed offset 1")
	c.stop()
	expect.Text(t, c.log.String(), `msg="order confirmed"`, "from=127.0.0.1:", `order="skip `+topic+`-0 offset 1"`, `answer="carried out by`)
}

func TestTheConsoleAndTheVerbsSeeEachOthersOrders(t *testing.T) {
	t.Parallel()
	b := shop(t)
	c := open(t, b, "--allow-changes")
	verb := func(line string) string {
		return harken(t, 0, append(strings.Fields(line), "--brokers", b.Addrs()[0], "--timeout", "1m", "--group", "billing")...)
	}
	c.get("/groups/billing/set?workers=4&rate-limit=2.5").confirm().is(http.StatusOK, "Waiting for the pods")
	expect.Text(t, verb("status"), "workers 4", "rate limit 2.5 a second")

	verb("pause --topic orders --execute --wait 0")
	plan := c.await("/groups/billing", "billing Paused", "pause topic orders in force").follow("Resume all…").is(http.StatusOK, "Withdraw pause topic orders")
	c.get("/groups/billing/resume?topic=orders&partition=1").is(http.StatusOK, "Nothing to do", `The wider order "pause topic orders" stays`)

	// Somebody else pauses more before the plan is confirmed.
	verb("pause --execute --wait 0")
	plan = plan.confirm().is(http.StatusConflict, "no longer the one that you confirmed", "Withdraw pause everything")
	expect.Text(t, verb("status"), "pause topic orders")
	plan.confirm().becomes("Done")
	if status := verb("status"); strings.Contains(status, "pause") {
		t.Errorf("a pause is left:\n%s", status)
	}
	c.get("/changes").is(http.StatusOK, "withdraw pause topic orders, withdraw pause everything group billing done", "workers 4, rate limit 2.5 a second")
}

func TestAnOrderThatCannotBeWrittenSaysSo(t *testing.T) {
	t.Parallel()
	b := shop(t)
	c := open(t, b, "--allow-changes")
	b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Code: kafkatest.TopicAuthorizationFailed})
	c.get("/groups/billing/pause").confirm().is(http.StatusOK, "may not have been written")
	expect.Text(t, c.log.String(), `msg="order failed"`)
}

func TestAControlTopicThatIsMadeAgainStartsAfresh(t *testing.T) {
	t.Parallel()
	b := shop(t)
	report(b, "billing-control", "billing", parkedAt(1))
	c := open(t, b, "--timeout", "5s")
	c.await("/groups/billing", "orders-0 offset 1")
	b.DeleteTopic("billing-control")
	b.CreateTopic("billing-control", 1)
	report(b, "billing-control", "billing", parkedAt(2))
	c.await("/groups/billing", "orders-0 offset 2")
}

func TestGroupsMayShareAControlTopic(t *testing.T) {
	t.Parallel()
	b := shop(t)
	b.CreateTopic("shared", 2)
	for i := range int64(2) {
		report(b, "shared", fmt.Sprint("g", i), parkedAt(i+1))
	}
	b.SetCommitted("g0", "orders", 0, 0, "")
	c := open(t, b, "--control-topic", "shared")
	c.await("/groups/g0", "orders-0 offset 1")
	b.SetCommitted("g1", "orders", 0, 0, "") // its report has been read past already
	c.await("/groups/g1", "orders-0 offset 2")
	c.await("/groups/billing", "Orders in billing-control").lacks("parked").follow("Pause group…").is(http.StatusOK, "Through billing-control")
	c.get("/groups/g1/pause").is(http.StatusOK, "Through shared")
}

func TestEmptyAndUnreachableStatesSayWhatToDo(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	c := open(t, b, "--timeout", "2s")
	c.await("/", "no consumer groups", "harken ui --demo")
	c.await("/dead-letters", "If yours has another name, open it above")
	c.get("/changes").is(http.StatusOK, "--allow-changes")
	b.CreateTopic("orders-dlt", 1)
	b.SetCommitted("audit", "orders-dlt", 0, 0, "")
	c.await("/dead-letters/orders-dlt", "No dead letters")
	c.await("/", "audit")

	restore := b.Outage()
	c.await("/", "The cluster does not answer", "Check that the brokers are up", b.Addrs()[0], "What follows was seen", "audit")
	c.await("/dead-letters/orders-dlt", "The cluster does not answer", "Back to Dead letters").is(http.StatusServiceUnavailable)
	restore()
	c.await("/dead-letters/orders-dlt", "No dead letters")
}

func TestBadAddressesAndFormsAreExplained(t *testing.T) {
	t.Parallel()
	c := open(t, shop(t))
	for status, texts := range map[int]map[string]string{
		http.StatusBadRequest: {
			"/groups/billing/set":                           "Give the workers",
			"/groups/billing/set?workers=0":                 "pause to stop all calls",
			"/groups/billing/set?rate-limit=NaN":            "out of range",
			"/groups/billing/set?rate-limit=fast":           "is not a number",
			"/groups/billing/pause?topic=":                  "is not a topic's name",
			"/groups/billing/pause?partition=1":             "is not a topic's name",
			"/groups/billing/skip?topic=orders&partition=0": "needs a topic, a partition and an offset",
			"/topics/orders/4294967296/0":                   "not a whole number",
			"/dead-letters?topic=a+b":                       "is not a topic's name",
			"/dead-letters/orders-dlt?since=01/02/2026":     "a date in UTC",
			"/dead-letters/orders-dlt?since=1h&until=2h":    "earlier than until",
			"/dead-letters/orders-dlt?before=x":             "leave it out",
			"/dead-letters/orders-dlt?error=%zz":            "cannot be read",

			"/dead-letters/orders-dlt?error=" + strings.Repeat("x", 256): "up to 255 bytes",
		},
		http.StatusNotFound: {
			"/nowhere":                    "no such page",
			"/groups/billing/delete":      "no such page",
			"/topics/orders/0/3":          "ends before 3",
			"/topics/oders/0/0":           `did you mean "orders"?`,
			"/dead-letters/order-dlt/0/0": `did you mean "orders-dlt"?`,
			"/orders/x":                   "no such order",
			"/replays/x":                  "Plan it again",
		},
	} {
		for path, text := range texts {
			c.get(path).is(status, text)
		}
	}
	c.await("/dead-letters/order-dlt", "no such topic", `did you mean "orders-dlt"?`)
	c.post("/dead-letters/orders-dlt/plan", "selected=only").is(http.StatusBadRequest, "No letter is selected")
	c.post("/dead-letters/orders-dlt/plan", "letter=0").is(http.StatusBadRequest, "such as 0_17")
	c.post("/dead-letters/orders-dlt/plan", strings.Repeat("letter=0_1&", 51)).is(http.StatusBadRequest, "Up to 50 letters")
	c.post("/dead-letters/orders-dlt/plan", "key="+strings.Repeat("x", 129<<10)).is(http.StatusBadRequest, "more than 128 KiB")
}

func TestTheDemoHasSomethingForEveryButton(t *testing.T) {
	t.Parallel()
	c := open(t, nil, "--demo")
	c.await("/", "Changes allowed", "Groups 5", "Held up", "refunds refunds Stopped 44")
	c.await("/groups/billing", "parked").follow("Look at it").follow("Show payload").is(http.StatusOK, "avro, schema", `"currency": "XXX"`)
	c.await("/dead-letters/orders-dlt", "the payment gateway answered with status 503", "card declined")
	c.await("/dead-letters/refunds.DLT", "java.sql.SQLTransientConnectionException")
}
