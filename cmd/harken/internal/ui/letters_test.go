package ui_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

const (
	letters = "/dead-letters/orders-dlt"
	keys    = `data-label="Key">([^<]*)<`
)

func TestEveryLetterIsOnOnePageAndTheLatestComeFirst(t *testing.T) {
	t.Parallel()
	const n = 2_130 // more than a search's first step, and than two searches list
	c := open(t, shop(t, numberedLetters(n)...), "--interval", "1m")
	c.await("/dead-letters", "orders-dlt 2,130 2")
	p := c.await(letters, "2,130 letters, 2,130 pending Error", "order * timed out java.io.IOException billing 1,420", "card declined java.io.IOException billing 710")
	var got, want []string
	for i := n - 1; i >= 0; i-- {
		want = append(want, fmt.Sprint("k", i))
	}
	for got = p.all(keys); strings.Contains(p.html, `rel="next"`); got = append(got, p.all(keys)...) {
		p = p.follow("Next").becomes("2,130 letters, 2,130 pending Error")
	}
	expect.List(t, "the keys", got, want...)
	p.is(http.StatusOK, "2,101–2,130 of 2,130")
}

func TestLettersAreFiltered(t *testing.T) {
	t.Parallel()
	b := shop(t, append(numberedLetters(6), letter("audit", "other", "order 9 timed out"))...)
	c := open(t, b)
	for query, want := range map[string]string{
		"error=DECLINED":                 "k3 k0",
		"key=k4":                         "k4",
		"group=audit":                    "other",
		"partition=1&error=timed":        "k5 k1",
		"since=1h":                       "other",
		"until=2024-03-01T00:00:02Z&key": "k1 k0",
	} {
		expect.Equal(t, query, strings.Join(c.await(letters+"?"+query, "pending Error").all(keys), " "), want)
	}
	expect.Text(t, c.get(letters+"?since=1h&key=").path, letters+"?since=2")
	c.await(letters+"?key=none", "No letter matches")
	expect.List(t, "a cause's keys", c.await(letters, "7 letters").follow("order * timed out").becomes("4 letters, 4 pending Error").all(keys), "k5", "k4", "k2", "k1")
	c.await("/dead-letters/orders", "does not look like a dead-letter topic")
}

func TestOldLettersAreFoundAndCountedOnce(t *testing.T) {
	t.Parallel()
	all := numberedLetters(7_000) // more than a search's first step and its first probe
	rare := letter("billing", "rare", "no such customer")
	all[3_000].Key, all[3_000].Headers = rare.Key, rare.Headers
	c := open(t, shop(t, all...))
	c.await(letters, "7,000 letters, 7,000 pending Error").follow("no such customer").becomes("1 letter, 1 pending Error", "rare")
	c.await(letters+"?key=k0", "1 letter, 1 pending Error")
	expect.Equal(t, "the latest key", c.await(letters+"?until=2024-03-01T01:00:00Z", "3,600 letters, 3,600 pending Error").first(keys), "k3599")
}

func TestTheCountFollowsTheTopic(t *testing.T) {
	t.Parallel()
	b := shop(t, numberedLetters(6)...)
	c := open(t, b, "--timeout", "5s")
	c.await(letters, "6 letters, 6 pending")
	b.Produce("orders-dlt", letter("billing", "new", "card declined"))
	c.await(letters, "7 letters, 7 pending")
	harken(t, 0, "dlt", "replay", "--brokers", b.Addrs()[0], "--timeout", "1m", "--topic", "orders-dlt", "--error", "declined", "--execute")
	c.await(letters, "7 letters, 4 pending")
	c.await(letters+"?pending=only", "4 letters, 4 pending")
	c.await("/", "Groups 1 ").lacks("harken-replay")
	b.DeleteRecords("orders-dlt", 1, 3)
	c.await(letters, "4 letters, 2 pending")
	b.DeleteTopic("orders-dlt")
	b.CreateTopic("orders-dlt", 2)
	b.Produce("orders-dlt", numberedLetters(12)...)
	c.await(letters, "12 letters, 12 pending")
}

func TestASlowClusterLeavesAPageLoading(t *testing.T) {
	t.Parallel()
	b := shop(t, numberedLetters(1)...)
	c := open(t, b)
	restore := b.Outage()
	loading := c.get(letters).is(http.StatusOK, "Looking for letters", "fills in by itself")
	restore()
	loading.becomes("1 letter, 1 pending")
}

func TestAPayloadIsSentOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	all := numberedLetters(1)
	for _, value := range []string{"\x00\xff\x1b", "red\x1b[31m\u202e", `{"a":[1]}`, strings.Repeat("[", 5000) + strings.Repeat("]", 5000), strings.Repeat("x", 300<<10)} {
		all = append(all, letter("billing", "k", "why"))
		all[len(all)-1].Value = []byte(value)
	}
	c := open(t, shop(t, all...))
	c.await(letters, "6 letters").lacks("value of")
	c.post(letters+"/plan", "").becomes("Replay 6 letters?").lacks("value of")
	p := c.get(letters+"/0/0").is(http.StatusOK, "pending", "card declined at Billing.charge", "tenant acme", "orders-1 offset 41").lacks("value of", "kafka_dlt")
	p.follow("Show payload").is(http.StatusOK, "value of k0").follow("Hide").lacks("value of")
	for i, want := range []string{"binary Hide 00000000 00 ff 1b", `red\x1b[31m\u202e`, `{ "a": [ 1 ] }`, "[[[[]]]]", "Only its beginning is shown"} {
		c.get(fmt.Sprintf("%s/0/%d?payload=show", letters, i+1)).is(http.StatusOK, want).lacks("\x1b", "\u202e")
	}
}

