package registry

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"

	"github.com/harken/harken/listener"
)

// A Part is a record's value or its key.
type Part uint8

// The parts.
const (
	Value Part = iota
	Key
)

func (p Part) String() string {
	if p == Key {
		return "key"
	}
	return "value"
}

// header returns the name of the header that may hold the part's schema id.
func (p Part) header() string {
	if p == Key {
		return "__key_schema_id"
	}
	return "__value_schema_id"
}

// Of returns the part's bytes.
func (p Part) Of(r *listener.Record) []byte {
	if p == Key {
		return r.Key
	}
	return r.Value
}

// The first byte of an encoded [ID] says which kind follows.
const (
	magicNumber = 0
	magicGUID   = 1
)

// An ID names a schema, by number or by GUID.
type ID struct {
	IsGUID bool
	Number uint32
	GUID   [16]byte
}

// Valid reports whether a registry could have the id. Its numbers are positive and fit in 32 signed bits.
func (id ID) Valid() bool { return id.IsGUID || int32(id.Number) > 0 }

func (id ID) String() string {
	if !id.IsGUID {
		return strconv.FormatUint(uint64(id.Number), 10)
	}
	h := hex.EncodeToString(id.GUID[:])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

// appendTo appends the encoded id to b.
func (id ID) appendTo(b []byte) []byte {
	if id.IsGUID {
		return append(append(b, magicGUID), id.GUID[:]...)
	}
	return binary.BigEndian.AppendUint32(append(b, magicNumber), id.Number)
}

// A Frame is a key or a value in Confluent's wire format. The schema id is either in a
// header, or in front of the payload. With Protobuf, the message's indexes follow the id.
type Frame struct {
	ID ID
	// Data follows the id or, if that is in a header, is all of the key or value.
	Data []byte

	inHeader  []byte // what follows the id in its header
	hasHeader bool
}

var (
	errNoID       = errors.New("it does not begin with a schema id, and has no header with one; was it written without a registry?")
	errBadHeader  = errors.New("its schema id header is malformed")
	errBadIndexes = errors.New("its Protobuf message indexes are malformed")
)

// Read sets f to a part of r, which must not be null. A header is tried first, unless it is null.
func (f *Frame) Read(r *listener.Record, part Part) error {
	f.Data = part.Of(r)
	header, _ := r.Headers.Get(part.header())
	if f.hasHeader = header != nil; !f.hasHeader {
		if !f.ID.cut(&f.Data) {
			return errNoID
		}
	} else if f.inHeader = header; !f.ID.cut(&f.inHeader) {
		return errBadHeader
	}
	return nil
}

// cut takes the id off the front of b, and reports whether there was one.
func (id *ID) cut(b *[]byte) bool {
	switch data := *b; {
	case len(data) >= 5 && data[0] == magicNumber:
		id.Number, *b = binary.BigEndian.Uint32(data[1:]), data[5:]
	case len(data) >= 17 && data[0] == magicGUID:
		id.IsGUID, id.GUID, *b = true, [16]byte(data[1:]), data[17:]
	default:
		return false
	}
	return true
}

// MaxIndexes is the deepest that a Protobuf message may be nested in its file.
const MaxIndexes = 32

// Indexes appends to dst the path to a Protobuf message in its file, and returns that
// and the message's bytes.
func (f *Frame) Indexes(dst []int) (indexes []int, payload []byte, err error) {
	b := f.Data
	if f.hasHeader {
		b = f.inHeader
	}
	count, n := binary.Varint(b)
	if n <= 0 || count < 0 || count > MaxIndexes {
		return nil, nil, errBadIndexes
	}
	if b = b[n:]; count == 0 { // short for the file's first message
		dst = append(dst, 0)
	}
	for range count {
		index, n := binary.Varint(b)
		if n <= 0 || index < 0 || index != int64(int32(index)) {
			return nil, nil, errBadIndexes
		}
		dst, b = append(dst, int(index)), b[n:]
	}
	if f.hasHeader {
		return dst, f.Data, nil
	}
	return dst, b, nil
}

// AppendIndexes is the reverse of [Frame.Indexes].
func AppendIndexes(b []byte, indexes []int) []byte {
	if slices.Equal(indexes, []int{0}) {
		return append(b, 0)
	}
	b = binary.AppendVarint(b, int64(len(indexes)))
	for _, index := range indexes {
		b = binary.AppendVarint(b, int64(index))
	}
	return b
}
