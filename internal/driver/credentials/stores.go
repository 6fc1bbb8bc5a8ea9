// Package credentials reads key stores and trust stores, and fetches the tokens
// of a login, as the properties describe them. A driver calls it whenever it
// makes a client, so a new client gets a certificate that has been renewed.
//
// Errors name the property and its file, the cause and the cure. None holds a
// password, key or token.
package credentials

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// TLS is the TLS properties for one kind of server.
type TLS struct {
	properties map[string]string
	prefix     string
}

// ForBrokers returns the properties that begin with "ssl.".
func ForBrokers(properties map[string]string) TLS { return TLS{properties, "ssl."} }

// ForTokenEndpoint returns the properties that begin with "https.".
func ForTokenEndpoint(properties map[string]string) TLS { return TLS{properties, "https."} }

// Name returns the whole name of a property, such as "ssl.ca.pem" for "ca.pem".
func (t TLS) Name(suffix string) string { return t.prefix + suffix }

func (t TLS) get(suffix string) string { return t.properties[t.Name(suffix)] }

func (t TLS) password(suffix string) password { return password{t.Name(suffix), t.get(suffix)} }

// Authorities returns the trusted certificates, in DER. It returns none if the
// properties name none, which leaves it to the system's.
func (t TLS) Authorities() ([][]byte, error) {
	var all [][]byte
	for _, suffix := range []string{"ca.pem", "ca.location", "truststore.location"} {
		// librdkafka's word for the system's authorities is "probe".
		if t.get(suffix) == "" || t.get(suffix) == "probe" {
			continue
		}
		s, err := t.read(suffix, opening{store: t.password("truststore.password")})
		if err == nil && len(s.certificates) == 0 {
			err = errors.New("it holds no certificate; add that of the authority that signed the server's")
		}
		if err != nil {
			return nil, t.explain(suffix, err)
		}
		all = append(all, s.certificates...)
	}
	return all, nil
}

// Identity returns the client's key with its chain of certificates, or nil if
// the properties name none.
func (t TLS) Identity() (*tls.Certificate, error) {
	keyFrom := t.firstSet("keystore.location", "key.pem", "key.location")
	chainFrom := t.firstSet("keystore.location", "certificate.pem", "certificate.location")
	switch {
	case keyFrom == "" && chainFrom == "":
		return nil, nil
	case keyFrom == "":
		return nil, t.explain(chainFrom, fmt.Errorf("the certificate has no key; set %s too", t.Name("key.location")))
	case chainFrom == "":
		return nil, t.explain(keyFrom, fmt.Errorf("the key has no certificate; set %s too", t.Name("certificate.location")))
	}
	how := opening{store: t.password("keystore.password"), key: t.password("key.password"), wantKeys: true}
	s, err := t.read(keyFrom, how)
	if err != nil {
		return nil, t.explain(keyFrom, err)
	}
	key, err := s.onlyKey()
	if err != nil {
		return nil, t.explain(keyFrom, err)
	}
	if t.get(chainFrom) != t.get(keyFrom) {
		if s, err = t.read(chainFrom, opening{store: how.store}); err != nil {
			return nil, t.explain(chainFrom, err)
		}
	}
	chain := chainOf(key, s.certificates)
	if chain == nil {
		return nil, t.explain(chainFrom, errors.New("it holds no certificate that matches the key; give the one that was issued for it"))
	}
	return &tls.Certificate{Certificate: chain, PrivateKey: key}, nil
}

func (t TLS) firstSet(suffixes ...string) string {
	if i := slices.IndexFunc(suffixes, func(s string) bool { return t.get(s) != "" }); i >= 0 {
		return suffixes[i]
	}
	return ""
}

func isInline(name string) bool { return filepath.Ext(name) == ".pem" }

// explain says which property err is about, and which file.
func (t TLS) explain(suffix string, err error) error {
	value := t.get(suffix)
	// A key that is pasted where its path belongs must not be shown.
	if isInline(suffix) || len(value) > 300 || isPEM([]byte(value)) {
		return fmt.Errorf("%s: %w", t.Name(suffix), err)
	}
	return fmt.Errorf("%s %q: %w", t.Name(suffix), value, err)
}

// hashedName matches the files that OpenSSL trusts in a directory.
var hashedName = regexp.MustCompile(`^[0-9a-f]{8}\.\d+$`)

