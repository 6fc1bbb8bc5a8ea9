package display_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/harken/harken/cmd/harken/internal/display"
)

func TestText(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{display.Text(`naïve "注文" \ ok`), `naïve "注文" \ ok`},
		{display.Text("\x1b[2J\r\n\t\x7f\u009b\u202e\xff"), `\x1b[2J\r\n\t\x7f\u009b\u202e\xff`},
		{display.Block("a\r\n\tat b\x07\n", "> "), "a\n>     at b\\a"},
		{display.Shorten("注文注文", 3), "注文…"},
		{display.Shorten("注文注", 3), "注文注"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestTable(t *testing.T) {
	var b strings.Builder
	if err := display.Table(&b, [][]string{{"KEY", "LAG"}, {"a\tb", ""}}); err != nil || b.String() != "KEY   LAG\na\\tb  -\n" {
		t.Errorf("got %q, %v", b.String(), err)
	}
}

func TestBytesKeepNullEmptyAndBinaryApart(t *testing.T) {
	var b strings.Builder
	if err := display.JSON(&b, []display.Bytes{nil, {}, {0xff}, {'a'}}); err != nil || b.String() != `[null,"",{"base64":"/w=="},"a"]`+"\n" {
		t.Errorf("got %q, %v", b.String(), err)
	}
}

func FuzzNothingControlsTheTerminal(f *testing.F) {
	f.Add("\x1b]0;title\a\u009b\x7f\u2028\u202e\U000e0041\xc2\n")
	f.Add("\u009b\x7f\U000e0041")
	f.Fuzz(func(t *testing.T, s string) {
		var line strings.Builder
		if err := display.JSON(&line, s); err != nil {
			t.Fatal(err)
		}
		var back string
		if err := json.Unmarshal([]byte(line.String()), &back); err != nil || utf8.ValidString(s) && back != s {
			t.Errorf("JSON gave back %q, %v", back, err)
		}
		for _, shown := range []string{display.Text(s), strings.ReplaceAll(display.Block(s, " "), "\n ", ""), strings.TrimSuffix(line.String(), "\n")} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl) }) {
				t.Errorf("%q is shown as %q", s, shown)
			}
		}
	})
}
