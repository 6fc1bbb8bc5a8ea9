package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	validator "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/harken/harken/internal/registry"
)

// location is where a schema without an $id is taken to be.
const location = "registry:///schema.json"

// A document is a JSON Schema.
type document struct {
	title    string
	compiled func() (*validator.Schema, error) // made when first needed
}

func newDocument(s *registry.Schema) *document {
	var head struct {
		Title string `json:"title"`
	}
	_ = json.Unmarshal([]byte(s.Text), &head) // a schema may also be just true or false
	return &document{head.Title, sync.OnceValues(func() (*validator.Schema, error) { return compile(s) })}
}

func compile(s *registry.Schema) (*validator.Schema, error) {
	c := validator.NewCompiler()
	c.DefaultDraft(validator.Draft7) // as Confluent's serializers do
	c.UseLoader(imports(s.Imports))
	root, err := validator.UnmarshalJSON(strings.NewReader(s.Text))
	if err == nil {
		err = c.AddResource(location, root)
	}
	if err != nil {
		return nil, err
	}
	return c.Compile(location)
}

// imports load a $ref from a schema's references in the registry, and never from a file or a host.
type imports []registry.Import

func (all imports) Load(address string) (any, error) {
	// A reference's name is the $ref as it was written, which may be relative.
	for _, imported := range all {
		if name, _, _ := strings.Cut(imported.Name, "#"); name == address || strings.HasSuffix(address, "/"+strings.TrimLeft(name, "./")) {
			return validator.UnmarshalJSON(strings.NewReader(imported.Text))
		}
	}
	return nil, errors.New("it is not one of the schema's references in the registry")
}

// validate returns an error that names a rule of the schema, and nothing of data.
func (d *document) validate(data []byte) error {
	compiled, err := d.compiled()
	if err != nil {
		return fmt.Errorf("the schema is not valid: %w", err)
	}
	value, err := validator.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return registry.Reworded(err, "it is not JSON")
	}
	err = compiled.Validate(value)
	broken, ok := errors.AsType[*validator.ValidationError](err)
	if !ok {
		return err
	}
	for len(broken.Causes) > 0 {
		broken = broken.Causes[0]
	}
	rule := append([]string{strings.TrimPrefix(broken.SchemaURL, location)}, broken.ErrorKind.KeywordPath()...)
	return registry.Reworded(err, "it breaks the schema's rule "+strings.Join(rule, "/"))
}
