package properties

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// space includes the no-break space of text pasted from a web page, and the
// byte order mark, which is not only at the start when files were joined.
const space = " \t\f\u00A0" + byteOrderMark

func parse(text string) (map[string]string, error) {
	settings := map[string]string{}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		line, number := strings.Trim(lines[i], space), i+1
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		name, part, ok := cutName(line)
		if !ok {
			return nil, fmt.Errorf("line %d: want name=value; if it goes on from the line above, end that line with a backslash", number)
		}
		if isWindowsPath(name, part) {
			settings[name] = unquote(name, part)
			continue
		}
		var value strings.Builder
		for continues(part) {
			value.WriteString(part[:len(part)-1])
			part = ""
			if i++; i < len(lines) {
				part = strings.Trim(lines[i], space)
			}
		}
		value.WriteString(part)
		var err error
		if settings[name], err = unescape(unquote(name, strings.TrimRight(value.String(), space))); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return settings, nil
}

var settingName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]*$`)

// cutName splits a line at its separator. Java takes any line for a setting. We
// refuse one that cannot be, such as a stray line of a private key, which would
// otherwise be quoted later as an unknown name.
func cutName(line string) (name, value string, ok bool) {
	end := strings.IndexAny(line, "=:"+space)
	if end < 0 {
		return line, "", settingName.MatchString(line) && strings.Contains(line, ".")
	}
	name, value = line[:end], strings.TrimLeft(line[end:], space)
	if strings.HasPrefix(value, "=") || strings.HasPrefix(value, ":") {
		value = strings.TrimLeft(value[1:], space)
	}
	return name, value, settingName.MatchString(name)
}

// continues reports whether s ends in a backslash that is not itself escaped.
func continues(s string) bool {
	return (len(s)-len(strings.TrimRight(s, `\`)))%2 == 1
}

var (
	pathSetting = regexp.MustCompile(`\.(location|file|keytab)$`)
	// pathEscapes are those that a path written for Java may hold.
	pathEscapes = regexp.MustCompile(`\\([\\:=#! ]|u[0-9A-Fa-f]{4}|$)`)
)

// isWindowsPath reports whether value is a path whose backslashes are not escapes.
func isWindowsPath(name, value string) bool {
	return pathSetting.MatchString(name) && strings.Contains(pathEscapes.ReplaceAllString(value, ""), `\`)
}

var credential = regexp.MustCompile(`(password|passphrase|secret)$`)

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
