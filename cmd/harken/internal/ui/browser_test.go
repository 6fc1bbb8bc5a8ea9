//go:build browser

package ui_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// markup would leave any attribute or element that it was written into. It is short enough to be shown whole as a key.
const markup = `"'></title><img src=x onerror=a()>`

// browse opens a console's first page. When the test ends, it checks that no page asked
// another host for anything, threw an exception, or broke the content security policy.
func browse(c *console) *tab {
	b := newTab(c.t)
	c.t.Cleanup(func() {
		expect.List(c.t, "the complaints", b.complaints.All())
		requests := b.requests.Wait(c.t, "a request", 1)
		expect.List(c.t, "the requests to other hosts", slices.DeleteFunc(requests, func(url string) bool { return strings.HasPrefix(url, c.url+"/") }))
	})
	return b.open(c.url)
}

// view is shows, and then checks that markup has stayed text and that the page fits a phone.
func (b *tab) view(texts ...string) *tab {
	b.t.Helper()
	b.shows(texts...)
	expect.Equal(b.t, "the elements that markup made", evaluate[int](b, `document.querySelectorAll("img[src=x], [onerror]").length`), 0)
	b.do(chromedp.EmulateViewport(360, 740))
	expect.Equal(b.t, "the pixels beyond a phone's edge in "+evaluate[string](b, "location.pathname"),
		evaluate[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"), 0)
	return b.do(chromedp.EmulateViewport(1280, 800))
}

// done confirms a plan, waits for the pods' answer, and goes back to the group.
func (b *tab) done(button string) *tab {
	b.t.Helper()
	return b.press("footer", button).view("Done").press("footer", "Back to the group")
}

func (b *tab) typeInto(name, text string) *tab {
	b.t.Helper()
	return b.do(chromedp.Focus(chromedp.CSS("input[name="+name+"]")), chromedp.KeyEvent(text))
}

func TestInABrowserAGroupIsFreedPausedAndPaced(t *testing.T) {
	t.Parallel()
	const group, why = "billing " + markup, "bad " + markup
	broker := shop(t)
	broker.Produce("orders", kafkatest.Record{Key: []byte("key " + markup), Value: []byte("poison " + markup), Headers: listener.Headers{{Key: markup, Value: []byte(markup)}}})
	broker.Produce("orders", kafkatest.Values(0, "after")...)
	b := browse(open(t, broker, "--allow-changes", "--control-topic", group+"=billing-control")).view("billing orders Stopped")
	handled := runPod(t, broker, group, "orders", "billing-control", why)

	b.view(group+" orders-0 parked: "+why).press("#groups", group).view("Held up", "orders-0 offset 3", why, "harken-")
	expect.Equal(t, "the title", evaluate[string](b, "document.title"), group+" · Harken")
	testbed.Eventually(t, "the plot's line", func() bool {
		return evaluate[bool](b, `document.querySelector("#plot .line")?.getTotalLength() >= 1000`)
	})
	b.press("#holds", "Look at it").view("key "+markup, markup+" "+markup, why, "Hidden")
	expect.Equal(t, "the payload is in the page", evaluate[bool](b, `document.documentElement.outerHTML.includes("poison")`), false)
	b.press("#payload", "Show payload").view("poison " + markup)
	b.press("main", "Skip").view("Skip this record?", group, why).done("Skip the record").view("skip orders-0 offset 3 spent")
	expect.List(t, "what was handled", handled.Wait(t, "the next record", 4), "a", "b", "c", "after")

	b.press("#partitions", "Pause").view("pause orders-0").done("Pause").view("pause orders-0 in force", "orders-0 paused")
	b.press("#topics", "Pause").view("pause topic orders").press("footer", "Cancel")
	b.press("#group-actions", "Pause group").view("pause everything").done("Pause").view("pause everything in force")
	broker.Produce("orders", kafkatest.Values(0, "never", "later")...)
	b.view("Lag 2 ").press("#partitions", "5").view("orders-0 offset 5").press("main", "Skip").view("No pod reports this record as held up")
	b.press("footer", "Skip the record").press("footer", "Back to the group").view("skip orders-0 offset 5 in force")
	b.press("#orders", "Withdraw").view("Withdraw this skip?").done("Withdraw")
	expect.Equal(t, "the records handled in the pause", len(handled.All()), 4)
	b.press("#group-actions", "Resume all").view("pause orders-0", "pause everything").done("Resume").view("Lag 0 ")

	b.typeInto("workers", "4").typeInto("rate-limit", "50").press("#set", "Set").view("workers 4", "rate limit 50 a second").done("Set")
	b.view("workers 4 in force", "carried out by").press("#orders", "Reset").view("Withdraw workers 4").done("Reset")
	b.press("header", "Changes").view("withdraw workers 4", "skip orders-0 offset 3 group "+group)
}

func TestInABrowserLettersAreFilteredReadAndReplayed(t *testing.T) {
	t.Parallel()
	const group, why = "audit " + markup, "bad <b>input</b> <img src=x onerror=a()>"
	marked := letter(group, markup, why)
	marked.Headers[0], marked.Headers[1].Value = listener.Header{Key: markup, Value: []byte(markup)}, []byte("type "+markup)
	broker := shop(t, append(numberedLetters(60), marked, letter("", "nameless", "no group"))...)
	b := browse(open(t, broker, "--allow-changes"))
	b.press("header", "Dead letters").view("orders-dlt 62").press("main", "orders-dlt").view("62 letters, 62 pending", why+" type "+markup+" "+group, "1–50 of 62")
	b.press("#letters", "Next").view("51–62 of 62", "k0").press("#letters", "Previous")

	b.typeInto("key", markup).press("#filter", "Filter").view("1 letter, 1 pending", why+" "+markup)
	b.press("#letters", "bad").view(why, "Failed in "+group, "at Billing.charge", markup+" "+markup).press("#payload", "Show payload").view("value of " + markup)
	b.press("main", "Replay").view("Replay 1 letter?", "for group "+group).press("footer", "Replay 1").view("Replayed 1 letter")
	expect.List(t, "the keys sent", replayed(broker), markup)

	b.press("footer", "Back").view("62 letters, 61 pending").press("#causes", "card declined").view("20 letters, 20 pending")
	b.do(chromedp.Click(chromedp.CSS("#select-all"))).view("Replay 20 selected", "On hold").do(chromedp.Click(chromedp.CSS("#select-all")))
	b.do(chromedp.Click(chromedp.CSS(`[value="0_0"]`)), chromedp.Click(chromedp.CSS(`[value="1_1"]`)))
	b.press("#letters", "Replay 2 selected").view("Replay 2 letters?").press("footer", "Replay 2").view("Replayed 2 letters")
	expect.List(t, "the keys sent", replayed(broker), markup, "k0", "k3")

	b.press("footer", "Back").press("main", "Replay all pending").view("Replay 58 letters?", "3 replayed before", "1 without a group")
	b.typeInto("as-group", group).press("#as-group", "Plan again").view("Replay 59 letters?", group+": 1 letter")
	sends := broker.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true})
	b.press("footer", "Replay 59").view("Replaying", "0 of 59 sent")
	sends.Wait(1)
	b.press("footer", "Stop")
	sends.Clear()
	b.view("The replay stopped after 30 letters").press("footer", "Plan again").press("footer", "Replay 29").view("Replayed 29 letters", "29 of 29 sent")
	expect.Equal(t, "the letters sent", len(replayed(broker)), 62)
	b.press("footer", "Back").view("62 letters, 0 pending")
}

