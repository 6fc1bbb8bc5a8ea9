package project_test

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/harken/harken/container"
)

// files returns the text of the repository's files with an extension, by path.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == ".git" || d.Name() == "testdata") {
			return filepath.SkipDir
		}
		if err == nil && filepath.Ext(path) == ext {
			texts[path] = read(t, path)
		}
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("no %s files: %v", ext, err)
	}
	return texts
}

var (
	goBlock     = regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	inline      = regexp.MustCompile("`[^`\n]+`") // where f[T](x) is no link
	link        = regexp.MustCompile(`\]\(([^)\s:#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*?)\r?$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Go in the docs is an excerpt of a file that the build compiles, so it cannot go stale.
func TestGoInTheDocsIsCompiled(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, squeeze(text))
	}
	blocks := 0
	for path, text := range files(t, ".md") {
		for _, m := range goBlock.FindAllStringSubmatch(text, -1) {
			blocks++
			if code := squeeze(m[1]); !slices.ContainsFunc(sources, func(s string) bool { return strings.Contains(s, code) }) {
				t.Errorf("%s has Go that is in no .go file:\n%s", path, m[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("found no Go in the docs")
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for path, text := range pages {
		for _, m := range link.FindAllStringSubmatch(inline.ReplaceAllString(goBlock.ReplaceAllString(text, ""), ""), -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(m[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, m[1], err)
			} else if m[2] != "" && !slices.Contains(anchors(pages[target]), m[2]) {
				t.Errorf("%s links to %s#%s, which has no such heading", path, m[1], m[2])
			}
		}
	}
}

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	for _, m := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}

func TestEverySettingIsInTheManual(t *testing.T) {
	page := read(t, root+"/docs/settings.md")
	for f := range reflect.TypeFor[container.Config]().Fields() {
		if !strings.Contains(page, "`"+f.Name+"`") {
			t.Errorf("docs/settings.md lacks %s", f.Name)
		}
	}
}

func TestEveryExampleHasATestThatRunsIt(t *testing.T) {
	for _, line := range goCommand(t, nil, "list", "-f", `{{if eq .Name "main"}}{{.Dir}}{{end}}`, "./examples/...") {
		if tests, _ := filepath.Glob(filepath.Join(line, "*_test.go")); line != "" && tests == nil {
			t.Errorf("%s has no test", line)
		}
	}
}

var exampleFunc = regexp.MustCompile(`(?ms)^func (Example\w*)\(\) \{$(.*?)^\}`)

// One that needs a server has no output to compare, and a test beside it calls it.
func TestEveryExampleFunctionRuns(t *testing.T) {
	sources, examples := files(t, ".go"), 0
	for path, text := range sources {
		for _, m := range exampleFunc.FindAllStringSubmatch(text, -1) {
			examples++
			runs := strings.Contains(m[2], "// Output:") || strings.Contains(m[2], "// Unordered output:")
			for other, text := range sources {
				runs = runs || filepath.Dir(other) == filepath.Dir(path) && strings.Contains(text, "\t"+m[1]+"()\n")
			}
			if !runs {
				t.Errorf("%s: %s has no output comment, and no test calls it", path, m[1])
			}
		}
	}
	if examples == 0 {
		t.Error("found no Example")
	}
}
