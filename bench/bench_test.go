package main

import (
	"context"
	"encoding/xml"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	becomeChild()
	goleak.VerifyTestMain(m)
}

// bench runs the command, and returns what it printed.
func bench(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), args, &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// TestSmoke runs all that needs neither Java nor PostgreSQL, at a size where
// only the checks on each run mean anything.
func TestSmoke(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each child lingers for a second
	root := t.TempDir()
	stored, page := filepath.Join(root, "results.json"), filepath.Join(root, "docs", "performance.md")
	if err := os.Mkdir(filepath.Dir(page), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(page, []byte("above\n"+beginMarker+"stale\n"+endMarker+"below\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	names := slices.DeleteFunc(scenarioNames(), func(s string) bool { return s == "pgstore" || s == "replay" })
	tiny := []string{"-kfake", "-spring=false", "-size", "0.002", "-json", stored}
	bench(t, append(tiny, "-rounds", "1", "-scenarios", strings.Join(names, ","))...)
	// One driver spares a build of everything without cgo.
	bench(t, append(tiny, "-scenarios", "replay", "-driver", "librdkafka")...)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	out := bench(t, "-kfake", "-size", "0.002", "-rounds", "1", "-scenarios", "keys", "-driver", "franz-go", "-baseline", self)
	if !strings.Contains(out, "against the baseline | franz-go |") || strings.Contains(out, "librdkafka") {
		t.Errorf("one driver beside a baseline printed:\n%s", out)
	}
	if out := bench(t, append(tiny, "-rounds", "2", "-scenarios", "idle")...); strings.Contains(out, "| default |") {
		t.Errorf("a run of idle alone printed another scenario:\n%s", out)
	}

	rs, err := loadResults(stored)
	if err != nil {
		t.Fatal(err)
	}
	if len(rs["idle"].Rounds) != 2 || len(rs["default"].Rounds) != 1 {
		t.Errorf("stored %d rounds of idle and %d of default, want 2 and 1", len(rs["idle"].Rounds), len(rs["default"].Rounds))
	}
	for _, target := range targets {
		// So short a run may have no CPU sample.
		leftOut := target.scenario == "pgstore" || target.scenario == "telemetry" || strings.HasSuffix(target.text, "Spring") ||
			strings.HasSuffix(target.text, "baseline") || target.scenario == "replay" && target.driver == franzGo ||
			strings.HasPrefix(target.text, "Bytes") && runtime.GOOS != "linux"
		if f := target.measure(rs[target.scenario].Rounds); !leftOut && (f.rounds == 0 || math.IsNaN(f.value) || math.IsInf(f.value, 0)) {
			t.Errorf("%s: %+v", target.text, f)
		}
	}
	for _, name := range []string{on(franzGo), on(librdkafka), franzLoop, tuned} {
		if ratio := rs["default"].Rounds[0][name].fetchRatio(); runtime.GOOS == "linux" && !(ratio >= 1 && ratio < 2) {
			t.Errorf("%s read a small topic once, but fetched %.2f times its size", name, ratio)
		}
	}

	bench(t, "-scenarios", "none", "-json", stored, "-docs", "-root", root)
	text := read(t, page)
	if !strings.HasPrefix(text, "above\n") || !strings.HasSuffix(text, "below\n") || strings.Contains(text, "stale") ||
		!strings.Contains(text, "| default | franz-go |") || !strings.Contains(text, "not run") {
		t.Errorf("the page is now:\n%s", text)
	}
	var image struct {
		Bars []struct{} `xml:"path"`
	}
	if err := xml.Unmarshal([]byte(read(t, filepath.Join(root, "docs", "performance.svg"))), &image); err != nil || len(image.Bars) == 0 {
		t.Errorf("the chart has %d bars: %v", len(image.Bars), err)
	}
}

func TestVerifyCatchesBadRuns(t *testing.T) {
	handling := func(offsets ...int64) (r result) {
		for _, o := range offsets {
			r.Handled++
			r.Checksum += fingerprint(1, o)
		}
		return r
	}
	for name, c := range map[string]struct {
		result    result
		committed map[int32]int64
		ok        bool
	}{
		"good":                   {handling(2, 0, 1), map[int32]int64{0: -1, 1: 3}, true},
		"stopped early":          {handling(0, 1), map[int32]int64{1: 2}, false},
		"not committed":          {handling(0, 1, 2), map[int32]int64{1: 2}, false},
		"repeated":               {handling(0, 1, 1, 2), map[int32]int64{1: 3}, false},
		"one lost, one repeated": {handling(0, 2, 2), map[int32]int64{1: 3}, false},
		"another partition":      {handling(0, 1, 2), map[int32]int64{0: 3}, false},
	} {
		if err := verify(job{Records: 3}, c.result, c.committed); (err == nil) != c.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRatiosAreTakenWithinRounds(t *testing.T) {
	rates := func(a, b int64) round {
		return round{"a": {Handled: a, Elapsed: time.Second}, "b": {Handled: b, Elapsed: time.Second}}
	}
	got := speed("a", "b")([]round{rates(10, 20), rates(400, 100), rates(30, 10), {"a": {}}})
	if want := (figure{3, 0.5, 4, 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMissedTargetsAreShownForTheirDriver(t *testing.T) {
	fetching := func(bytes int64) result { return result{Handled: 1, Elapsed: time.Second, Fetched: bytes, Stored: 100} }
	rs := results{
		"retry":   {Rounds: []round{{on(franzGo): fetching(180), on(librdkafka): fetching(180)}}},
		"workers": {Rounds: []round{{on(franzGo): fetching(0)}}},
	}
	text := tables(rs, true)
	for _, want := range []string{
		"20 s | franz-go | 1.80× |  | 1 | at most 1.5× | **missed** |",
		"20 s | librdkafka | 1.80× |  | 1 | at most 2× | met |",
		"workers by key | franz-go | | | | at most 1.5× | not run |", // bytes that were not counted
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if image := chart(rs); strings.Count(image, "Missed on") != 1 || !strings.Contains(image, "Missed on franz-go") {
		t.Errorf("the chart is:\n%s", image)
	}
}

func TestTelemetryNeedsEnoughSamples(t *testing.T) {
	for _, c := range []struct {
		hits, samples int64
		met           bool
	}{{0, 50, false}, {0, 1000, true}, {5, 1000, true}, {15, 1000, false}} {
		f := telemetryShare("a")([]round{{"a": {Samples: c.samples, TelemetrySamples: c.hits}}})
		if surelyUnder(2).met(f) != c.met {
			t.Errorf("%d of %d samples: %+v", c.hits, c.samples, f)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-scenarios fast":                   "unknown scenario",
		"-size 0":                           "-size",
		"-driver sarama":                    "unknown driver",
		"-driver franz-go -scenarios scale": "does not run on franz-go",
		"-cpuprofile cpu -scenarios keys":   "one driver",
		"-baseline ./missing":               "-baseline",
		"-rounds -1":                        "-rounds",
		"-docs":                             "need -json",
		"-cpuprofile cpu":                   "one scenario",
		"-kfake -brokers x:1":               "not both",
		"default":                           "unexpected argument",
	} {
		ctx, cancel := context.WithCancel(t.Context())
		cancel() // should a check let it through, nothing is run
		if err := run(ctx, strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
