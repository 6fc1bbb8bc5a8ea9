package ui_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cli"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	_ "github.com/harken/harken/internal/testing/testdriver" // follows HARKEN_TEST_DRIVER
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 4) }

// An output can be read while the command writes to it.
type output struct {
	mu sync.Mutex
	b  strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.b.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.b.String()
}

// A console is a running "harken ui".
type console struct {
	t      *testing.T
	url    string // without the last slash
	log    output
	client *http.Client
	header http.Header // is added to every request
	stop   func()
}

var origin = regexp.MustCompile(`https?://[^/]+`)

// open starts a console for b or, if that is nil, for what the flags name.
func open(t *testing.T, b *kafkatest.Broker, flags ...string) *console {
	t.Helper()
	args := []string{"ui", "--listen", "127.0.0.1:0", "--interval", "100ms", "--timeout", "1m"}
	if b != nil {
		args = append(args, "--brokers", strings.Join(b.Addrs(), ","))
	}
	c := &console{t: t, client: &http.Client{Transport: &http.Transport{}}, header: http.Header{}}
	ctx, interrupt := context.WithCancel(context.Background())
	var stdout output
	status := make(chan int, 1)
	run := func() int { return cli.Run(ctx, append(args, flags...), &stdout, &c.log) }
	go func() {
		s := run()
		// A test of an outage has a short --timeout, which a busy machine may miss at the start.
		for s != 0 && ctx.Err() == nil && stdout.String() == "" && strings.Contains(c.log.String(), context.DeadlineExceeded.Error()) {
			s = run()
		}
		status <- s
	}()
	c.stop = sync.OnceFunc(func() {
		c.client.CloseIdleConnections()
		interrupt()
		if s := testbed.Receive(t, "the console's end", status); s != 0 || t.Failed() {
			t.Errorf("the console ended with status %d, and logged:\n%s", s, &c.log)
		}
	})
	t.Cleanup(c.stop)
	testbed.Eventually(t, "the console's URL", func() bool { return len(status) > 0 || stdout.String() != "" })
	if c.url = origin.FindString(stdout.String()); c.url == "" {
		t.FailNow()
	}
	return c
}

// harken runs another verb to its end, and returns all that it printed.
func harken(t *testing.T, status int, args ...string) string {
	t.Helper()
	var out output
	if got := cli.Run(t.Context(), args, &out, &out); got != status {
		t.Fatalf("harken %q ended with %d, want %d:\n%s", args, got, status, &out)
	}
	return out.String()
}

// A page is an answer of the console's.
type page struct {
	*console
	status int
	path   string // after redirects
	header http.Header
	html   string
}

func (c *console) request(method, path string, form url.Values) page {
	c.t.Helper()
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(form.Encode()))
	expect.NoError(c.t, err)
	r.Header, r.Host = c.header.Clone(), c.header.Get("Host")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := c.client.Do(r)
	expect.NoError(c.t, err)
	body, err := io.ReadAll(response.Body)
	expect.NoError(c.t, errors.Join(err, response.Body.Close()))
	return page{c, response.StatusCode, response.Request.URL.RequestURI(), response.Header, string(body)}
}

func (c *console) get(path string) page {
	c.t.Helper()
	return c.request(http.MethodGet, path, nil)
}

// post takes a form in the syntax of a query.
func (c *console) post(path, form string) page {
	c.t.Helper()
	values, err := url.ParseQuery(form)
	expect.NoError(c.t, err)
	return c.request(http.MethodPost, path, values)
}

// await gets a page until it shows every text.
func (c *console) await(path string, texts ...string) (p page) {
	c.t.Helper()
	shown := false
	defer func() {
		if !shown {
			c.t.Logf("%s shows: %s", path, p.text())
		}
	}()
	testbed.Eventually(c.t, fmt.Sprintf("%s to show %q", path, texts), func() bool {
		p = c.get(path)
		shown = containsAll(p.text(), texts)
		return shown
	})
	return p
}

func containsAll(s string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s, part) })
}

// becomes is await for a page that is open.
func (p page) becomes(texts ...string) page {
	p.t.Helper()
	return p.await(p.path, texts...)
}

var tag = regexp.MustCompile(`<[^>]*>`)

// text returns the page's words, with a space for each tag.
func (p page) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(p.html, " "))), " ")
}

func (p page) is(status int, texts ...string) page {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("%s has status %d, want %d: %s", p.path, p.status, status, p.text())
	}
	expect.Text(p.t, p.text(), texts...)
	return p
}

// lacks looks at the whole of the HTML, and not only at what is shown.
func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.html, text) {
			p.t.Errorf("%s has %q", p.path, text)
		}
	}
	return p
}

// all returns the first group of each match of a pattern in the HTML.
func (p page) all(pattern string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.html, -1) {
		found = append(found, html.UnescapeString(m[1]))
	}
	return found
}

