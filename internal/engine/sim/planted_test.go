//go:build planted

package sim_test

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

// Each fault replaces one piece of the engine's source, through a build
// overlay that leaves the files alone.
var faults = []struct{ name, file, right, wrong string }{
	{"commit one too far", "engine/commit.go", "Offset: at.Offset, Epoch: at.Epoch}", "Offset: at.Offset + 1, Epoch: client.None}"},
	{"commit what was polled", "engine/commit.go", "cut(p.r.ledger.Safe())", "cut(p.r.ledger.End())"},
	{"commit after a partition is lost", "engine/partition.go", "e.withdrawCommits(now)", "_ = now"},
	{"forget the offsets of a failed commit", "engine/commit.go", "\t\t\te.touch(part.p)\n", ""},
	{"send a commit that changes nothing", "engine/commit.go", "same := g.certain &&", "same := false &&"},
	{"skip the last commit of a revoke", "engine/handover.go", "t := e.request(now); t != 0", "t := ticket(0); t != 0"},
	{"revoke without waiting for calls", "engine/handover.go", "!slices.ContainsFunc(h.parts, e.isBusy)", "true"},
	{"revoke without waiting for acks", "engine/handover.go", "!slices.ContainsFunc(h.parts, lacksAcks)", "true"},
	{"swallow a failed dead-letter write", "engine/outcome.go", "case o.Verdict == Success:", "case o.Verdict == Success || c.Failure != nil:"},
	{"finish a manual record without its ack", "engine/outcome.go", "e.rule.manual && c.Failure == nil, t)", "false, t)"},
	{"finish the failed record of FailedAt", "engine/outcome.go", "e.settle(prefix, e.rule", "c.Records[0].Reading.ledger.Finish(c.Records[0].Offset)\ne.settle(prefix, e.rule"},
	{"recover a whole failed batch", "engine/failure.go", "if onItsOwn {", "if onItsOwn || true {"},
	{"run one key twice at once", "engine/lane.go", "key = uint64(en.seq)\n\tcase ByKey:", "key = uint64(en.seq)\n\tcase ByKey:\nkey += uint64(en.seq/8) << 8"},
	{"run a returned partition beside its old call", "engine/partition.go", "e.raise(p, lingering)", "e.lower(p, lingering)"},
	{"accept records polled before a seek", "engine/intake.go", " && !p.fetch.seeking", ""},
	{"deliver a retry record early", "engine/intake.go", "if due <= now {", "if due <= now+leastHold {"},
	{"never resume a full partition", "engine/flow.go", "e.lower(p, full)", "_ = p"},
	{"ignore MaxInFlight", "engine/flow.go", "max(e.cfg.MaxInFlight/n, e.cfg.MaxPoll)", "1000"},
	{"go on without awaiting the commit", "engine/wait.go", "!e.cfg.Async && !e.rule.background &&", "false &&"},
	{"split a batch between two transactions", "engine/outbox.go", "at, again = u.before, true", "_ = u"},
	{"mark an unfinished record as finished", "ledger/ledger.go", "from = n.offset + 1", "from = n.offset"},
}

var caught = regexp.MustCompile(`seed \d+: .*`)

func TestPlantedFaultsAreCaught(t *testing.T) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", strings.TrimPrefix(f.file, "engine/")))
			expect.NoError(t, err)
			source, err := os.ReadFile(path)
			expect.NoError(t, err)
			if n := strings.Count(string(source), f.right); n != 1 {
				t.Fatalf("%s has %q %d times; want once", f.file, f.right, n)
			}
			faulty, overlay := filepath.Join(t.TempDir(), "faulty.go"), filepath.Join(t.TempDir(), "overlay.json")
			expect.NoError(t, os.WriteFile(faulty, []byte(strings.Replace(string(source), f.right, f.wrong, 1)), 0o600))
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
