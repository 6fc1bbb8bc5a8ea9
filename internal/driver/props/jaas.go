package props

import (
	"errors"
	"slices"
	"strings"
)

// A jaasEntry is one login module with its options.
type jaasEntry struct {
	module  string
	options map[string]string
}

// parseJAAS reads `module flag name=value ... ;`. The semicolon may be missing.
// Any part of the text may be a secret, so its errors quote none.
func parseJAAS(text string) (jaasEntry, error) {
	tokens, err := scanJAAS(text)
	if err != nil {
		return jaasEntry{}, err
	}
	if end := slices.Index(tokens, jaasSemicolon); end >= 0 {
		if end != len(tokens)-1 {
			return jaasEntry{}, errors.New("text follows the first semicolon, but a client has one login module")
		}
		tokens = tokens[:end]
	}
	flags := []string{"required", "requisite", "sufficient", "optional"}
	if len(tokens) < 2 || tokens[0].mark || !slices.Contains(flags, strings.ToLower(tokens[1].text)) {
		return jaasEntry{}, errors.New(`it does not begin with a login module and the word "required"`)
	}
	entry := jaasEntry{module: tokens[0].text, options: map[string]string{}}
	for option := range slices.Chunk(tokens[2:], 3) {
		if len(option) < 3 || option[0].mark || option[1] != jaasEquals || option[2].mark {
			return jaasEntry{}, errors.New(`an option is not written as name="value"`)
		}
		entry.options[option[0].text] = option[2].text
	}
	return entry, nil
}

// A jaasToken is a word, the inside of a quoted string, or a mark.
type jaasToken struct {
	text string
	mark bool
}

var (
	jaasEquals    = jaasToken{"=", true}
	jaasSemicolon = jaasToken{";", true}
)

const jaasSpace = " \t\r\n\f"

func scanJAAS(s string) ([]jaasToken, error) {
	var tokens []jaasToken
	for {
		s = strings.TrimLeft(s, jaasSpace)
		var ok bool
		switch {
		case s == "":
			return tokens, nil
		case strings.HasPrefix(s, "//"):
			_, s, _ = strings.Cut(s, "\n")
		case strings.HasPrefix(s, "/*"):
			if _, s, ok = strings.Cut(s[2:], "*/"); !ok {
				return nil, errors.New("a comment is not closed")
			}
		case s[0] == '=' || s[0] == ';':
			tokens, s = append(tokens, jaasToken{s[:1], true}), s[1:]
		case s[0] == '"' || s[0] == '\'':
			var text string
			if text, s, ok = cutQuoted(s); !ok {
				return nil, errors.New("a quotation mark is not closed")
			}
			tokens = append(tokens, jaasToken{text: text})
		case strings.HasPrefix(s, "“") || strings.HasPrefix(s, "”") || strings.HasPrefix(s, "‘"):
			return nil, errors.New("it has typographic quotation marks in place of plain ones")
		default:
			end := strings.IndexAny(s, jaasSpace+`=;"'`)
			if end < 0 {
				end = len(s)
			}
			tokens, s = append(tokens, jaasToken{text: s[:end]}), s[end:]
		}
	}
}

// cutQuoted reads the string that s begins with, and undoes its escapes as
// java.io.StreamTokenizer does, with which Kafka reads it.
func cutQuoted(s string) (text, rest string, ok bool) {
	var b strings.Builder
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case c == s[0]:
			return b.String(), s[i+1:], true
		case c != '\\' || i+1 == len(s):
			b.WriteByte(c)
		case isOctal(s[i+1]):
			digits := 3
			if s[i+1] > '3' {
				digits = 2
			}
			var r rune
			for ; digits > 0 && i+1 < len(s) && isOctal(s[i+1]); digits-- {
				i++
				r = r*8 + rune(s[i]-'0')
			}
			b.WriteRune(r)
		default:
			i++
			if n := strings.IndexByte("abfnrtv", s[i]); n >= 0 {
				b.WriteByte("\a\b\f\n\r\t\v"[n])
			} else {
				b.WriteByte(s[i])
			}
		}
	}
	return "", "", false
}

func isOctal(c byte) bool { return '0' <= c && c <= '7' }
