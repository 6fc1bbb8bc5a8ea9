// Package properties reads the client.properties file that Kafka's clients and
// tools take, for use as a container's or a producer's Properties. Any
// goroutine may call its functions.
//
// The syntax is that of java.util.Properties, with allowances for files as
// people save them:
//
//   - The text may be UTF-8, Latin-1, or UTF-16 with a byte order mark, and its
//     lines may end in LF, CRLF or CR.
//   - Space at the end of a line is dropped, also after the backslash that
//     continues it. Write \u0020 for a space that belongs to the value.
//   - In a setting whose name ends in .location, .file or .keytab, a Windows
//     path may be written with single backslashes.
//   - Quotation marks around a whole value are dropped, except from a password,
//     passphrase or secret, where they may be meant.
//
// As in Java, the last of two settings of one name counts, a # after a value is
// part of the value, and ${...} is not expanded. Names and values come back as
// they were written: Java's are translated, and checked, by the container or
// producer that is given them.
package properties

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/harken/harken/internal/configfile"
)

// Load reads the file at path, as [Parse] does.
func Load(path string) (map[string]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("properties: %w", err)
	}
	defer f.Close() //nolint:errcheck // only read from
	settings, err := read(f)
	if err != nil {
		if ext := strings.ToLower(filepath.Ext(path)); ext == ".yml" || ext == ".yaml" {
			return nil, fmt.Errorf("properties: %s is named as YAML, but a client.properties is wanted, "+
				"with lines such as bootstrap.servers=host:9092: %w", path, err)
		}
		return nil, fmt.Errorf("properties: %s: %w", path, err)
	}
	return settings, nil
}

// Parse reads settings from r, which may hold up to 1 MiB. The map is the
// caller's to change. An error names the line and never quotes it, since it may
// hold a credential.
func Parse(r io.Reader) (map[string]string, error) {
	settings, err := read(r)
	if err != nil {
		return nil, fmt.Errorf("properties: %w", err)
	}
	return settings, nil
}

func read(r io.Reader) (map[string]string, error) {
	text, err := configfile.Text(r)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for p, err := range configfile.Properties(text) {
		if !isSetting(p) {
			return nil, fmt.Errorf("line %d: want name=value; if it goes on from the line above, end that line with a backslash", p.Line)
		}
		if err != nil {
			return nil, err
		}
		settings[p.Name] = p.Value
	}
	return settings, nil
}

var settingName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]*$`)

// isSetting reports whether p can be a client's setting. Java takes any line for
// one. We refuse one that cannot be, such as a stray line of a private key, which
// would otherwise be quoted later as an unknown name.
func isSetting(p configfile.Property) bool {
	return settingName.MatchString(p.Name) && (!p.Bare || strings.Contains(p.Name, "."))
}
