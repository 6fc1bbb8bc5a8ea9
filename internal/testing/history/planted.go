package history

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
)

var caught = regexp.MustCompile(`seed \d+: .*`)

// CheckPlanted fails the test unless the package's histories catch each fault. A fault is
// a name, a file below dir, a piece of that file, and what replaces the piece. It is
// planted through a build overlay, which leaves the file alone.
func CheckPlanted(t *testing.T, dir string, faults [][4]string) {
	for _, f := range faults {
		name, file, right, wrong := f[0], f[1], f[2], f[3]
		t.Run(name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join(dir, file))
			expect.NoError(t, err)
			source, err := os.ReadFile(path)
			expect.NoError(t, err)
			if n := strings.Count(string(source), right); n != 1 {
				t.Fatalf("%s has %q %d times; want once", file, right, n)
			}
			faulty, overlay := filepath.Join(t.TempDir(), "faulty.go"), filepath.Join(t.TempDir(), "overlay.json")
			expect.NoError(t, os.WriteFile(faulty, []byte(strings.Replace(string(source), right, wrong, 1)), 0o600))
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: faulty}})
			expect.NoError(t, err)
			expect.NoError(t, os.WriteFile(overlay, replace, 0o600))

			out, _ := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "TestHistories", ".", "-histories", "50000").CombinedOutput()
			if !caught.Match(out) {
				t.Fatalf("no history broke a promise:\n%s", out)
			}
			t.Logf("%s", caught.Find(out))
		})
	}
}
