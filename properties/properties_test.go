package properties_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/harken/harken/properties"
)

func sample(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/client.properties")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func inUTF16(order binary.AppendByteOrder, s string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestVariantsGiveTheSameSettings(t *testing.T) {
	want := map[string]string{
		"bootstrap.servers":                     "kafka-1.example.com:9093,kafka-2.example.com:9093",
		"security.protocol":                     "SASL_SSL",
		"sasl.mechanism":                        "SCRAM-SHA-512",
		"sasl.jaas.config":                      `org.apache.kafka.common.security.scram.ScramLoginModule required username="billing" password="pä${ss}#word";`,
		"ssl.truststore.type":                   "PEM",
		"ssl.truststore.location":               "/etc/kafka/ca.pem",
		"ssl.endpoint.identification.algorithm": "",
		"fetch.max.wait.ms":                     "200",
		"value.deserializer":                    "org.apache.kafka.common.serialization.StringDeserializer",
	}
	text := sample(t)
	separator := func(s string) string {
		return regexp.MustCompile(`(?m)^([a-z.]+)=`).ReplaceAllString(text, "${1}"+s)
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for name, variant := range map[string]string{
		"as it is":           text,
		"quoted":             regexp.MustCompile(`(?m)^([a-z.]+)=([^\\\n]*)$`).ReplaceAllString(text, `$1="$2"`),
		"CRLF":               crlf,
		"CR":                 strings.ReplaceAll(text, "\n", "\r"),
		"byte order mark":    "\uFEFF" + crlf,
		"joined files":       strings.Replace(text, "\nsecurity", "\n\uFEFFsecurity", 1),
		"UTF-16LE":           inUTF16(binary.LittleEndian, "\uFEFF"+crlf),
		"UTF-16BE":           inUTF16(binary.BigEndian, "\uFEFF"+crlf),
		"Latin-1":            strings.ReplaceAll(text, "ä", "\xe4"),
		"unicode escape":     strings.ReplaceAll(text, "ä", `\u00e4`),
		"stored by Java":     strings.NewReplacer(":", `\:`, `="`, `\="`, "#w", `\#w`).Replace(text),
		"colon":              separator(": "),
		"space":              separator(" "),
		"padded":             separator("\t = "),
		"no-break space":     separator("\u00A0=\u00A0"),
		"trailing space":     strings.ReplaceAll(text, "\n", " \t\n"),
		"indented":           strings.ReplaceAll(text, "\n", "\n  "),
		"no final newline":   strings.TrimSpace(text),
		"final backslash":    strings.TrimSpace(text) + ` \`,
		"comments":           "! old \\\n" + strings.Replace(text, "\n\n", "\n# ends in \\\n", 1),
		"last setting wins":  "fetch.max.wait.ms=1\n" + text,
		"continued at once":  strings.Replace(text, "servers=", "servers=\\\n  ", 1),
		"continued path":     strings.Replace(text, "/etc/kafka/", "/etc/\\\n  kafka/", 1),
		"continued in lists": strings.Replace(text, "9093,", "9093,\\\n\t", 1),
	} {
		if got, err := properties.Parse(strings.NewReader(variant)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestValues(t *testing.T) {
	for _, c := range []struct{ name, written, want string }{
		{"ssl.ca.location", `C:\temp\new\users\ca.pem`, `C:\temp\new\users\ca.pem`},
		{"ssl.ca.location", `C\:\\temp\\ca.pem`, `C:\temp\ca.pem`},
		{"ssl.ca.location", `C:\certs\`, `C:\certs\`},
		{"ssl.ca.location", `\\server\share\ca.pem`, `\\server\share\ca.pem`},
		{"ssl.ca.location", `.\certs\ca.pem`, `.\certs\ca.pem`},
		{"ssl.ca.pem", `a\nb\tc\\d\qe`, "a\nb\tc\\dqe"},
		{"sasl.password", `\ a\u0020`, " a "},
		{"sasl.password", `ends\\`, `ends\`},
		{"sasl.password", `=a=b:c`, "=a=b:c"},
		{"sasl.password", `"a"`, `"a"`},
		{"ssl.ca.location", `'C:\My Files\ca.pem'`, `C:\My Files\ca.pem`},
		{"client.id", `\uD83D\uDE00`, "😀"},
	} {
		got, err := properties.Parse(strings.NewReader(c.name + "=" + c.written + "\nacks=all"))
		if want := map[string]string{c.name: c.want, "acks": "all"}; err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", c.written, got, err, want)
		}
	}
}

func TestErrorsNameTheCauseAndQuoteNothing(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"a.b=1\nssl.key.pem=-----BEGIN PRIVATE KEY-----\nhunter2\n", "line 3: want name=value"},
		{`{"sasl.password": "hunter2"}`, "line 1: want name=value"},
		{"\n\nsasl.password=\\\n hunter2\\user", `line 3: \u is not followed`},
		{`sasl.password=hunter2\u12`, `line 1: \u is not followed`},
		{inUTF16(binary.LittleEndian, "sasl.password=hunter2"), "save it as UTF-8"},
		{strings.Repeat("#", 1<<20+1), "limit of 1 MiB"},
	} {
		_, err := properties.Parse(strings.NewReader(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestLoadNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "client.properties")
	if _, err := properties.Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: got %v", err)
	}
	if err := os.WriteFile(path, []byte("[kafka]"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := properties.Load(path); err == nil || !strings.Contains(err.Error(), path+": line 1") {
		t.Errorf("a bad file: got %v", err)
	}
}

// Whatever parses is valid text, and parses to the same when written out again.
func FuzzParse(f *testing.F) {
	f.Add(sample(f))
	f.Add("a.file=C:\\x\\\nb:\\u00e4\\\r\n c")
	f.Add("\xff\xfea\x00=\x00")
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := properties.Parse(strings.NewReader(text))
		if err != nil || len(text) > 1<<16 {
			return
		}
		var written strings.Builder
		for name, value := range settings {
			if !utf8.ValidString(value) {
				t.Fatalf("%s is not text: %q", name, value)
			}
			written.WriteString("\n" + name + "=")
			for _, unit := range utf16.Encode([]rune(value)) {
				fmt.Fprintf(&written, `\u%04x`, unit)
			}
		}
		if again, err := properties.Parse(strings.NewReader(written.String())); err != nil || !maps.Equal(again, settings) {
			t.Fatalf("got %q, then %q, %v", settings, again, err)
		}
	})
}

func TestLoadSaysThatItDoesNotReadYAML(t *testing.T) {
	path := filepath.Join(t.TempDir(), "application.yml")
	if err := os.WriteFile(path, []byte("spring:\n  kafka:\n    bootstrap-servers:\n      - one:9092\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := properties.Load(path); err == nil || !strings.Contains(err.Error(), "YAML, but a client.properties is wanted") {
		t.Errorf("got %v, want an error that names both formats", err)
	}
}
