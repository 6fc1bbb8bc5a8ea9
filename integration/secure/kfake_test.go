package secure_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/harken/harken/internal/testing/expect"
)

func serving(id *identity) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{id.cert.Raw}, PrivateKey: id.key}}}
}

// fakes are in-process brokers by address, since each has only one listener.
type fakes map[string]*kfake.Cluster

func (f fakes) start(t *testing.T, options ...kfake.Opt) string {
	c, err := kfake.NewCluster(append(options, kfake.NumBrokers(1))...)
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	f[c.ListenAddrs()[0]] = c
	return c.ListenAddrs()[0]
}

func (f fakes) topic(t *testing.T, address string) string {
	name := rand.Text()
	expect.NoError(t, f[address].CreateTopic(name, 1, nil))
	return name
}

func TestInProcess(t *testing.T) {
	p, brokers := newPKI(t), fakes{}
	mutual := serving(p.broker)
	mutual.ClientAuth, mutual.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	mutual.ClientCAs.AddCert(p.authority.cert)
	sasl := []kfake.Opt{kfake.EnableSASL()}
	for _, m := range mechanisms {
		sasl = append(sasl, kfake.Superuser(m, "billing", password))
	}
	k := cluster{
		pki: p, topic: brokers.topic,
		tls:           brokers.start(t, kfake.TLS(serving(p.broker))),
		mutualTLS:     brokers.start(t, kfake.TLS(mutual)),
		saslTLS:       brokers.start(t, append(slices.Clone(sasl), kfake.TLS(serving(p.broker)))...),
		saslPlaintext: brokers.start(t, sasl...),
	}
	misnamed := brokers.start(t, kfake.TLS(serving(issue(t, p.authority, "elsewhere", net.IPv4(127, 0, 0, 2)))))

	k.suite(t)
	ssl := trusting(t, "SSL", p.authority)
	refuses(t, "certificate of another host", client{address: misnamed, properties: ssl}, "not for this host name")
	k.accepts(t, "host check turned off", client{address: misnamed, properties: ssl + "ssl.endpoint.identification.algorithm=\n"})
	byCommonName := brokers.start(t, kfake.TLS(serving(issue(t, p.authority, "localhost", net.IPv4(127, 0, 0, 1)))))
	t.Run("host as the common name", func(t *testing.T) {
		client{address: strings.Replace(byCommonName, "127.0.0.1", "localhost", 1), properties: ssl}.works(t, brokers.topic(t, byCommonName))
	})
	refuses(t, "untrusted, with the host check turned off",
		client{address: misnamed, properties: trusting(t, "SSL", issue(t, nil, "stranger")) + "ssl.endpoint.identification.algorithm=\n"}, "not trusted")
	k.accepts(t, "verification turned off", client{address: misnamed, properties: "security.protocol=SSL\nenable.ssl.certificate.verification=false\n"})
	k.accepts(t, "another's certificate revoked", client{address: k.tls, properties: ssl + revoking(t, p.authority, p.client)})
	refuses(t, "certificate revoked", client{address: k.tls, properties: ssl + revoking(t, p.authority, p.broker)}, "not trusted")

	older := serving(p.broker)
	older.MaxVersion, older.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384}
	tls12 := brokers.start(t, kfake.TLS(older))
	const suites = "ssl.cipher.suites=TLS_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_"
	k.accepts(t, "cipher suites in Java's names", client{address: tls12, properties: ssl + suites + "256_GCM_SHA384\n"})
	refuses(t, "no cipher suite in common", client{address: tls12, properties: ssl + suites + "128_GCM_SHA256\n"}, "handshake")
	refuses(t, "TLS 1.3 wanted of an older broker", client{address: tls12, properties: ssl + onlyTLS13}, "handshake")
}
