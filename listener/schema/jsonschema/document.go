package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	validator "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/harken/harken/internal/registry"
)

// location is where a schema without an $id is taken to be. No reference has such a name.
const location = "registry:///.root"

// The validator's work grows with the square of a value's depth, and with a number's
// digits and exponent.
const maxDepth, maxDigits = 100, 1_000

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
	// Of id.json and bank/id.json, the longer that fits is meant.
	longest, text := "", ""
	for _, imported := range all {
		name, _, _ := strings.Cut(imported.Name, "#")
		if name = strings.TrimLeft(name, "./"); len(name) > len(longest) && strings.HasSuffix("/"+address, "/"+name) {
			longest, text = name, imported.Text
		}
	}
	if longest == "" {
		return nil, errors.New("it is not one of the schema's references in the registry")
	}
	return validator.UnmarshalJSON(strings.NewReader(text))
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
	if err := checkSize(value, 0); err != nil {
		return err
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

// checkSize refuses a value that would cost far more to validate than its bytes suggest.
func checkSize(value any, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("it is nested over %d deep, which is the limit for validation", maxDepth)
	}
	switch value := value.(type) {
	case []any:
		for _, inner := range value {
			if err := checkSize(inner, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, inner := range value {
			if err := checkSize(inner, depth+1); err != nil {
				return err
			}
		}
	case json.Number:
		exponent := 0
		if i := strings.IndexAny(string(value), "eE"); i >= 0 {
			exponent, _ = strconv.Atoi(string(value[i+1:])) // which stops at the limits of int
		}
		if len(value) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
			return fmt.Errorf("it has a number of over %d digits, which is the limit for validation", maxDigits)
		}
	}
	return nil
}