// read returns the store that a property holds or names.
func (t TLS) read(suffix string, how opening) (store, error) {
	value := t.get(suffix)
	if isInline(suffix) {
		return how.parse([]byte(value))
	}
	if info, err := os.Stat(value); err != nil || !info.IsDir() || suffix != "ca.location" {
		return how.file(value)
	}
	entries, err := os.ReadDir(value)
	var all store
	for _, e := range entries {
		if hashedName.MatchString(e.Name()) {
			s, _ := how.file(filepath.Join(value, e.Name())) // OpenSSL too passes over a broken link
			all.certificates = append(all.certificates, s.certificates...)
		}
	}
	if err == nil && all.certificates == nil {
		err = errors.New("no certificate in this directory has a hashed name; name one file, or run `openssl rehash` there")
	}
	return all, err
}

// A store is what a file holds, in any format.
type store struct {
	keys         []crypto.Signer
	certificates [][]byte // DER
}

func (s *store) addKey(key crypto.PrivateKey) error {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return errKeyType
	}
	s.keys = append(s.keys, signer)
	return nil
}

var errKeyType = errors.New("its key is damaged or of a kind that cannot be used; use an RSA, ECDSA or Ed25519 key")

func (s *store) onlyKey() (crypto.Signer, error) {
	switch len(s.keys) {
	case 0:
		return nil, errors.New("it holds no private key; check that this is not the trust store")
	case 1:
		return s.keys[0], nil
	}
	return nil, fmt.Errorf("it holds %d private keys, which leaves open who the client is; keep one", len(s.keys))
}

// chainOf returns the key's own certificate followed by its issuers, or nil.
func chainOf(key crypto.Signer, certificates [][]byte) [][]byte {
	type comparer interface{ Equal(crypto.PublicKey) bool }
	all := parseAll(certificates)
	own := slices.IndexFunc(all, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(comparer)
		return ok && public.Equal(key.Public())
	})
	if own < 0 {
		return nil
	}
	chain := []*x509.Certificate{all[own]}
	var der [][]byte
	for i := 0; i < len(chain); i++ {
		der = append(der, chain[i].Raw)
		for _, c := range all {
			if bytes.Equal(c.RawSubject, chain[i].RawIssuer) && !slices.ContainsFunc(chain, c.Equal) {
				chain = append(chain, c)
			}
		}
	}
	return der
}

// parseAll leaves out what Go cannot parse, which a system's bundle may hold.
func parseAll(certificates [][]byte) []*x509.Certificate {
	var parsed []*x509.Certificate
	for _, der := range certificates {
		if c, err := x509.ParseCertificate(der); err == nil {
			parsed = append(parsed, c)
		}
	}
	return parsed
}

// A password is the value of a property, with its name for errors.
type password struct{ name, value string }

func (p password) refused() error {
	if p.value == "" {
		return fmt.Errorf("it is protected by a password; set %s", p.name)
	}
	if strings.HasPrefix(p.value, `"`) && strings.HasSuffix(p.value, `"`) {
		return fmt.Errorf("the password is wrong; the quotation marks around %s count as part of it, so try without them", p.name)
	}
	return fmt.Errorf("the password is wrong, or the data is damaged; check %s", p.name)
}

// An opening says how to open a store.
type opening struct {
	store, key password
	wantKeys   bool // if not, keys may be left out
}

// keyPassword is the store's unless the key has its own, as in Java.
func (o opening) keyPassword() password {
	if o.key.value == "" && o.store.value != "" {
		return password{o.key.name, o.store.value}
	}
	return o.key
}

func (o opening) file(path string) (store, error) {
	data, err := readFile(path)
	if err != nil {
		return store{}, err
	}
	return o.parse(data)
}

// parse goes by the content, since keytool writes PKCS12 to files named *.jks.
func (o opening) parse(data []byte) (s store, err error) {
	defer func() {
		// The decoders hand lengths from the file to ciphers, which panic on a wrong one.
		if recover() != nil {
			s, err = store{}, errors.New("it is damaged; make it again")
		}
	}()
	_, notCertificate := x509.ParseCertificate(data)
	switch {
	case bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}):
		return o.jks(data)
	case notCertificate == nil:
		return store{certificates: [][]byte{data}}, nil
	case isPEM(data):
		return o.pem(data)
	case bytes.HasPrefix(data, []byte{0x30}): // an ASN.1 sequence
		return o.pkcs12(data)
	}
	return store{}, errors.New("it is none of PEM, PKCS12 and JKS; convert it to one, and if it is in base64, decode it")
}

// maxFileSize is many times that of any system's authorities.
const maxFileSize = 8 << 20

// readFile leaves the path out of its errors.
func readFile(path string) ([]byte, error) {
	var data []byte
	f, err := os.Open(path)
	if err == nil {
		defer f.Close() //nolint:errcheck // only read from
		data, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		dir, _ := os.Getwd()
		return nil, fmt.Errorf("%w; give the path of a file that this process may read, in full or from %s", e.Err, cmp.Or(dir, "its directory"))
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; check that this is the right file", maxFileSize>>20)
	}
	return data, err
}
