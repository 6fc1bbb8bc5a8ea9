package source

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

// These bound a file once its aliases are expanded.
const (
	maxDepth    = 64
	maxNodes    = 100_000
	maxExpanded = 4 << 20 // bytes of keys and values
)

func parseYAML(file, text string) ([]document, error) {
	loader, err := yaml.NewLoader(strings.NewReader(quoteBuildTokens(plainSpaces(text))), yaml.WithPlugin(tabindent.New()))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var documents []document
	f := flattener{file: file}
	for {
		var root yaml.Node
		if err := loader.Load(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(file, err)
		}
		d, err := f.document(&root)
		if err != nil {
			return nil, err
		}
		documents = append(documents, d)
	}
}

// layoutSpace matches where a no-break space stands for layout: at the start of
// a line, and after a colon.
var layoutSpace = regexp.MustCompile(`^[ \x{A0}-]+|:\x{A0}[ \x{A0}]*`)

// plainSpaces mends text that was pasted from a web page or joined from several
// files. YAML would take its no-break spaces and byte order marks for parts of
// keys, and the space at the end of a line for part of a block of text.
func plainSpaces(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(strings.TrimPrefix(line, "\uFEFF"), " \t\u00A0")
		if strings.Contains(line, "\u00A0") {
			lines[i] = layoutSpace.ReplaceAllStringFunc(lines[i], func(s string) string { return strings.ReplaceAll(s, "\u00A0", " ") })
		}
	}
	return strings.Join(lines, "\n")
}

var bareBuildToken = regexp.MustCompile(`(?m)^([ \t]*[\w.-]+:[ \t]+)(` + buildToken + `)([ \t]+#.*)?$`)

// quoteBuildTokens makes YAML of a file that Maven has not yet filled in.
func quoteBuildTokens(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return bareBuildToken.ReplaceAllString(text, "$1'$2'")
}

// syntaxError rewrites the library's error, leaving out any text of the file.
func syntaxError(file string, err error) error {
	var e *yaml.LoadError
	if !errors.As(err, &e) {
		return fmt.Errorf("%s: it is not valid YAML", file)
	}
	message, cure := e.Message, "check the indentation, and put a value with special characters in quotation marks"
	switch {
	case strings.HasPrefix(message, "unknown anchor"):
		message, cure = "an alias has no anchor", "put a value that begins with * in quotation marks"
	case strings.Contains(message, "indentation style"):
		cure = "indent with spaces or with tabs, and not with both"
	case strings.Contains(message, "in a YAML tag"):
		message, cure = "a tag is malformed", "put a value that begins with ! in quotation marks"
	}
	if e.Mark.Line > 0 {
		file += ":" + strconv.Itoa(e.Mark.Line)
	}
	if from := e.ContextMark.Line; from > 0 && from != e.Mark.Line {
		message += ", in what begins on line " + strconv.Itoa(from)
	}
	return fmt.Errorf("%s: it is not valid YAML: %s; %s", file, message, cure)
}

// A flattener turns the trees of one file into entries. A scalar stays the text
// that was written, so that a password such as 0123 or no is not changed.
type flattener struct {
	file         string
	entries      document
	nodes, bytes int // so far, in the whole file
}

func (f *flattener) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.file, line, fmt.Sprintf(format, args...))
}

func (f *flattener) document(root *yaml.Node) (document, error) {
	if root.Kind == yaml.DocumentNode && len(root.Content) > 0 {
		root = root.Content[0]
	}
	if root.Kind != yaml.MappingNode && root.ShortTag() != "!!null" {
		return nil, f.errorf(root.Line, `want lines of the form "key: value"; a file of key=value lines needs a name that ends in .properties`)
	}
	f.entries = nil
	err := f.add("", root.Line, root, 0)
	return f.entries, err
}

// count notes one more node, and refuses a file that has passed a limit.
func (f *flattener) count(line, depth, bytes int) error {
	f.nodes, f.bytes = f.nodes+1, f.bytes+bytes
	if depth > maxDepth || f.nodes > maxNodes || f.bytes > maxExpanded {
		return f.errorf(line, "with its aliases expanded, the file passes the limit of %d levels, %d values or %d MiB; use fewer aliases, and none inside its own anchor",
			maxDepth, maxNodes, maxExpanded>>20)
	}
	return nil
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// add adds the entries of n, whose key is path and stands on line.
func (f *flattener) add(path string, line int, n *yaml.Node, depth int) error {
	n = target(n)
	if err := f.count(line, depth, len(path)+len(n.Value)); err != nil {
		return err
	}
	e := Entry{Key: fileKey(path), Value: n.Value, file: f.file, line: line}
	switch {
	case n.Kind == yaml.MappingNode:
		return f.addMapping(path, n, depth, map[string]bool{})
	case n.Kind == yaml.SequenceNode && len(n.Content) > 0:
		for i, item := range n.Content {
			if err := f.add(path+"."+strconv.Itoa(i), item.Line, item, depth+1); err != nil {
				return err
			}
		}
		return nil
	case n.Kind == yaml.SequenceNode:
		e.Value = EmptyList
	case n.ShortTag() == "!!null":
		e.Value = ""
	case !strings.HasPrefix(n.ShortTag(), "!!") || n.Tag == "!": // as in "on-profile: !prod", which would be read as empty
		return f.errorf(line, "YAML takes a value that begins with ! for a tag; put it in quotation marks")
	}
	f.entries = append(f.entries, e)
	return nil
}

// addMapping adds the pairs of n whose keys are not taken, and then those that
// it merges in with <<.
func (f *flattener) addMapping(path string, n *yaml.Node, depth int, taken map[string]bool) error {
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value, line := target(n.Content[i]), target(n.Content[i+1]), n.Content[i].Line
		if key.Kind == yaml.SequenceNode && len(key.Content) == 1 { // Spring Boot's [a.b], without quotation marks
			key = key.Content[0]
		}
		if err := f.count(line, depth, len(key.Value)); err != nil {
			return err
		}
		switch isMerge := key.ShortTag() == "!!merge"; {
		case key.Kind != yaml.ScalarNode:
			return f.errorf(line, "a key is not plain text; put a value that begins with { in quotation marks")
		case isMerge && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case isMerge:
			merged = append(merged, value)
		case lines[key.Value] > 0:
			return f.errorf(line, "this key is also on line %d; keep one", lines[key.Value])
		case !taken[key.Value]:
			lines[key.Value], taken[key.Value] = line, true
			if err := f.add(path+"."+key.Value, line, value, depth+1); err != nil {
				return err
			}
		}
	}
	for _, other := range merged {
		if err := f.count(other.Line, depth+1, 0); err != nil {
			return err
		}
		if target(other).Kind != yaml.MappingNode {
			return f.errorf(other.Line, "<< merges only mappings; give it the alias of one")
		}
		if err := f.addMapping(path, target(other), depth+1, taken); err != nil {
			return err
		}
	}
	return nil
}
