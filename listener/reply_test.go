package listener_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

// pairs makes headers of names and values in turn.
func pairs(texts ...string) (hs listener.Headers) {
	for i := 0; i < len(texts); i += 2 {
		hs = append(hs, listener.Header{Key: texts[i], Value: []byte(texts[i+1])})
	}
	return hs
}

const (
	id        = "kafka_correlationId"
	topic     = "kafka_replyTopic"
	partition = "kafka_replyPartition"
	seven     = "\x00\x00\x00\x07"
)

func TestReply(t *testing.T) {
	type m = listener.Message
	for _, tt := range []struct {
		name    string
		request listener.Headers
		m       m
		want    string
	}{
		{"all from the request", pairs(id, "1", topic, "replies", partition, seven, "other", "x"), m{}, "replies/7 k " + id + "=1"},
		{"the last header counts", pairs(id, "1", topic, "a", id, "2", topic, "b"), m{}, "b k " + id + "=2"},
		{"no correlation id", pairs(topic, "replies"), m{}, "replies k"},
		{"no reply topic", pairs(id, "1", partition, "bad"), m{}, ""},
		{"an empty reply topic", pairs(topic, ""), m{}, ""},
		{"a fixed topic", pairs(id, "1", partition, seven), m{Topic: "fixed"}, "fixed/7 k " + id + "=1"},
		{"the same topic", pairs(topic, "fixed", partition, seven), m{Topic: "fixed"}, "fixed/7 k"},
		{"another topic", pairs(topic, "not a name", partition, seven), m{Topic: "fixed"}, "fixed k"},
		{"its own key and partition", pairs(topic, "replies", partition, "bad"), m{Key: []byte("own"), Partition: new(int32(2))}, "replies/2 own"},
		{"its own headers", pairs(id, "1", topic, "replies"), m{Headers: pairs(id, "stale", "a", "b")}, "replies k a=b " + id + "=1"},
	} {
		var rec listenertest.Recorder
		before := fmt.Sprint(tt.m)
		if err := listener.Reply(rec.Context(t.Context()), &listener.Record{Key: []byte("k"), Headers: tt.request}, tt.m); err != nil {
			t.Errorf("%s: %v", tt.name, err)
		}
		var got string
		for _, sent := range rec.Sent() {
			if got += sent.Topic; sent.Partition != nil {
				got += fmt.Sprint("/", *sent.Partition)
			}
			got += " " + string(sent.Key)
			for _, h := range sent.Headers {
				got += fmt.Sprintf(" %s=%s", h.Key, h.Value)
			}
		}
		if got != tt.want || fmt.Sprint(tt.m) != before {
			t.Errorf("%s: sent %q, and left the message as %v; want %q", tt.name, got, tt.m, tt.want)
		}
	}
}

func TestReplyRefusesAMalformedAddress(t *testing.T) {
	for _, hs := range []listener.Headers{
		pairs(topic, "secret\n"), pairs(topic, strings.Repeat("secret", 50)),
		pairs(topic, "replies", partition, "7"), pairs(topic, "replies", partition, "\xff\xff\xff\xff"),
	} {
		var rec listenertest.Recorder
		err := listener.Reply(rec.Context(t.Context()), &listener.Record{Headers: hs}, listener.Message{})
		if !is[*listener.DecodeError](err) || !strings.Contains(err.Error(), hs[len(hs)-1].Key) || strings.Contains(err.Error(), "secret") || rec.Sent() != nil {
			t.Errorf("%q: got %v, and sent %v", hs, err, rec.Sent())
		}
	}
}

func TestReplyNeedsAHandlersContext(t *testing.T) {
	if err := listener.Reply(t.Context(), &listener.Record{Headers: pairs(topic, "replies")}, listener.Message{}); !errors.Is(err, listener.ErrNoSender) {
		t.Errorf("got %v", err)
	}
}

func FuzzReply(f *testing.F) {
	f.Add("replies", seven)
	f.Add("..", "\x80\x00\x00\x00")
	f.Fuzz(func(t *testing.T, name, number string) {
		var rec listenertest.Recorder
		err := listener.Reply(rec.Context(t.Context()), &listener.Record{Headers: pairs(topic, name, partition, number)}, listener.Message{})
		if err != nil && !is[*listener.DecodeError](err) {
			t.Fatalf("an error that would be retried: %v", err)
		}
		for _, m := range rec.Sent() {
			if m.Topic != name || *m.Partition < 0 {
				t.Fatalf("sent to %q partition %d", m.Topic, *m.Partition)
			}
		}
	})
}