// This one also runs on a real cluster.
func TestAReplaySendsWhatItsPlanShowedAndOnlyOnce(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	source, dead := bed.Topic(2), bed.Topic(2)
	all := numberedLetters(7)
	for _, l := range all {
		l.Headers[4].Value = []byte(source)
	}
	bed.Produce(dead, all[:6]...)
	c := open(t, bed.Broker, "--allow-changes", "--interval", "1s")
	list := c.await("/dead-letters/"+dead+"?error=declined", "2 letters, 2 pending")
	plan := list.submit("replay-all", "").becomes("Replay 2 letters?", `error contains "declined"`, source+" , for group billing : 2 letters", "not Harken containers")
	expect.Equal(t, "the records before the confirmation", len(bed.Read(source)), 0)

	bed.Produce(dead, all[6]) // it matches, but was not in the plan
	plan.submit("start", "").becomes("Replayed 2 letters")
	plan.submit("start", "").is(http.StatusOK, "Replayed 2 letters")
	c.post("/dead-letters/"+dead+"/plan", "letter=1_0&letter=0_0&letter=0_1&letter=1_0").
		becomes("Replay 2 letters?", "partition 0 offset 0, 1; partition 1 offset 0", "1 replayed before").submit("start", "").becomes("Replayed 2 letters")

	var sent []string
	for _, r := range bed.Read(source) {
		sent = append(sent, string(r.Key))
	}
	expect.List(t, "the keys sent", sent, "k0", "k3", "k2", "k1")
	c.get("/dead-letters/"+dead+"/0/1").is(http.StatusOK, "replayed").lacks("Replay…")
	expect.Text(t, harken(t, 0, "dlt", "replay", "--brokers", bed.Addrs()[0], "--timeout", "1m", "--topic", dead), "replay 3 dead letters (left out: 4 replayed before)")
	expect.Text(t, c.log.String(), `msg="replay confirmed"`, "letters=2", `msg="replay finished"`, "sent=2")
}

func TestAReplayStopsAfterItsBatchAndCanGoOn(t *testing.T) {
	t.Parallel()
	b := shop(t, numberedLetters(250)...)
	c := open(t, b, "--allow-changes")
	plan, other := c.post(letters+"/plan", "").becomes("Replay 250 letters?"), c.post(letters+"/plan", "letter=0_0").becomes("Replay 1 letter?")
	sends := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true})
	running := plan.submit("start", "").is(http.StatusOK, "0 of 250 sent")
	sends.Wait(1)
	other.submit("start", "").is(http.StatusConflict, "Another replay")
	running.submit("stop", "")
	sends.Clear()
	running.becomes("The replay stopped after 100 letters").submit("again", "").becomes("Replay 150 letters?", "100 replayed before").
		submit("start", "").becomes("Replayed 150 letters")
	sent := replayed(b)
	expect.Equal(t, "the letters sent", len(sent), 250)
	expect.Equal(t, "the different ones", len(slices.Compact(slices.Sorted(slices.Values(sent)))), 250)
	expect.Text(t, c.log.String(), `msg="replay told to stop"`, `msg="replay stopped"`)
}

func TestLettersThatAreDeletedAfterThePlanCostNoOther(t *testing.T) {
	t.Parallel()
	b := shop(t, numberedLetters(6)...)
	plan := open(t, b, "--allow-changes").post(letters+"/plan", "").becomes("Replay 6 letters?")
	b.DeleteRecords("orders-dlt", 0, 3)
	b.DeleteRecords("orders-dlt", 1, 1)
	plan.submit("start", "").becomes("Replayed 2 letters", "deleted after the plan was made")
	expect.List(t, "the keys sent", replayed(b), "k3", "k5")
}

func TestAReplayThatCannotGoOnSaysWhy(t *testing.T) {
	t.Parallel()
	b := shop(t, letter("", "secret-key", "why"), kafkatest.Record{Key: []byte("bare")})
	c := open(t, b, "--allow-changes")
	c.post(letters+"/plan", "").becomes("Nothing to replay", "1 without a source topic", "1 without a group")
	plan := c.post(letters+"/plan?key=secret-key", "").becomes("Nothing to replay").submit("as-group", "as-group=audit").becomes("Replay 1 letter?", "for group audit")
	refusal := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Code: kafkatest.TopicAuthorizationFailed})
	failed := plan.submit("start", "").becomes("The replay failed after 0 letters", "may repeat")
	refusal.Clear()
	plan = failed.submit("again", "").becomes("Replay 1 letter?", "for group audit")
	b.DeleteTopic("orders-dlt")
	b.CreateTopic("orders-dlt", 2)
	plan.submit("start", "").becomes("has been deleted since this replay was planned")
	expect.List(t, "the keys sent", replayed(b))
	if log := c.log.String(); !strings.Contains(log, `msg="replay failed"`) || strings.Contains(log, "secret-key") {
		t.Errorf("want the failure and not the key in:\n%s", log)
	}
}
