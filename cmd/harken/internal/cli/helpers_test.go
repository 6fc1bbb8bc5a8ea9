package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cli"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// instead, if it is not nil, is what this process does in place of the tests.
var instead func() int

func TestMain(m *testing.M) {
	if instead != nil {
		os.Exit(instead())
	}
	testbed.Main(m, 8)
}

// An output can be read while the command writes to it.
type output struct {
	mu sync.Mutex
	b  strings.Builder
}

// A terminal is an output that passes for one.
type terminal struct{ *output }

func (terminal) Stat() (fs.FileInfo, error) {
	return fstest.MapFS{"tty": {Mode: fs.ModeDevice | fs.ModeCharDevice}}.Stat("tty")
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

// A command is one run of harken.
type command struct {
	t              *testing.T
	stdout, stderr output
	interrupt      context.CancelFunc
	done           chan struct{}
	status         int
}

// start runs harken with the words of line, followed by more. If b is not nil,
// it is the cluster.
func start(t *testing.T, b *kafkatest.Broker, line string, more ...string) *command {
	return startOn(t, b, func(o *output) io.Writer { return o }, line, more...)
}

// startOn is start for a command that writes to what device makes of its outputs.
func startOn(t *testing.T, b *kafkatest.Broker, device func(*output) io.Writer, line string, more ...string) *command {
	args := append(strings.Fields(line), more...)
	if b != nil {
		args = slices.Concat([]string{"--brokers", strings.Join(b.Addrs(), ","), "--timeout", "1m"}, args)
	}
	ctx, cancel := context.WithCancel(t.Context())
	c := &command{t: t, interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.status = cli.Run(ctx, args, device(&c.stdout), device(&c.stderr))
	}()
	t.Cleanup(func() { <-c.done })
	return c
}

// exits waits for the command's end, and checks its status and what it told
// the operator.
func (c *command) exits(status int, told ...string) *command {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(2 * time.Minute):
		c.t.Fatalf("the command has not ended:\n%s%s", &c.stdout, &c.stderr)
	}
	if c.status != status {
		c.t.Fatalf("exit status %d, want %d:\n%s%s", c.status, status, &c.stdout, &c.stderr)
	}
	expect.Text(c.t, c.stderr.String(), told...)
	return c
}

// table returns the command's output with one space between columns.
func (c *command) table() string {
	var lines []string
	for line := range strings.Lines(c.stdout.String()) {
		lines = append(lines, strings.Join(strings.Fields(line), " ")+"\n")
	}
	return strings.Join(lines, "")
}

// prints checks the whole of the command's table.
func (c *command) prints(want string) {
	c.t.Helper()
	expect.Equal(c.t, "the output", c.table(), want)
}

// doesNotTell checks that the command's notes lack a text.
func (c *command) doesNotTell(text string) *command {
	c.t.Helper()
	if strings.Contains(c.stderr.String(), text) {
		c.t.Errorf("%q is in:\n%s", text, &c.stderr)
	}
	return c
}

// objects decodes the lines that the command has printed so far.
func objects[T any](c *command) []T {
	c.t.Helper()
	var all []T
	for line := range strings.Lines(c.stdout.String()) {
		var v T
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			c.t.Fatalf("%q: %v", line, err)
		}
		all = append(all, v)
	}
	return all
}

func configFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func blanks(partition int32, n int) []kafkatest.Record {
	return kafkatest.Values(partition, make([]string, n)...)
}