func (p page) first(pattern string) string {
	p.t.Helper()
	found := p.all(pattern)
	if found == nil {
		p.t.Fatalf("%s has no %s: %s", p.path, pattern, p.text())
	}
	return found[0]
}

// follow gets the first link with a text.
func (p page) follow(text string) page {
	p.t.Helper()
	return p.get(p.first(`href="([^"]*)"[^>]*>` + regexp.QuoteMeta(text) + `<`))
}

// confirm presses the button of an order's plan.
func (p page) confirm() page {
	p.t.Helper()
	return p.post(p.first(`method="post" action="([^"]*)"`), "plan="+p.first(`name="plan" value="([^"]*)"`))
}

// submit posts the form with an id.
func (p page) submit(id, form string) page {
	p.t.Helper()
	return p.post(p.first(`id="`+id+`" method="post" action="([^"]*)"`), form)
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	expect.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// shop returns a broker with the topics orders, orders-dlt and billing-control. The group
// billing has committed 1 of the 3 records in partition 0 of orders.
func shop(t *testing.T, letters ...kafkatest.Record) *kafkatest.Broker {
	b := kafkatest.New(t)
	b.CreateTopic("orders", 2)
	b.CreateTopic("orders-dlt", 2)
	b.CreateTopic("billing-control", 1)
	b.Produce("orders", kafkatest.Values(0, "a", "b", "c")...)
	b.SetCommitted("billing", "orders", 0, 1, "")
	b.Produce("orders-dlt", letters...)
	return b
}

// replayed returns the keys of the records that have come back to partition 1 of orders.
func replayed(b *kafkatest.Broker) (keys []string) {
	for _, r := range b.Read("orders") {
		if r.Partition == 1 {
			keys = append(keys, string(r.Key))
		}
	}
	return keys
}

// letter returns a dead letter from partition 1 of orders, as Spring writes it.
func letter(group, key, why string) kafkatest.Record {
	r := kafkatest.Record{Key: []byte(key), Value: []byte("value of " + key), Headers: listener.Headers{
		{Key: "tenant", Value: []byte("acme")},
		{Key: "kafka_dlt-exception-cause-fqcn", Value: []byte("java.io.IOException")},
		{Key: "kafka_dlt-exception-message", Value: []byte(why)},
		{Key: "kafka_dlt-exception-stacktrace", Value: []byte(why + "\n\tat Billing.charge")},
		{Key: "kafka_dlt-original-topic", Value: []byte("orders")},
		{Key: "kafka_dlt-original-partition", Value: binary.BigEndian.AppendUint32(nil, 1)},
		{Key: "kafka_dlt-original-offset", Value: binary.BigEndian.AppendUint64(nil, 41)},
	}}
	if group != "" {
		r.Headers = append(r.Headers, listener.Header{Key: "kafka_dlt-original-consumer-group", Value: []byte(group)})
	}
	return r
}

// numberedLetters returns letters with the keys k0, k1 and so on, a second apart, in two
// partitions by turns. Every third was declined, and the others timed out.
func numberedLetters(n int) []kafkatest.Record {
	letters := make([]kafkatest.Record, n)
	for i := range letters {
		why := fmt.Sprintf("order %d timed out", i)
		if i%3 == 0 {
			why = "card declined"
		}
		letters[i] = letter("billing", fmt.Sprint("k", i), why)
		letters[i].Partition, letters[i].Timestamp = int32(i%2), time.Date(2024, 3, 1, 0, 0, i, 0, time.UTC)
	}
	return letters
}

// report writes a report as a pod would.
func report(b *kafkatest.Broker, topic, group string, r control.Report) {
	r.At = time.Now()
	b.Produce(topic, kafkatest.Record{Key: control.ReportKey(group, "pod-1"), Value: r.Encode()})
}

func parkedAt(offset int64) control.Report {
	return control.Report{Holds: []control.Hold{{Topic: "orders", Offset: offset, Reason: control.Parked, Error: "unknown currency"}}}
}

// runPod runs a container that fails each record whose value begins with "poison", with the
// error why, and parks it. It returns the values that it has handled.
func runPod(t *testing.T, b *kafkatest.Broker, group, topic, controlTopic, why string) *testbed.List[string] {
	handled := new(testbed.List[string])
	c, err := container.New(container.Config{
		Brokers: b.Addrs(), Group: group, Topics: []string{topic}, ControlTopic: controlTopic,
		Properties: kafkatest.Properties(kafkatest.Eager), StartTimeout: testbed.Patience, Logger: slog.New(slog.DiscardHandler),
		ErrorHandler: errorhandler.Policy{Attempts: 1, Recover: errorhandler.Park()},
		Handler: listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			if strings.HasPrefix(string(r.Value), "poison") {
				return errors.New(why)
			}
			handled.Add(string(r.Value))
			return nil
		}),
	})
	expect.NoError(t, err)
	b.Run(c.Run)
	return handled
}
