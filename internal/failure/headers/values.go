package headers

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"
)

// maxTopicBytes is Kafka's limit on the length of a topic's name.
const maxTopicBytes = 249

func encodeInt32(n int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func encodeInt64(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// encodeShortest returns the shortest big-endian two's complement form of n,
// as Java's BigInteger.toByteArray does.
func encodeShortest(n int64) []byte {
	b := encodeInt64(n)
	for len(b) > 1 && (b[0] == 0x00 && b[1] < 0x80 || b[0] == 0xff && b[1] >= 0x80) {
		b = b[1:]
	}
	return b
}

// decodeShortest reads 1 to 8 bytes of big-endian two's complement.
func decodeShortest(b []byte) (int64, bool) {
	if len(b) == 0 || len(b) > 8 {
		return 0, false
	}
	n := int64(int8(b[0]))
	for _, c := range b[1:] {
		n = n<<8 | int64(c)
	}
	return n, true
}

// decodeNatural reads a number of exactly size bytes. It returns -1 if the
// size is another or the number is negative.
func decodeNatural(b []byte, size int) int64 {
	if len(b) != size {
		return -1
	}
	n, _ := decodeShortest(b)
	return max(n, -1)
}

// DecodeTopic returns b if Kafka would take it as a topic's name, else "".
func DecodeTopic(b []byte) string {
	if len(b) > maxTopicBytes || string(b) == "." || string(b) == ".." {
		return ""
	}
	for _, c := range b {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		digit := '0' <= c && c <= '9'
		if !letter && !digit && c != '.' && c != '_' && c != '-' {
			return ""
		}
	}
	return string(b)
}

// encodeText returns s as valid UTF-8 of at most limit bytes. Text that had to
// be cut ends in "...".
func encodeText(s string, limit int) []byte {
	const more = "..."
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return []byte(s)
	}
	end := limit - len(more)
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return []byte(s[:end] + more)
}
