//go:build upgrade

package upgrade_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

const (
	released = "fa9157a"
	module   = "github.com/harken/harken"
)

// drivers has the setting that builds each in. The first release has only librdkafka.
var drivers = map[string]string{"librdkafka": "CGO_ENABLED=1", "franz": "CGO_ENABLED=0"}

func TestMain(m *testing.M) { testbed.Main(m, 4) }

func TestExamples(t *testing.T) {
	service := shell{dir: filepath.Join(checkOut(t), "examples")}
	// These import internal packages, so their programs are run instead.
	for _, test := range []string{"ledger/ledger_test.go", "quickstart/main_test.go", "sink/main_test.go"} {
		expect.NoError(t, os.Remove(filepath.Join(service.dir, test)))
	}
	service.run(t, "go", "mod", "init", "example.com/service")
	service.run(t, "go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+abs(t, "../.."))
	service.run(t, "go", "mod", "tidy")

	for driver, cgo := range drivers {
		t.Run(driver, func(t *testing.T) {
			service := shell{service.dir, []string{cgo}}
			t.Log(service.run(t, "go", "test", "-count=1", "./..."))
			expect.Text(t, service.run(t, "go", "run", "./quickstart"), `@4: order 5, "cake"`, "stopped cleanly")
			expect.Text(t, service.run(t, "go", "run", "./sink"), "wrote offsets 0 to 2", "committed 7")
			expect.Text(t, service.run(t, "go", "run", "./ledger", "-postgres", server(t, postgresEnv)),
				"books     1124250 cents", "travel    1126500 cents", "3002 records, 2 dead letters")
		})
	}
}

func TestUpgrade(t *testing.T) {
	old := build(t, "old", checkOut(t), drivers["librdkafka"])
	for driver, cgo := range drivers {
		current := build(t, "new", abs(t, "../.."), cgo)
		for name, test := range map[string]func(*scene){
			"marks": marks, "marks going back": marksGoingBack, "retry records": retryRecords, "dead letters": deadLetters,
			"offset rows": offsetRows, "roll": rollWithDefaults, "roll with pgstore": rollWithPgstore,
		} {
			t.Run(driver+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(newScene(t, old, current))
			})
		}
	}
}

// checkOut returns a directory that holds the first release.
func checkOut(t *testing.T) string {
	dir := t.TempDir()
	shell{dir: "../.."}.run(t, "git", "archive", "-o", filepath.Join(dir, "release.tar"), released)
	shell{dir: dir}.run(t, "tar", "xf", "release.tar")
	return dir
}

// A release is the paths of two programs that were built on one module.
type release struct{ name, pod, harken string }

func build(t *testing.T, name, moduleDir, cgo string) release {
	bin := t.TempDir()
	r := release{name, filepath.Join(bin, "pod"), filepath.Join(bin, "harken")}
	in := shell{moduleDir, []string{cgo}}
	// The imports of a file that is named on its own come from the directory's module.
	in.run(t, "go", "build", "-o", r.pod, abs(t, "testdata/pod/main.go"))
	in.run(t, "go", "build", "-o", r.harken, "./cmd/harken")
	return r
}

type shell struct {
	dir string
	env []string
}

// run returns the standard output of a command, which must succeed.
func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	cmd.Env = append(append(cmd.Environ(), "GOWORK=off"), s.env...)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func abs(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	expect.NoError(t, err)
	return path
}
