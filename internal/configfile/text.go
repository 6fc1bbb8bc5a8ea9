// Package configfile reads files of settings as people save them: their text,
// and the syntax of java.util.Properties. No error quotes the file.
package configfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxSize is the size of the largest file, in bytes.
const maxSize = 1 << 20

// Text returns the text in r, which may hold up to 1 MiB, with every line ending in LF.
func Text(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxSize {
		return "", fmt.Errorf("larger than the limit of %d MiB; keep certificates in files of their own", maxSize>>20)
	}
	return decode(data)
}

var errNotText = errors.New("not text in UTF-8, Latin-1, or UTF-16 with a byte order mark; save it as UTF-8")

func decode(data []byte) (string, error) {
	var text string
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		text = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		text = fromUTF16(data, binary.BigEndian)
	case utf8.Valid(data):
		text = string(data)
	default:
		text = fromLatin1(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	}
	if strings.ContainsRune(text, 0) {
		return "", errNotText
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

const byteOrderMark = "\uFEFF"

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func fromLatin1(data []byte) string {
	runes := make([]rune, len(data))
	for i, b := range data {
		runes[i] = rune(b)
	}
	return string(runes)
}
