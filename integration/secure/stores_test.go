package secure_test

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/harken/harken/internal/testing/expect"
)

const onlyTLS13 = "ssl.enabled.protocols=TLSv1.3\nssl.cipher.suites=TLS_AES_256_GCM_SHA384,TLS_AES_128_GCM_SHA256\n"

// stores logs in with each format. The broker knows only the root authority, so
// the client must also send the intermediate one.
func (k cluster) stores(t *testing.T) {
	intermediate := issue(t, k.authority, "intermediate")
	id := issue(t, intermediate, "billing")
	must := func(data []byte, err error) string {
		expect.NoError(t, err)
		return string(data)
	}
	p12 := func(e *pkcs12.Encoder) string {
		return store(t, "truststore", "PKCS12", must(e.EncodeTrustStore([]*x509.Certificate{k.authority.cert}, secret))) +
			store(t, "keystore", "PKCS12", must(e.Encode(id.key, id.cert, []*x509.Certificate{intermediate.cert}, secret)))
	}
	encrypted := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte(must(pkcs8.MarshalPrivateKey(id.key, []byte(secret), nil)))})
	trust, keys := store(t, "truststore", "JKS", trustJKS(t, k.authority)), store(t, "keystore", "JKS", keyJKS(t, id, intermediate))
	with := func(stores string) client {
		return client{address: k.mutualTLS, properties: "security.protocol=SSL\n" + stores}
	}

	k.accepts(t, "JKS", with(trust+keys+"debug=conf,security\n"))
	k.accepts(t, "PKCS12", with(p12(pkcs12.Modern)))
	k.accepts(t, "PKCS12 with old ciphers", with(p12(pkcs12.LegacyRC2))) // as `openssl pkcs12 -legacy` writes
	k.accepts(t, "encrypted PEM", with(trusting(t, "SSL", k.authority)+"ssl.key.password="+secret+"\n"+
		store(t, "keystore", "PEM", string(encrypted)+id.certPEM+intermediate.certPEM)))
	refuses(t, "wrong key store password", with(trust+keys+"ssl.keystore.password="+secret+"2\n"), `keystore.store": the password is wrong`)
	refuses(t, "wrong trust store password", with(trust+keys+"ssl.truststore.password="+secret+"2\n"), "check ssl.truststore.password")
	refuses(t, "missing trust store", with("ssl.truststore.location=no-such.pem\n"), `"no-such.pem"`)
	refuses(t, "another's trust store", with(store(t, "truststore", "JKS", trustJKS(t, issue(t, nil, "stranger")))+keys), "not trusted")
}

func store(t *testing.T, kind, format, content string) string {
	return fmt.Sprintf("ssl.%[1]s.type=%s\nssl.%[1]s.location=%[3]s\nssl.%[1]s.password=%[4]s\n", kind, format, file(t, kind+".store", content), secret)
}

func certificateEntry(id *identity) keystore.Certificate {
	return keystore.Certificate{Type: "X509", Content: id.cert.Raw}
}

func trustJKS(t *testing.T, authority *identity) string {
	ks := keystore.New()
	expect.NoError(t, ks.SetTrustedCertificateEntry("authority", keystore.TrustedCertificateEntry{Certificate: certificateEntry(authority)}))
	return encodeJKS(t, ks)
}

func keyJKS(t *testing.T, id, issuer *identity) string {
	key, _ := pem.Decode([]byte(id.keyPEM))
	ks := keystore.New()
	entry := keystore.PrivateKeyEntry{PrivateKey: key.Bytes, CertificateChain: []keystore.Certificate{certificateEntry(id), certificateEntry(issuer)}}
	expect.NoError(t, ks.SetPrivateKeyEntry("client", entry, []byte(secret)))
	return encodeJKS(t, ks)
}

func encodeJKS(t *testing.T, ks keystore.KeyStore) string {
	var b bytes.Buffer
	expect.NoError(t, ks.Store(&b, []byte(secret)))
	return b.String()
}

func revoking(t *testing.T, authority, revoked *identity) string {
	before := time.Now().Add(-time.Hour)
	list, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: before, NextUpdate: before.Add(24 * time.Hour),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: revoked.cert.SerialNumber, RevocationTime: before}},
	}, authority.cert, authority.key)
	expect.NoError(t, err)
	return "ssl.crl.location=" + file(t, "revoked.pem", string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: list}))) + "\n"
}