// tabTo presses the Tab key until the focus is on a control with a label.
func (b *tab) tabTo(label string) *tab {
	b.t.Helper()
	for range 30 {
		if b.do(chromedp.KeyEvent(kb.Tab)); evaluate[string](b, "document.activeElement.textContent") == label {
			expect.Equal(b.t, "the outline of the focus", evaluate[string](b, "getComputedStyle(document.activeElement).outlineStyle"), "solid")
			return b
		}
	}
	b.t.Fatalf("the Tab key does not reach %q in: %s", label, b.text())
	return b
}

func TestInABrowserTheKeyboardIsEnoughAndUpdatesKeepTheFocus(t *testing.T) {
	t.Parallel()
	broker := shop(t)
	broker.SetCommitted("audit", "orders", 0, 0, "")
	c := open(t, broker, "--allow-changes")
	enter := chromedp.KeyEvent(kb.Enter)
	b := browse(c).shows("Total lag 5")
	// KeyEvent would type the character even though the page has used the key.
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
	expect.NoError(t, err)
	b.do(chromedp.KeyEvent("bil"))
	broker.Produce("orders", kafkatest.Values(0, "d")...)
	b.shows("Total lag 7").do(chromedp.KeyEvent("l")).tabTo("billing")
	expect.Equal(t, "what was typed", evaluate[string](b, `document.querySelector("[name=search]").value`), "bill")

	report(broker, "billing-control", "billing", parkedAt(1)) // which moves the focused row to the top
	b.shows("Held up").loads(enter).shows("orders-0 offset 1").tabTo("Pause group…").loads(enter).tabTo("Pause").loads(enter).shows("Waiting for the pods")
	expect.Text(t, broker.WaitRecords("billing-control", 2)[1].Key, `"kind":"pause"`)

	var backgrounds []string
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		expect.NoError(t, err)
		backgrounds = append(backgrounds, evaluate[string](b, "getComputedStyle(document.body).backgroundColor"))
	}
	expect.Equal(t, fmt.Sprint("the backgrounds differ: ", backgrounds), backgrounds[0] != backgrounds[1], true)

	b.open(c.url + "/groups/later").view("There is no such group")
	broker.SetCommitted("later", "orders", 0, 0, "")
	b.view("later Stopped").tabTo("Live").do(enter).shows("On hold").do(enter).shows("Live")
}

func TestInABrowserAnOutageIsShownAboveWhatWasLastSeen(t *testing.T) {
	t.Parallel()
	broker := shop(t)
	c := open(t, broker, "--timeout", "2s")
	b := browse(c).shows("billing orders Stopped")
	restore := broker.Outage()
	b.view("The cluster does not answer", "What follows was seen", "billing orders Stopped")
	restore()
	c.stop()
	b.view("The console does not answer", "Offline", "billing orders Stopped")
}
