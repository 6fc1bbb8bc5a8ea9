package source

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/harken/harken/internal/configfile"
)

const maxKeyLength = 1024

// A parser returns the documents in the text of a file. Its errors begin with
// the file's name.
type parser func(file, text string) ([]document, error)

var parsers = map[string]parser{".yml": parseYAML, ".yaml": parseYAML, ".properties": parseProperties}

func readFile(path string) ([]document, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read from
	p, ok := parsers[strings.ToLower(filepath.Ext(path))]
	if !ok {
		return nil, fmt.Errorf("%s: its name does not say what it holds; want a file that ends in .yml, .yaml or .properties", path)
	}
	return parse(path, f, p)
}

func parse(file string, r io.Reader, p parser) ([]document, error) {
	text, err := configfile.Text(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	documents, err := p(file, text)
	if err != nil {
		return nil, err
	}
	for i, d := range documents {
		for _, e := range d {
			if len(e.Key.path) > maxKeyLength {
				return nil, fmt.Errorf("%s:%d: a key is longer than the limit of %d bytes", file, e.line, maxKeyLength)
			}
		}
		documents[i] = joinLists(d)
	}
	return documents, nil
}

func parseProperties(file, text string) ([]document, error) {
	documents, current := []document{nil}, 0
	for p, err := range configfile.Properties(text) {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if (p.Name == "spring" || p.Name == "harken") && p.Value == "" {
			return nil, fmt.Errorf("%s:%d: this looks like YAML; give the file a name that ends in .yml", file, p.Line)
		}
		if p.Document != current {
			documents, current = append(documents, nil), p.Document
		}
		last := &documents[len(documents)-1]
		*last = append(*last, Entry{Key: fileKey(p.Name), Value: p.Value, file: file, line: p.Line})
	}
	return documents, nil
}
