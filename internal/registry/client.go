// Package registry is what the formats of listener/schema share: the client of a schema
// registry (client.go) with its cache (cache.go), Confluent's wire format (frame.go), and
// the way from a record to a value and back (decode.go, encode.go). It knows no format.
package registry

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/listener"
)

// maxReferences is the most schemas that one may refer to, directly or not.
const maxReferences = 200

// A Client talks to one registry, and remembers its answers. Any goroutine may use it.
// Its errors are a [listener.Nack], unless they say otherwise.
type Client struct {
	api   *sr.Client
	cache *cache
}

// NewClient returns a client that gives a lookup, with all its requests, so much time.
func NewClient(api *sr.Client, timeout time.Duration) *Client {
	return &Client{api, newCache(timeout)}
}

// A Schema is one that the registry holds. Its fields must not change.
type Schema struct {
	ID      uint32 // 0 if it was looked up by GUID
	GUID    string
	Version int // in its subject, if it was looked up there
	Format  sr.SchemaType
	Text    string
	// Imports are the schemas that it refers to, directly or not, each after its own.
	Imports []Import

	compiled sync.Map // see [compile]
}

// An Import is a schema that another refers to by a name.
type Import struct{ Name, Text string }

// ErrUnknown is in the error for an id that the registry does not have. That is no Nack.
var ErrUnknown = errors.New("the registry has no such schema")

// OfRecord returns the schema that a part of r names with id. Each of a registry's contexts
// counts its ids from 1, and the registry picks the one in which the topic's subject has id.
func (c *Client) OfRecord(ctx context.Context, r *listener.Record, part Part, id ID) (*Schema, error) {
	origin, _ := r.Origin()
	if id.IsGUID || origin.Topic == "" {
		return c.byID(ctx, id, "")
	}
	return c.byID(ctx, id, topicName.subject(origin.Topic, part, ""))
}

func (c *Client) byID(ctx context.Context, id ID, subject string) (*Schema, error) {
	if !id.Valid() {
		return nil, fmt.Errorf("schema %v: %w", id, ErrUnknown)
	}
	what := "schema " + id.String()
	return c.cache.getKeyed(ctx, what+" "+subject, what, func(ctx context.Context) (*Schema, error) {
		found := sr.SubjectSchema{ID: int(id.Number)}
		path := "/schemas/ids/"
		if id.IsGUID {
			path = "/schemas/guids/"
		}
		err := c.api.Do(sr.WithParams(ctx, sr.Subject(subject)), http.MethodGet, path+id.String(), nil, &found)
		// The subject is a guess, which may be missing or forbidden if the writer names subjects otherwise.
		if answer, ok := errors.AsType[*sr.ResponseError](err); ok && subject != "" &&
			(answer.StatusCode == http.StatusNotFound || answer.StatusCode == http.StatusForbidden) {
			err = c.api.Do(ctx, http.MethodGet, path+id.String(), nil, &found)
		}
		// A bare 404 may come from a proxy or a wrong URL, and so says nothing of the record.
		if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.StatusCode == http.StatusNotFound && answer.ErrorCode == sr.ErrSchemaNotFound.Code {
			return nil, ErrUnknown
		}
		return c.complete(ctx, found, err)
	})
}

// Latest returns the newest version of a subject, as it was when first asked for.
func (c *Client) Latest(ctx context.Context, subject string) (*Schema, error) {
	return c.cache.get(ctx, fmt.Sprintf("subject %q", subject), func(ctx context.Context) (*Schema, error) {
		found, err := c.api.SchemaByVersion(ctx, subject, -1)
		return c.complete(ctx, found, err)
	})
}

// Find returns the version of a subject that equals s, which it first adds if register is set.
func (c *Client) Find(ctx context.Context, subject string, s sr.Schema, register bool) (*Schema, error) {
	what := fmt.Sprintf("a version of subject %q", subject)
	return c.cache.getKeyed(ctx, fmt.Sprint(what, register, s.Type, s.References, s.Schema), what, func(ctx context.Context) (*Schema, error) {
		if register {
			if _, err := c.api.RegisterSchema(ctx, subject, s, -1, -1); err != nil {
				return nil, explain(err)
			}
		}
		found, err := c.api.LookupSchema(ctx, subject, s)
		if answer, ok := errors.AsType[*sr.ResponseError](err); ok && !register && sr.IsNotFoundError(answer.ErrorCode) {
			return nil, errors.New("none equals the encoder's schema; register that, or set Encoding.Latest or Encoding.Register")
		}
		found.Schema = sr.Schema{Schema: s.Schema, Type: s.Type} // the caller has the imports already
		return c.complete(ctx, found, err)
	})
}

