package props

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// store takes the location and the type of the "truststore" or the "keystore".
// JKS and PKCS12 need no telling apart here: the file's first bytes do that.
func (t *translation) store(kind string) (location string, isPEM bool) {
	name, typeName := "ssl."+kind+".location", "ssl."+kind+".type"
	declared, location := strings.ToUpper(t.take(typeName)), t.take(name)
	namedPEM := slices.Contains([]string{".pem", ".crt"}, strings.ToLower(filepath.Ext(location)))
	switch {
	case location == "":
	case declared == "" || declared == "PEM":
		return location, namedPEM || declared == "PEM"
	case declared != "JKS" && declared != "PKCS12":
		t.refuse(name, "a store of type %.100q cannot be read; convert it with `keytool -importkeystore -srckeystore %s -srcstoretype %s -destkeystore %s.p12 -deststoretype PKCS12`, then set %s=%[4]s.p12 and %[6]s=PKCS12",
			declared, shellWord(location), shellWord(declared), kind, name, typeName)
	case namedPEM:
		t.refuse(name, "the file is named as PEM but %s is %s; correct the type, or name the file *.p12 or *.jks", typeName, declared)
	default:
		return location, false
	}
	return "", false
}

func (t *translation) trustStore() {
	const name = "ssl.truststore.location"
	t.inlinePEM("ssl.truststore.certificates", "ssl.ca.pem")
	switch location, isPEM := t.store("truststore"); {
	case isPEM:
		t.set(name, "ssl.ca.location", location)
	case location != "":
		t.set(name, name, location)
		return
	}
	t.ignore("ssl.truststore.password")
}

func (t *translation) keyStore() {
	const name = "ssl.keystore.location"
	t.inlinePEM("ssl.keystore.certificate.chain", "ssl.certificate.pem")
	t.inlinePEM("ssl.keystore.key", "ssl.key.pem")
	switch location, isPEM := t.store("keystore"); {
	case isPEM:
		t.set(name, "ssl.certificate.location", location)
		t.set(name, "ssl.key.location", location)
	case location != "":
		t.set(name, name, location)
		return
	}
	t.ignore("ssl.keystore.password")
}

var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----([A-Za-z0-9+/=\s]+)-----END [A-Z0-9 ]+-----`)

// inlinePEM restores the line breaks that OpenSSL needs. Java does without
// them, and a properties file drops them from continued lines.
func (t *translation) inlinePEM(from, name string) {
	text := t.take(from)
	if text == "" {
		return
	}
	var b strings.Builder
	for _, block := range pemBlock.FindAllStringSubmatch(text, -1) {
		b.WriteString("-----BEGIN " + block[1] + "-----\n")
		for body := strings.Join(strings.Fields(block[2]), ""); body != ""; {
			n := min(64, len(body))
			b.WriteString(body[:n] + "\n")
			body = body[n:]
		}
		b.WriteString("-----END " + block[1] + "-----\n")
	}
	if b.Len() == 0 {
		t.refuse(from, "it holds no PEM block; want the text from -----BEGIN to -----END, with a backslash at the end of every line but the last")
		return
	}
	t.set(from, name, b.String())
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:-]+$`)

// shellWord quotes a path for a command that the user will paste.
func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
