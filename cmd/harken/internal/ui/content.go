package ui

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/harken/harken/cmd/harken/internal/decode"
)

const (
	// maxDumped is the most bytes that are shown in hexadecimal.
	maxDumped = 16 << 10
	// maxIndented is the deepest JSON that is indented. The spaces grow with the square of the depth.
	maxIndented = 32
)

// A content is a key or a value, ready to show.
type content struct {
	Null bool
	Size int
	Text string
	// Format says how the bytes were read, and Cut that Text has only their beginning.
	Format string
	Cut    bool
	// Err says why bytes in a registry's wire format were not decoded.
	Err error
}

func contentOf(raw []byte, decoded decode.Result) content {
	c := content{Null: raw == nil, Size: len(raw), Err: decoded.Err}
	switch {
	case decoded.JSON != nil:
		c.Text, c.Format = indented(decoded.JSON), fmt.Sprintf("%s, schema %s", decoded.Schema.Format, cmp.Or(decoded.Schema.GUID, fmt.Sprint(decoded.Schema.ID)))
	case !utf8.Valid(raw) || bytes.IndexByte(raw, 0) >= 0:
		c.Text, c.Format, c.Cut = hex.Dump(raw[:min(len(raw), maxDumped)]), "binary", len(raw) > maxDumped
	case json.Valid(raw):
		c.Text, c.Format = indented(raw), "JSON"
	default:
		c.Text, c.Format = string(raw), "text"
	}
	c.Cut = c.Cut || utf8.RuneCountInString(c.Text) > maxLines
	return c
}

// indented takes valid JSON.
func indented(text []byte) string {
	var out bytes.Buffer
	if len(text) > maxLines || tooDeep(text) || json.Indent(&out, text, "", "  ") != nil {
		return string(text)
	}
	return out.String()
}

func tooDeep(text []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber() // or a number beyond a float's range would end the walk
	for depth := 0; depth <= maxIndented; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return false
		case token == json.Delim('[') || token == json.Delim('{'):
			depth++
		case token == json.Delim(']') || token == json.Delim('}'):
			depth--
		}
	}
	return true
}
