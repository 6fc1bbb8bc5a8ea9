package project_test

import (
	"slices"
	"strings"
	"testing"
)

// codecs has what only each format's package may compile. The first is one that it must.
var codecs = map[string][]string{
	"avro":       {"github.com/twmb/avro", module + "/internal/registry/avroschema"},
	"protobuf":   {"google.golang.org/protobuf/", "github.com/bufbuild/", module + "/internal/registry/protoschema"},
	"jsonschema": {"github.com/santhosh-tekuri/jsonschema/"},
}

// compiled returns the first package that begins with prefix, or "".
func compiled(deps []string, prefix string) string {
	if i := slices.IndexFunc(deps, func(dep string) bool { return strings.HasPrefix(dep, prefix) }); i >= 0 {
		return deps[i]
	}
	return ""
}

// TestHandlersNeedNoCgo compiles these packages without cgo. With it, none may use it either.
func TestSchemasUseNoCgo(t *testing.T) {
	const usesCgo = `{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}`
	found := goCommand(t, []string{"CGO_ENABLED=1"}, "list", "-deps", "-f", usesCgo,
		"./listener/schema/...", "./internal/registry/...", "./cmd/harken/internal/decode")
	if found[0] != "" {
		t.Errorf("schemas would need cgo for %v", found)
	}
}

func TestAServiceWithoutSchemasCompilesNoneOfThem(t *testing.T) {
	banned := []string{module + "/listener/schema", module + "/internal/registry", "github.com/twmb/franz-go/pkg/sr", "github.com/hashicorp/golang-lru"}
	for _, prefixes := range codecs {
		banned = append(banned, prefixes...)
	}
	for _, cgo := range []string{"CGO_ENABLED=0", "CGO_ENABLED=1"} {
		deps := goCommand(t, []string{cgo}, "list", "-deps", "./container/...", "./listener", "./producer")
		for _, prefix := range banned {
			if dep := compiled(deps, prefix); dep != "" {
				t.Errorf("with %s, a service would compile in %s", cgo, dep)
			}
		}
	}
}

func TestAFormatCompilesNoOtherFormatsCodec(t *testing.T) {
	for _, pkg := range []string{"", "schematest", "avro", "protobuf", "jsonschema"} {
		deps := goCommand(t, nil, "list", "-deps", "./listener/schema/"+pkg)
		for format, prefixes := range codecs {
			if format == pkg {
				if compiled(deps, prefixes[0]) == "" {
					t.Errorf("the list of listener/schema/%s lacks its own codec: %v", pkg, deps)
				}
				continue
			}
			for _, prefix := range prefixes {
				if dep := compiled(deps, prefix); dep != "" {
					t.Errorf("listener/schema/%s would compile in %s", pkg, dep)
				}
			}
		}
	}
}
