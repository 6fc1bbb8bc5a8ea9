package settings

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

var driveLetter = regexp.MustCompile(`^/[A-Za-z]:`)

// path returns the file that a Spring resource names.
func (t translation) path(resource string) string {
	resource = strings.TrimSpace(resource)
	if name, ok := strings.CutPrefix(resource, "classpath:"); ok {
		return filepath.Join(t.classpath, name)
	}
	name, ok := strings.CutPrefix(resource, "file:")
	if !ok {
		return resource
	}
	if unescaped, err := url.PathUnescape(name); err == nil {
		name = unescaped
	}
	if name = strings.TrimPrefix(name, "//"); driveLetter.MatchString(name) {
		return name[1:]
	}
	return name
}

// bundleKeys follow spring.ssl.bundle.<kind>.<name>. A PEM value is a location,
// or else the text itself.
var bundleKeys = []struct{ kind, key, property, ifInline string }{
	{"jks", "key.password", "ssl.key.password", ""},
	{"jks", "keystore.location", "ssl.keystore.location", ""},
	{"jks", "keystore.password", "ssl.keystore.password", ""},
	{"jks", "keystore.type", "ssl.keystore.type", ""},
	{"jks", "truststore.location", "ssl.truststore.location", ""},
	{"jks", "truststore.password", "ssl.truststore.password", ""},
	{"jks", "truststore.type", "ssl.truststore.type", ""},
	{"pem", "keystore.certificate", "ssl.certificate.location", "ssl.keystore.certificate.chain"},
	{"pem", "keystore.private-key", "ssl.key.location", "ssl.keystore.key"},
	{"pem", "keystore.private-key-password", "ssl.key.password", ""},
	{"pem", "truststore.certificate", "ssl.ca.location", "ssl.truststore.certificates"},
}

// bundle sets the stores of the SSL bundle that name names.
func (t translation) bundle(l layer, name value) {
	found := false
	for _, b := range bundleKeys {
		e, ok := t.set.Lookup("spring.ssl.bundle." + b.kind + "." + strings.TrimSpace(name.text) + "." + b.key)
		if !ok {
			continue
		}
		found = true
		switch v, ok := t.expand(e); {
		case !ok:
		case b.ifInline != "" && strings.Contains(v.text, "-----BEGIN"):
			l.setProperty(b.ifInline, v)
		case !strings.HasSuffix(b.property, ".location"):
			l.setProperty(b.property, v)
		case strings.HasPrefix(v.text, "base64:"): // a later error would quote it as a path
			t.refuse(e, "a store in base64 cannot be read; put it in a file, and give that file's location")
		default:
			l.setProperty(b.property, value{t.path(v.text), e})
		}
	}
	if !found {
		t.refuse(name.from, "no bundle of this name has a store under spring.ssl.bundle.jks or spring.ssl.bundle.pem; define it there")
	}
}

var (
	jaasOption = regexp.MustCompile(`^[\w.-]+$`)
	jaasEscape = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// jaas writes spring.kafka.jaas as sasl.jaas.config. As in Java, the property wins.
func (t translation) jaas(l layer) {
	const property = "sasl.jaas.config"
	on, enabled, _ := takeAs(t, flag, "jaas.enabled")
	if _, _, taken := l.property(property); !on || taken {
		return
	}
	module, _ := t.take("jaas.login-module")
	t.take("jaas.control-flag") // with one module, they all come to the same
	var b strings.Builder
	b.WriteString(cmp.Or(module.text, "com.sun.security.auth.module.Krb5LoginModule") + " required")
	t.takeMap("jaas.options.", func(name string, v value) {
		if !jaasOption.MatchString(name) {
			t.refuse(v.from, "want an option's name, and then its value after a colon and a space")
		}
		b.WriteString(" " + name + `="` + jaasEscape.Replace(v.text) + `"`)
	})
	l.setProperty(property, value{b.String() + ";", enabled.from})
}
