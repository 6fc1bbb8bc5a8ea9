package props

import (
	"path/filepath"
	"regexp"
	"strings"
)

// The formats of Java's key and trust stores.
const (
	formatJKS    = "JKS"
	formatPEM    = "PEM"
	formatPKCS12 = "PKCS12"
)

// notJKS stands before the name of a PKCS12 file that is called *.jks, as
// keytool's often are. It leads to the same file, and keeps the translated
// setting, which has no type beside it, from being taken for JKS.
const notJKS = "/./"

// storeFormat returns the declared format of a store, or else the one that its
// name suggests, or else "".
func storeFormat(declared, location string) string {
	if declared != "" {
		return strings.ToUpper(declared)
	}
	switch strings.ToLower(filepath.Ext(location)) {
	case ".jks":
		if dir, _ := filepath.Split(location); !strings.HasSuffix(dir, notJKS) {
			return formatJKS
		}
	case ".pem", ".crt":
		return formatPEM
	case ".p12", ".pfx":
		return formatPKCS12
	}
	return ""
}

func (t *translation) trustStore() {
	const name = "ssl.truststore.location"
	t.inlinePEM("ssl.truststore.certificates", "ssl.ca.pem")
	t.ignore("ssl.truststore.password")
	declared, location := t.take("ssl.truststore.type"), t.take(name)
	switch {
	case location == "":
	case storeFormat(declared, location) == formatPEM:
		t.set(name, "ssl.ca.location", location)
	default:
		t.refuse(name, "librdkafka reads trusted certificates only as PEM; convert the store with `keytool -list -rfc -keystore %s > ca.pem`, then set %s=ca.pem and ssl.truststore.type=PEM",
			shellWord(location), name)
	}
}

func (t *translation) keyStore() {
	const name = "ssl.keystore.location"
	t.inlinePEM("ssl.keystore.certificate.chain", "ssl.certificate.pem")
	t.inlinePEM("ssl.keystore.key", "ssl.key.pem")
	declared, location := t.take("ssl.keystore.type"), t.take(name)
	if location == "" {
		t.ignore("ssl.keystore.password")
		return
	}
	switch format := storeFormat(declared, location); format {
	case formatPEM:
		t.ignore("ssl.keystore.password")
		t.set(name, "ssl.certificate.location", location)
		t.set(name, "ssl.key.location", location)
	case formatPKCS12, "":
		if storeFormat("", location) == formatPEM {
			t.refuse(name, "the file is named as PEM but ssl.keystore.type is PKCS12; correct the type, or name the file *.p12")
			return
		}
		if storeFormat("", location) == formatJKS {
			dir, file := filepath.Split(location)
			if dir == "" {
				dir = "."
			}
			location = strings.TrimSuffix(dir, "/") + notJKS + file
		}
		t.set(name, name, location)
	default:
		t.refuse(name, "librdkafka cannot read a key store of type %q; convert it with `keytool -importkeystore -srckeystore %s -destkeystore client.p12 -deststoretype PKCS12`, then set %s=client.p12 and ssl.keystore.type=PKCS12",
			format, shellWord(location), name)
	}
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