var errNoSchema = errors.New("the answer holds no schema; is the URL that of a schema registry?")

// complete turns the result of a request into a Schema, with its imports.
func (c *Client) complete(ctx context.Context, found sr.SubjectSchema, err error) (*Schema, error) {
	if err != nil {
		return nil, explain(err)
	}
	if found.Schema.Schema == "" {
		return nil, errNoSchema
	}
	s := &Schema{ID: uint32(found.ID), GUID: found.GUID, Version: found.Version, Format: found.Type, Text: found.Schema.Schema}
	// Records outlive the versions that they refer to, so those that are soft-deleted count.
	return s, c.addImports(sr.WithParams(ctx, sr.ShowDeleted), s, found, map[sr.SchemaReference]bool{})
}

func (c *Client) addImports(ctx context.Context, to *Schema, parent sr.SubjectSchema, seen map[sr.SchemaReference]bool) error {
	for _, ref := range parent.References {
		if ref.Subject = inContextOf(parent.Subject, ref.Subject); seen[ref] {
			continue
		}
		if seen[ref] = true; len(seen) > maxReferences {
			return fmt.Errorf("it refers to over %d schemas, which is the limit", maxReferences)
		}
		found, err := c.api.SchemaByVersion(ctx, ref.Subject, ref.Version)
		if err == nil && found.Schema.Schema == "" {
			err = errNoSchema
		}
		if err != nil {
			return fmt.Errorf("version %d of subject %q, which it refers to: %w", ref.Version, ref.Subject, explain(err))
		}
		if err := c.addImports(ctx, to, found, seen); err != nil {
			return err
		}
		to.Imports = append(to.Imports, Import{ref.Name, found.Schema.Schema})
	}
	return nil
}

// inContextOf gives subject the context of parent, as in :.staging:money, unless it has its own.
func inContextOf(parent, subject string) string {
	const mark = ":."
	if !strings.HasPrefix(parent, mark) || strings.HasPrefix(subject, mark) {
		return subject
	}
	name, _, _ := strings.Cut(parent[len(mark):], ":")
	return mark + name + ":" + subject
}

// explain adds the status and the cure to a refusal, and shortens what may be a whole page.
func explain(err error) error {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return err
	}
	cure := ""
	switch {
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		cure = "; check the login and its rights"
	case answer.StatusCode < http.StatusInternalServerError && answer.ErrorCode == 0 && answer.StatusCode != http.StatusTooManyRequests:
		cure = "; is the URL that of a schema registry?"
	}
	return fmt.Errorf("the answer is %d %s: %.200q%s", answer.StatusCode, http.StatusText(answer.StatusCode), answer.Error(), cure)
}

// id returns how a record names s.
func (s *Schema) id(asGUID bool) (ID, error) {
	if !asGUID {
		if s.ID == 0 {
			return ID{}, listener.Nack(0, errors.New("schema registry: its answer holds no id; is the URL that of a schema registry?"))
		}
		return ID{Number: s.ID}, nil
	}
	guid, err := hex.DecodeString(strings.ReplaceAll(s.GUID, "-", ""))
	if err != nil || len(guid) != len(ID{}.GUID) {
		return ID{}, listener.Nack(0, errors.New("schema registry: it gives its schemas no GUID, which a header needs; unset Encoding.IDInHeader"))
	}
	return ID{IsGUID: true, GUID: [16]byte(guid)}, nil
}

// A Slot hides a Client in the public type that embeds it.
type Slot struct{ client *Client }

// NewSlot returns a Slot that holds c.
func NewSlot(c *Client) Slot { return Slot{c} }

func (s *Slot) held() *Client { return s.client }

// In returns the Client of a struct that embeds a [Slot], and panics if there is none.
func In(holder interface{ held() *Client }) *Client {
	if reflect.ValueOf(holder).IsNil() || holder.held() == nil {
		panic("schema: the Registry did not come from NewRegistry")
	}
	return holder.held()
}
