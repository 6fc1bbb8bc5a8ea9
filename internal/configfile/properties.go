package configfile

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// space includes the no-break space of text pasted from a web page, and the
// byte order mark, which is not only at the start when files were joined.
const space = " \t\f\u00A0" + byteOrderMark

// A Property is one setting of a .properties file.
type Property struct {
	Name, Value string
	Line        int  // where it begins, from 1
	Bare        bool // the line has a name and nothing else
	Document    int  // how many of Spring Boot's separators, #---, come before it
}

// Properties yields the settings in text, in order. It ends after an error.
func Properties(text string) iter.Seq2[Property, error] {
	return func(yield func(Property, error) bool) {
		lines, documents := strings.Split(text, "\n"), separators{}
		for i := 0; i < len(lines); i++ {
			line := strings.Trim(lines[i], space)
			if documents.see(lines[i]); line == "" || isComment(line) {
				continue
			}
			p := Property{Line: i + 1, Document: documents.count}
			var first string
			p.Name, first, p.Bare = cutName(line)
			value, used, err := readValue(p.Name, first, lines[i+1:])
			if err != nil {
				yield(p, fmt.Errorf("line %d: %w", p.Line, err))
				return
			}
			if p.Value, i = value, i+used; !yield(p, nil) {
				return
			}
		}
	}
}

func isComment(line string) bool { return line[0] == '#' || line[0] == '!' }

// separators counts the lines that begin a document. To Spring Boot, #--- is only a
// comment if it is indented, directly follows a comment with the same mark, or has any
// comment between it and the next setting.
type separators struct {
	count   int
	pending bool // one has been seen, and no comment or setting since
	mark    byte // of the comment on the line before, or 0
}

func (s *separators) see(written string) {
	switch line := strings.Trim(written, space); {
	case line == "":
		s.mark = 0
	case !isComment(line):
		if s.pending {
			s.count++
		}
		s.pending, s.mark = false, 0
	case line[1:] == "---" && line[0] != s.mark && strings.HasPrefix(strings.TrimPrefix(written, byteOrderMark), line):
		s.pending = true
	default:
		s.pending, s.mark = false, line[0]
	}
}

// cutName splits a line at its separator.
func cutName(line string) (name, value string, bare bool) {
	end := strings.IndexAny(line, "=:"+space)
	if end < 0 {
		return line, "", true
	}
	name, value = line[:end], strings.TrimLeft(line[end:], space)
	if strings.HasPrefix(value, "=") || strings.HasPrefix(value, ":") {
		value = strings.TrimLeft(value[1:], space)
	}
	return name, value, false
}

// readValue returns the value that begins with part, and how many of the
// following lines continue it.
func readValue(name, part string, following []string) (value string, used int, err error) {
	if isWindowsPath(name, part) {
		return unquote(name, part), 0, nil
	}
	var b strings.Builder
	for ; continues(part); used++ {
		b.WriteString(part[:len(part)-1])
		part = ""
		if used < len(following) {
			part = strings.Trim(following[used], space)
		}
	}
	b.WriteString(part)
	value, err = unescape(unquote(name, strings.TrimRight(b.String(), space)))
	return value, used, err
}

// continues reports whether s ends in a backslash that is not itself escaped.
func continues(s string) bool {
	return (len(s)-len(strings.TrimRight(s, `\`)))%2 == 1
}

var (
	pathSetting = regexp.MustCompile(`([._-]location|Location|\.file|\.keytab)\]?$`)
	// pathEscapes are those that a path written for Java may hold.
	pathEscapes = regexp.MustCompile(`\\([\\:=#! ]|u[0-9A-Fa-f]{4}|$)`)
)

// isWindowsPath reports whether value is a path whose backslashes are not escapes.
func isWindowsPath(name, value string) bool {
	return pathSetting.MatchString(name) && strings.Contains(pathEscapes.ReplaceAllString(value, ""), `\`)
}

var credential = regexp.MustCompile(`(?i)(password|passphrase|secret)\]?$`)

// unquote drops quotation marks around a whole value. Java keeps them, but only
// in a credential could they be meant.
func unquote(name, value string) string {
	n := len(value)
	if n < 2 || value[0] != value[n-1] || value[0] != '"' && value[0] != '\'' || credential.MatchString(name) {
		return value
	}
	return value[1 : n-1]
}

var errUnicodeEscape = errors.New(`\u is not followed by four hexadecimal digits; write a backslash as \\`)

func unescape(s string) (string, error) {
	var units []uint16 // a pair of \u escapes may make one character
	runes := []rune(s)
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		if r == '\\' && i+1 < len(runes) {
			i++
			r = runes[i]
			if r == 'u' {
				digits := string(runes[i+1 : min(i+5, len(runes))])
				unit, err := strconv.ParseUint(digits, 16, 16)
				if err != nil || len(digits) != 4 {
					return "", errUnicodeEscape
				}
				units = append(units, uint16(unit))
				i += 4
				continue
			}
			if n := strings.IndexRune("tnrf", r); n >= 0 {
				r = rune("\t\n\r\f"[n])
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), nil
}
