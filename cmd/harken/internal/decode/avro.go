package decode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/internal/registry/avroschema"
)

func avroConverter(s *registry.Schema) (converter, error) {
	parsed, err := avroschema.Parse(s)
	if err != nil {
		return nil, err
	}
	bare := avroschema.IsBytes(parsed)
	return func(f *registry.Frame) ([]byte, error) {
		data := f.Data
		if bare {
			data = avroschema.WithLength(data)
		}
		var v any
		left, err := parsed.Decode(data, &v)
		if err != nil {
			return nil, err
		}
		if len(left) > 0 {
			return nil, fmt.Errorf("%d bytes are left over", len(left))
		}
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(readable(v))
		return text.Bytes(), err
	}, nil
}

// readable replaces what encoding/json would refuse or garble. Avro's own JSON encoding
// is not for people: it has a decimal as bytes, and a time as a number.
func readable(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for name, field := range v {
			v[name] = readable(field)
		}
	case []any:
		for i, item := range v {
			v[i] = readable(item)
		}
	case float32:
		if name := nonFinite(float64(v)); name != "" {
			return name
		}
	case float64:
		if name := nonFinite(v); name != "" {
			return name
		}
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return json.Number(v.FloatString(digits))
	case time.Time:
		return v.Format(time.RFC3339Nano) // of any year
	case time.Duration:
		return v.String()
	case [16]byte:
		return fmt.Sprintf("%x-%x-%x-%x-%x", v[:4], v[4:6], v[6:8], v[8:10], v[10:])
	}
	return v
}

// nonFinite returns Protobuf's name for a number that JSON lacks, or "".
func nonFinite(f float64) string {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	return ""
}
