package settings_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings"
	_ "github.com/harken/harken/internal/testing/testdriver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type config = container.Config

// An input is the text of a YAML file, then that of a .properties file, and an
// environment. A file without text is not written.
type input struct {
	yaml, properties string
	env              []string
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// apply loads in and applies it to configs, and returns what that logged.
func (in input) apply(t testing.TB, configs ...*config) (log string, err error) {
	t.Helper()
	var paths []string
	dir := t.TempDir()
	if in.yaml != "" {
		paths = append(paths, write(t, dir, "app.yml", in.yaml))
	}
	if in.properties != "" {
		paths = append(paths, write(t, dir, "app.properties", in.properties))
	}
	return apply(paths, in.env, configs...)
}

func apply(paths, env []string, configs ...*config) (log string, err error) {
	var b strings.Builder
	for _, c := range configs {
		c.Logger = slog.New(slog.NewTextHandler(&b, nil))
		defer func() { c.Logger = nil }()
	}
	s, err := settings.LoadWith(paths, env)
	if err == nil {
		err = s.Apply(configs...)
	}
	return b.String(), err
}

// A change says what an input makes of the code's Config.
type change struct {
	name       string
	in         input
	code, want config
	logs       string // part of the log
}

func checkChanges(t *testing.T, changes []change) {
	t.Helper()
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			log, err := c.in.apply(t, &c.code)
			if err != nil {
				t.Fatal(err)
			}
			checkConfig(t, c.code, c.want)
			if !strings.Contains(log, c.logs) || strings.Contains(log, "WARN") && c.logs == "" {
				t.Errorf("the log is %q; want %q", log, c.logs)
			}
		})
	}
}

func checkConfig(t *testing.T, got, want config) {
	t.Helper()
	for f, v := range reflect.ValueOf(got).Fields() {
		w := reflect.ValueOf(want).FieldByIndex(f.Index)
		if empty := v.Kind() == reflect.Map && v.Len()+w.Len() == 0; !empty && !reflect.DeepEqual(v.Interface(), w.Interface()) {
			t.Errorf("%s is %+v; want %+v", f.Name, v, w)
		}
	}
}

func yaml(lines ...string) input       { return input{yaml: strings.Join(lines, "\n")} }
func properties(lines ...string) input { return input{properties: strings.Join(lines, "\n")} }
func env(pairs ...string) input        { return input{env: pairs} }

func (in input) with(pairs ...string) input {
	in.env = pairs
	return in
}
