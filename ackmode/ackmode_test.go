package ackmode_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/harken/harken/ackmode"
)

func TestSpellings(t *testing.T) {
	for name, want := range map[string]ackmode.Mode{
		"BATCH": 0, "RECORD": ackmode.Record, "TIME": ackmode.Time, "COUNT": ackmode.Count,
		"COUNT_TIME": ackmode.CountTime, "MANUAL": ackmode.Manual,
		"MANUAL_IMMEDIATE": ackmode.ManualImmediate, "AUTO": ackmode.Auto,
	} {
		if text, err := want.MarshalText(); err != nil || string(text) != name || want.String() != name {
			t.Errorf("%s is written as %q (%v) and %q", name, text, err, want)
		}
		for _, s := range []string{
			name, strings.ToLower(name), " \t" + name + "\r\n",
			strings.ReplaceAll(name, "_", "-"), strings.ReplaceAll(name, "_", ""),
		} {
			if got, err := ackmode.Parse(s); err != nil || got != want {
				t.Errorf("Parse(%q) = %v, %v; want %v", s, got, err, want)
			}
		}
	}
}

func TestUnknownNamesAreRefusedWithTheChoices(t *testing.T) {
	for _, s := range []string{"", " ", "0", "BAT_CH", "_BATCH", "COUNT__TIME", "COUNT TIME", "a\nb", strings.Repeat("x", 1<<20)} {
		m := ackmode.Manual
		err := m.UnmarshalText([]byte(s))
		if err == nil || m != ackmode.Manual {
			t.Fatalf("UnmarshalText(%.20q) = %v and left %v", s, err, m)
		}
		if text := err.Error(); !strings.Contains(text, "MANUAL_IMMEDIATE") || len(text) > 300 || strings.Contains(text, "\n") {
			t.Errorf("UnmarshalText(%.20q) = %.400q", s, text)
		}
	}
}

func TestUnknownModes(t *testing.T) {
	for _, m := range []ackmode.Mode{-1, ackmode.Auto + 1} {
		if _, err := m.MarshalText(); err == nil || m.String() != fmt.Sprintf("Mode(%d)", int(m)) {
			t.Errorf("%v: MarshalText returned %v", m, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(" manual-Immediate ")
	f.Add("counttime")
	f.Fuzz(func(t *testing.T, s string) {
		m, err := ackmode.Parse(s)
		bare := strings.NewReplacer("_", "", "-", "").Replace
		if err == nil && !strings.EqualFold(bare(strings.TrimSpace(s)), bare(m.String())) {
			t.Errorf("Parse(%q) = %v", s, m)
		}
	})
}

func ExampleMode_UnmarshalText() {
	var settings struct{ AckMode ackmode.Mode }
	err := json.Unmarshal([]byte(`{"ackMode": "manual-immediate"}`), &settings)
	fmt.Println(settings.AckMode, err)
	// Output: MANUAL_IMMEDIATE <nil>
}
