package registry

import (
	"bytes"
	"slices"
	"testing"

	"github.com/harken/harken/listener"
)

// FuzzFrame checks that whatever is read as a frame reads the same after it is written again.
func FuzzFrame(f *testing.F) {
	guid := append([]byte{magicGUID}, bytes.Repeat([]byte{7}, 16)...)
	f.Add([]byte("\x00\x00\x00\x00\x01\x00payload"), []byte{}, false)
	f.Add([]byte("\x00\x00\x00\x01\x00\x04\x02\x00payload"), []byte{}, false)
	f.Add(slices.Concat(guid, []byte("\xfe\xff\xff\xff\x0f")), []byte{}, false)
	f.Add([]byte("payload"), slices.Concat(guid, []byte("\x02\x02")), true)
	f.Fuzz(func(t *testing.T, value, header []byte, hasHeader bool) {
		record := listener.Record{Value: value}
		if hasHeader {
			record.Headers = listener.Headers{{Key: Value.header(), Value: header}}
		}
		var first, second Frame
		if first.Read(&record, Value) != nil {
			return
		}
		indexes, payload, err := first.Indexes(nil)
		if err != nil {
			return
		}
		if len(indexes) == 0 || len(indexes) > MaxIndexes || slices.Min(indexes) < 0 || !bytes.HasSuffix(value, payload) {
			t.Fatalf("the indexes are %v and the payload is %q", indexes, payload)
		}
		if err := second.Read(&listener.Record{Key: append(AppendIndexes(first.ID.appendTo(nil), indexes), payload...)}, Key); err != nil {
			t.Fatal(err)
		}
		again, rest, err := second.Indexes(nil)
		if err != nil || second.ID != first.ID || !slices.Equal(again, indexes) || !bytes.Equal(rest, payload) {
			t.Fatalf("%v %v %q came back as %v %v %q, %v", first.ID, indexes, payload, second.ID, again, rest, err)
		}
	})
}
