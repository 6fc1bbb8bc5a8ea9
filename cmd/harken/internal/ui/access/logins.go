package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	// MinPassword is the fewest characters in a password. Guesses are not slowed, so it must be long.
	MinPassword = 16
	maxFile     = 64 << 10
)

var loginName = regexp.MustCompile(`^[\pL\pN._@-]{1,60}$`)

// hashed matches what htpasswd writes. Taken for a password, a hash would let in whoever has seen it.
var hashed = regexp.MustCompile(`^(\$(apr1|2[abxy]|[156])\$|\{SHA\})`)

// Logins are the digests of passwords, by name.
type Logins map[string][sha256.Size]byte

// LoadLogins reads a file for [ParseLogins].
func LoadLogins(path string) (Logins, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFile {
		return nil, fmt.Errorf("%s has more than %d bytes, which is the limit", path, maxFile)
	}
	logins, err := ParseLogins(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return logins, nil
}

// ParseLogins reads lines of name:password, and passes over empty ones and those that begin
// with #. Its errors quote nothing, since any part of a line may be a password.
func ParseLogins(text string) (Logins, error) {
	logins, number := Logins{}, 0
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, password, ok := strings.Cut(line, ":")
		switch _, taken := logins[name]; {
		case !ok || !loginName.MatchString(name):
			return nil, fmt.Errorf("line %d: want name:password, with a name of up to 60 letters, digits and ._@-", number)
		case hashed.MatchString(password):
			return nil, fmt.Errorf("line %d: want the password itself, and not a hash from htpasswd", number)
		case utf8.RuneCountInString(password) < MinPassword:
			return nil, fmt.Errorf("line %d: a password needs at least %d characters; 'openssl rand -hex 16' makes one", number, MinPassword)
		case taken:
			return nil, fmt.Errorf("line %d: an earlier line has the same name", number)
		}
		logins[name] = sha256.Sum256([]byte(password))
	}
	if len(logins) == 0 {
		return nil, errors.New("there is no login; add a line of name:password")
	}
	return logins, nil
}

// Accept reports whether a name has this password.
func (l Logins) Accept(name, password string) bool {
	want, known := l[name]
	got := sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && known
}
