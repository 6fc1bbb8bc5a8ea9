// Package marks writes and reads Harken's commit metadata: the marks that list
// the records finished beyond a committed offset, and the topic that the offset
// belongs to.
//
// Version 1, which is still written for a topic without an id, is the text
//
//	harken:1:<committed offset>:<base64url, unpadded>
//
// whose last field decodes to a bit string and then the big-endian CRC-32
// (IEEE) of the three fields before it, with their colons, and that bit
// string. The bits, most significant first and padded with zeros, are Elias
// gamma codes in pairs: the length of a run of unfinished offsets, then of a
// run of finished ones. The first run starts at the committed offset and may
// be empty, so its length is written plus one.
//
// Version 2 names the [Topic] as well, and is written also when there are no
// marks, in which case its last field is empty:
//
//	harken:2:<committed offset>:<cluster>:<topic id>:<base64url, unpadded>
//
// Its CRC-32 covers the five fields before the last.
package marks

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
	"strings"
)

// MaxBytes is the brokers' default offset.metadata.max.bytes.
const MaxBytes = 4096

var text = base64.RawURLEncoding.Strict()

// A Range is the finished offsets from From up to, but not including, To.
type Range struct{ From, To int64 }

// Encode is [Topic.Encode] for a topic without an id.
func Encode(base int64, done []Range, limit int) string { return Topic{}.Encode(base, done, limit) }

// Encode describes done, which is ascending, starts at or after base, and has
// no empty or touching ranges. The highest ranges are left out if the result
// would exceed limit bytes. It is empty if there is nothing that fits to say.
func (t Topic) Encode(base int64, done []Range, limit int) string {
	if len(done) == 0 && t.ID == "" {
		return ""
	}
	head := t.header(base)
	room := 8 * (text.DecodedLen(max(limit-len(head), 0)) - crc32.Size)
	var w bitWriter
	at := base - 1
	for _, r := range done {
		gap, run := uint64(r.From-at), uint64(r.To-r.From)
		if w.n+gammaLen(gap)+gammaLen(run) > room {
			break
		}
		w.gamma(gap)
		w.gamma(run)
		at = r.To
	}
	switch {
	case w.n > 0:
		return head + text.EncodeToString(binary.BigEndian.AppendUint32(w.buf, checksum(head, w.buf)))
	case t.ID != "" && len(head) <= limit:
		return head
	}
	return ""
}

// Decode returns the ranges in metadata. It returns none unless the metadata
// is whole, of a known version and written for the offset base.
func Decode(base int64, metadata string) []Range {
	head := TopicOf(base, metadata).header(base)
	body, ok := strings.CutPrefix(metadata, head)
	if !ok || base < 0 || len(metadata) > MaxBytes {
		return nil
	}
	raw, err := text.DecodeString(body)
	if err != nil || len(raw) < crc32.Size {
		return nil
	}
	r := bitReader{buf: raw[:len(raw)-crc32.Size]}
	if binary.BigEndian.Uint32(raw[len(r.buf):]) != checksum(head, r.buf) {
		return nil
	}
	var done []Range
	for at := base - 1; !r.onlyPadding(); {
		gap, run := r.gamma(), r.gamma()
		if gap == 0 || run == 0 || gap > math.MaxInt64-run || at > math.MaxInt64-gap-run {
			return nil
		}
		done = append(done, Range{at + gap, at + gap + run})
		at += gap + run
	}
	return done
}

func checksum(head string, bits []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(head)), crc32.IEEETable, bits)
}
