//go:build browser

package ui_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

// A tab is the one tab of a headless Chromium.
type tab struct {
	t   testing.TB
	ctx context.Context
	// requests are the URLs that it has asked for, and complaints what its pages have thrown or been refused.
	requests, complaints testbed.List[string]
}

func newTab(t testing.TB) *tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v; on Debian, apt-get install chromium", err)
	}
	// Chromium refuses to run as root with its sandbox, and it gets only the test's own pages.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.WindowSize(1280, 800))
	ctx, endBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(endBrowser)
	ctx, endTab := chromedp.NewContext(ctx)
	t.Cleanup(endTab)
	b := &tab{t: t, ctx: ctx}
	requests, messages := chromedp.Events(ctx, network.RequestWillBeSent), chromedp.Console(ctx)
	go func() {
		for event, err := range requests {
			if err == nil {
				b.requests.Add(event.Request.URL)
			}
		}
	}()
	go func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleException || strings.Contains(m.Text, "Content Security Policy")) {
				b.complaints.Add(m.Text)
			}
		}
	}()
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) *tab {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	expect.NoError(b.t, chromedp.Do(ctx, steps...))
	return b
}

// loads is do for steps that lead to another page.
func (b *tab) loads(steps ...chromedp.Action[chromedp.Void]) *tab {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, steps...)
	expect.NoError(b.t, err)
	return b
}

func (b *tab) open(url string) *tab {
	b.t.Helper()
	return b.do(chromedp.Navigate(url))
}

func evaluate[T string | bool | int](b *tab, expression string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	expect.NoError(b.t, err)
	return value
}

// text returns the words that are shown.
func (b *tab) text() string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, "document.body.innerText")), " ")
}

// shows waits, without reloading, until the page has every text.
func (b *tab) shows(texts ...string) *tab {
	b.t.Helper()
	var last string
	defer func() {
		if !containsAll(last, texts) {
			b.t.Logf("the page shows: %s", last)
		}
	}()
	testbed.Eventually(b.t, fmt.Sprintf("the page to show %q", texts), func() bool {
		last = b.text()
		return containsAll(last, texts)
	})
	return b
}

// controlScript returns JavaScript for the first link or button within a selector whose text begins with label.
func controlScript(within, label string) string {
	arguments, _ := json.Marshal([]string{within + " :is(a[href], button:enabled)", label}) // strings always have a JSON form
	return fmt.Sprintf("(([selector, label]) => [...document.querySelectorAll(selector)].find((e) => e.textContent.startsWith(label)))(%s)", arguments)
}

// press waits for a link or a button, and uses it to go to another page. It does so in one
// step of the page's script, so that no update can move the control in between.
func (b *tab) press(within, label string) *tab {
	b.t.Helper()
	return b.loads(chromedp.Func(func(context.Context, *chromedp.Target) error {
		testbed.Eventually(b.t, fmt.Sprintf("%q in %s", label, within), func() bool {
			return evaluate[bool](b, "((e) => (e?.click(), Boolean(e)))("+controlScript(within, label)+")")
		})
		return nil
	}))
}
