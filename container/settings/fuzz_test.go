package settings_test

import (
	"strings"
	"testing"
)

// checkRefusal checks that an error changed nothing, and is fit for a log.
func checkRefusal(t *testing.T, c config, err error) {
	if err == nil {
		return
	}
	checkConfig(t, c, config{Name: "o"})
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if len(line) > 2000 || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' }) {
			t.Errorf("the error is not a short line of text: %q", line)
		}
	}
}

// The YAML reaches Load in a variable, which is quicker than a file.
func FuzzYAML(f *testing.F) {
	f.Add("harken: {idle-after: P1DT2S, listeners: {o: {max-in-flight-bytes: 1KB}}}", "HARKEN_LISTENERS_O_PARTITIONS_0=a-1")
	f.Add("a: &a {workers: '${b:${random.int(3)}}'}\nharken: {<<: *a}\n---\nspring.profiles: a & !(b|c)", "B=2")
	f.Add("spring:\n\tkafka: {ssl.bundle: b, jaas: {enabled: on, options: {a: b}}}\n\tssl.bundle.pem.b.truststore.certificate: file:/C:/a", "")
	f.Add("spring.kafka.retry.topic:\n  enabled: true\n  backoff: {multiplier: 2, delay: 1s}", "SPRING_PROFILES_ACTIVE=a,b")
	f.Fuzz(func(t *testing.T, yaml, variable string) {
		c := config{Name: "o"}
		_, err := apply(nil, []string{"SPRING_APPLICATION_JSON=" + yaml, variable}, &c)
		checkRefusal(t, c, err)
	})
}

func FuzzProperties(f *testing.F) {
	f.Add("harken.topics[0]=a\\\n b\n#---\nspring.profiles=!a\nspring.kafka.properties[sasl.password]=\\u0041${x:y}")
	f.Add("\xFF\xFEa\x00=\x00")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		c := config{Name: "o"}
		_, err := apply([]string{write(t, dir, "app.properties", text)}, nil, &c)
		checkRefusal(t, c, err)
	})
}
