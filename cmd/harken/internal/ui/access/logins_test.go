package access_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/harken/harken/cmd/harken/internal/ui/access"
)

func TestAShortOrHashedPasswordIsRefused(t *testing.T) {
	for password, want := range map[string]string{
		strings.Repeat("é", access.MinPassword-1): "at least 16 characters",
		"$2y$05$" + strings.Repeat("a", 53):       "not a hash",
		"$apr1$salt$" + strings.Repeat("a", 22):   "not a hash",
		"{SHA}" + strings.Repeat("a", 28):         "not a hash",
	} {
		if _, err := access.ParseLogins("ann:" + password); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", password, err, want)
		}
	}
}

func FuzzParseLogins(f *testing.F) {
	const password = "0123456789:abcdef"
	for _, seed := range []string{"", "a:" + password, "\uFEFF# note\r\n\r\n a:" + password + " \r\nb:" + password, "a:short", password, "a b:" + password, strings.Repeat("a:"+password+"\n", 2)} {
		f.Add(seed)
	}
	number := regexp.MustCompile(`^line \d+: `)
	fixed := map[string]bool{}
	for _, text := range []string{"", "a", "a:b", "a:$apr1$", strings.Repeat("a:"+password+"\n", 2)} {
		_, err := access.ParseLogins(text)
		fixed[number.ReplaceAllString(err.Error(), "")] = true
	}
	f.Fuzz(func(t *testing.T, text string) {
		logins, err := access.ParseLogins(text)
		if err != nil {
			if !fixed[number.ReplaceAllString(err.Error(), "")] {
				t.Errorf("the error depends on the file's text: %v", err)
			}
			return
		}
		accepted := 0
		for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
			name, password, _ := strings.Cut(strings.TrimSpace(line), ":")
			if logins.Accept(name, password) && len(password) >= access.MinPassword {
				accepted++
			}
			if logins.Accept(name, "") || logins.Accept(name, password+" ") || logins.Accept("", password) {
				t.Errorf("a wrong login is accepted for %q", line)
			}
		}
		if accepted == 0 || accepted != len(logins) {
			t.Errorf("%d of %d logins are accepted", accepted, len(logins))
		}
	})
}
