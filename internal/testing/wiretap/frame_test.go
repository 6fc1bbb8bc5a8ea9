package wiretap

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzParseRequest(f *testing.F) {
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID("fuzz"))
	for _, version := range []int16{2, 9} {
		f.Add(format.AppendRequest(nil, &kmsg.OffsetCommitRequest{Version: version, Group: "g"}, 7))
	}
	f.Add([]byte("\x00\x00\x00\x0f\x00\x08\x00\x09\x00\x00\x00\x01\xff\xff\xff\xff\xff\xff\x0f")) // four billion tags
	f.Fuzz(func(t *testing.T, frame []byte) {
		req, err := parseRequest(frame)
		if err != nil || req.msg == nil {
			return
		}
		again, err := parseRequest(req.encode())
		if err != nil || again.key != req.key || again.correlation != req.correlation || again.bodyAt != req.bodyAt {
			t.Fatalf("the header changed: %+v, then %+v (%v)", req, again, err)
		}
	})
}
