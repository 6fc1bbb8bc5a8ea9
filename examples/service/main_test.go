package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/harken/harken/kafkatest"
)

// The tests start their own binary again, as the service.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SERVICE") != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// A transcript is text that one goroutine writes while another reads it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

type process struct {
	t   *testing.T
	cmd *exec.Cmd
	log transcript
}

// start runs the service with no variables but those in env.
func start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), os.Args[0], args...)}
	p.cmd.Env = append([]string{"BE_THE_SERVICE=1", "HTTP_ADDR=127.0.0.1:0"}, env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.log, &p.log
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.cmd.Wait() }) // the test's context has killed it, if it still ran
	return p
}

// waitFor returns what read returns, once that matches pattern.
func (p *process) waitFor(pattern string, read func() string) string {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		text := read()
		if regexp.MustCompile(pattern).MatchString(text) {
			return text
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("no %s in:\n%s\nThe log:\n%s", pattern, text, &p.log)
		}
	}
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// page returns a function that gets the status and the body at path.
func (p *process) page(path string) func() string {
	const address = `http://127\.0\.0\.1:\d+`
	url := regexp.MustCompile(address).FindString(p.waitFor(address+"\n", p.log.String)) + path
	return func() string {
		response, err := client.Get(url)
		if err != nil {
			p.t.Fatalf("%v\n%s", err, &p.log)
		}
		defer response.Body.Close() //nolint:errcheck // only read from
		body, _ := io.ReadAll(response.Body)
		return response.Status + "\n" + string(body)
	}
}

func (p *process) stop(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%v\n%s", err, &p.log)
	}
}

func TestWithNoArgumentsItServesEveryMetricThatTheAlertsAndTheDashboardName(t *testing.T) {
	t.Parallel()
	p := start(t, nil)
	p.waitFor(`charged.* order=2 cents=700`, p.log.String)
	p.waitFor(`^200`, p.page("/health/ready"))
	p.waitFor(`^200`, p.page("/health/live"))
	scraped := namesIn(p.waitFor(`harken_records_dead_lettered_total\{.*\} 1\n`, p.page("/metrics")))
	p.stop(os.Interrupt)

	for _, file := range []string{"monitoring/alerts.yml", "monitoring/dashboard.json"} {
		names := namesQueriedIn(t, file)
		if !slices.Contains(names, "harken_partition_lag") {
			t.Errorf("found only %v in %s", names, file)
		}
		for _, name := range names {
			if !scraped[name] {
				t.Errorf("%s names %s, which the service does not serve", file, name)
			}
		}
	}
}

func TestWithAFileItChargesFromTheWholeCacheAndExportsTraces(t *testing.T) {
	t.Parallel()
	var spans transcript
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/traces" {
			_, _ = io.Copy(&spans, r.Body)
		}
	}))
	defer collector.Close()

	broker := kafkatest.New(t)
	broker.CreateTopic("prices", 1, "cleanup.policy=compact")
	broker.CreateTopic("orders", 1)
	price := func(item string, value []byte) kafkatest.Record {
		return kafkatest.Record{Key: []byte(item), Value: value}
	}
	broker.Produce("prices", slices.Repeat([]kafkatest.Record{price("tea", []byte(`{"cents":1}`))}, 2000)...)
	broker.Produce("prices", price("cake", []byte(`{"cents":5}`)), price("cake", nil), price("jam", []byte("?")), price("tea", []byte(`{"cents":400}`)))
	broker.Produce("orders", kafkatest.Values(0, `{"id":"1","item":"tea","count":1}`, `{"id":"2","item":"cake","count":1}`)...)

	p := start(t, []string{
		"KAFKA_BROKERS=" + strings.Join(broker.Addrs(), ","),
		"HARKEN_LISTENERS_ORDERS_RETRY_TOPICS_DELAYS=10ms",
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL,
		"OTEL_BSP_SCHEDULE_DELAY=3600000", // so that the last spans need the flush
		"OTEL_BSP_MAX_QUEUE_SIZE=10000",
	}, "application.yml")
	p.waitFor(`charged.* order=1 cents=400`, p.log.String)
	if letters := broker.WaitRecords("orders-dlt", 1); !bytes.Contains(letters[0].Value, []byte("cake")) {
		t.Errorf("the dead letter is %s", letters[0].Value)
	}
	p.stop(syscall.SIGTERM)

	if o := broker.Committed("billing", "orders", 0); o.Offset != 2 {
		t.Errorf("committed %d; want 2", o.Offset)
	}
	for _, want := range []string{"process orders", "process orders-retry", "send orders-dlt"} {
		if !strings.Contains(spans.String(), want) {
			t.Errorf("the collector has no span %q", want)
		}
	}
}

func TestAMissingSettingEndsIt(t *testing.T) {
	t.Parallel()
	p := start(t, []string{"SPRING_PROFILES_ACTIVE=prod", "KAFKA_BROKERS=" + kafkatest.New(t).Addrs()[0]}, "application.yml")
	if err := p.cmd.Wait(); err == nil || !strings.Contains(p.log.String(), "${KAFKA_PASSWORD} has no value") {
		t.Errorf("it ended with %v:\n%s", err, &p.log)
	}
}

func TestTracesGoOnlyToACollectorThatIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		env  map[string]string
		want bool
	}{
		{nil, false},
		{map[string]string{"OTEL_TRACES_EXPORTER": "otlp"}, false},
		{map[string]string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "named"}, true},
		{map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "named", "OTEL_TRACES_EXPORTER": "none"}, false},
	} {
		if got := exportsTraces(func(name string) string { return c.env[name] }); got != c.want {
			t.Errorf("with %v it is %v", c.env, got)
		}
	}
}

// Everything but the handlers, the Configs and OpenTelemetry's set-up is in main.go.
func TestMainHasAtMost40LinesOfCode(t *testing.T) {
	t.Parallel()
	_, code, _ := strings.Cut(read(t, "main.go"), "\n)\n") // after the imports
	n := len(regexp.MustCompile(`(?m)^\t*[^/\s]`).FindAllString(code, -1))
	if t.Logf("%d lines", n); n == 0 || n > 40 {
		t.Error("want from 1 to 40")
	}
}
