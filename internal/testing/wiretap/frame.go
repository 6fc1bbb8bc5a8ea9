package wiretap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxFrame is above any broker's default limit, and below what the first bytes
// of a TLS handshake read as.
const maxFrame = 256 << 20

var errHeader = errors.New("malformed header")

// readFrame reads one request or response, with its length prefix.
func readFrame(r io.Reader) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxFrame {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame)
	}
	frame := make([]byte, 4+size)
	copy(frame, prefix[:])
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}

// A request is a frame whose header has been read.
type request struct {
	frame       []byte
	key         kmsg.Key
	correlation int32
	bodyAt      int
	entry       *entry // in the commit log, if it is a commit
	// msg has the request's type and version, and its content after decode.
	// It is nil for a request that kmsg does not know.
	msg kmsg.Request
}

func parseRequest(frame []byte) (*request, error) {
	r := kbin.Reader{Src: frame}
	r.Int32()
	key, version := r.Int16(), r.Int16()
	req := &request{frame: frame, key: kmsg.Key(key), correlation: r.Int32()}
	r.NullableString() // client id
	if msg := kmsg.RequestForKey(key); msg != nil && version >= 0 && version <= msg.MaxVersion() {
		msg.SetVersion(version)
		req.msg = msg
		if msg.IsFlexible() {
			skipTags(&r)
		}
	}
	if !r.Ok() {
		return nil, errHeader
	}
	req.bodyAt = len(frame) - len(r.Src)
	return req, nil
}

// intercepted reports whether the request may be recorded or meet a fault.
func (r *request) intercepted() bool { return r.msg != nil && kindOf(r.key) != 0 }

func (r *request) decode() error { return r.msg.ReadFrom(r.frame[r.bodyAt:]) }

// encode returns the frame for msg as it now is.
func (r *request) encode() []byte {
	return sized(r.msg.AppendTo(slices.Clone(r.frame[:r.bodyAt])))
}

func (r *request) decodeAnswer(frame []byte) (kmsg.Response, error) {
	resp := r.msg.ResponseKind()
	in := kbin.Reader{Src: frame}
	in.Span(8) // length and correlation id
	if hasHeaderTags(resp) {
		skipTags(&in)
	}
	if !in.Ok() {
		return nil, errHeader
	}
	return resp, resp.ReadFrom(in.Src)
}

func (r *request) encodeAnswer(resp kmsg.Response) []byte {
	frame := kbin.AppendInt32(make([]byte, 4, 256), r.correlation)
	if hasHeaderTags(resp) {
		frame = append(frame, 0)
	}
	return sized(resp.AppendTo(frame))
}

// hasHeaderTags is false for ApiVersions, whose answer a client must be able to
// read before it knows the broker's versions.
func hasHeaderTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}

func skipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

func sized(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
