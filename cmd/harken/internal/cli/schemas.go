package cli

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/decode"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
)

const registryFlag = "schema-registry"

// addRegistryFlag has cmd decode the records that it prints, if it is given a registry.
func (a *app) addRegistryFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.registryURL, registryFlag, "", "`URL` of a schema registry, in place of schema.registry.url in --config")
	cmd.Long += "\n\nWith a schema registry, Avro, Protobuf and JSON Schema records are shown as JSON."
}

// openRegistry sets a.decoder, if cmd prints records and there is a registry. file is --config's.
func (a *app) openRegistry(cmd *cobra.Command, file map[string]string) (err error) {
	a.hintAtFlag = a.registryURL == "" && strings.TrimSpace(file["schema.registry.url"]) == ""
	if cmd.Flags().Lookup(registryFlag) == nil || a.hintAtFlag {
		return nil
	}
	if strings.Contains(a.registryURL, "@") {
		return errors.New("--" + registryFlag + " takes a URL without a login; credentials belong in the --config file")
	}
	warn := func(text string) { a.note("warning: %s", text) }
	a.decoder, err = decode.New(schema.Config{URL: a.registryURL, Timeout: a.timeout, Properties: file}, warn)
	if err != nil && a.registryURL == "" { // the file may be a service's, and the records can still be shown
		warn("records are shown as raw bytes: " + a.config + ": " + err.Error())
		return nil
	}
	return err
}

// isRegistrySetting reports whether a property is for the registry's client.
func isRegistrySetting(name string) bool {
	return slices.ContainsFunc([]string{"schema.registry.", "basic.auth.", "bearer.auth."}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}

// decoded is what a registry adds to the JSON of a record.
type decoded struct {
	KeyJSON     json.RawMessage `json:"key_json,omitzero"`
	KeySchema   decode.Schema   `json:"key_schema,omitzero"`
	KeyError    string          `json:"key_decode_error,omitzero"`
	ValueJSON   json.RawMessage `json:"value_json,omitzero"`
	ValueSchema decode.Schema   `json:"value_schema,omitzero"`
	ValueError  string          `json:"value_decode_error,omitzero"`
}

func (a *app) decode(ctx context.Context, m driver.Message) (decoded, error) {
	r := &listener.Record{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Key: m.Key, Value: m.Value, Headers: m.Headers}
	if a.hintAtFlag && decode.HasFramedValue(r) {
		a.hintAtFlag = false
		a.note("values look like a schema registry's wire format; give --%s URL to see them as JSON", registryFlag)
	}
	key, value, err := a.decoder.Record(ctx, r)
	return decoded{key.JSON, key.Schema, errorText(key.Err), value.JSON, value.Schema, errorText(value.Err)}, err
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// jsonOr returns a key or a value as its JSON, or as it is if it has none.
func jsonOr(text json.RawMessage, raw display.Bytes) string {
	var line strings.Builder
	if text == nil || display.JSON(&line, text) != nil {
		return raw.String()
	}
	return strings.TrimSuffix(line.String(), "\n")
}
