package secure_test

import "testing"

var mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// A cluster has a listener for each kind of security.
type cluster struct {
	pki
	tls, mutualTLS, saslTLS, saslPlaintext string // addresses
	// topic returns an empty topic of one partition, behind that address.
	topic func(t *testing.T, address string) string
}

func (k cluster) accepts(t *testing.T, name string, c client) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		c.works(t, k.topic(t, c.address))
	})
}

func refuses(t *testing.T, name string, c client, why string) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		c.isRefused(t, why)
	})
}

// suite is what must hold on any broker.
func (k cluster) suite(t *testing.T) {
	ssl, saslSSL := trusting(t, "SSL", k.authority), trusting(t, "SASL_SSL", k.authority)
	k.accepts(t, "TLS", client{address: k.tls, properties: ssl})
	k.accepts(t, "mutual TLS", client{address: k.mutualTLS, properties: ssl + presenting(t, k.client)})
	k.accepts(t, "mutual TLS inline", client{address: k.mutualTLS, properties: "security.protocol=SSL\n" +
		inline("ssl.truststore.certificates", k.authority.certPEM) +
		inline("ssl.keystore.certificate.chain", k.client.certPEM) + inline("ssl.keystore.key", k.client.keyPEM)})
	k.stores(t)
	k.accepts(t, "cipher suites of TLS 1.3", client{address: k.tls, properties: ssl + onlyTLS13})
	for _, m := range mechanisms {
		k.accepts(t, m, client{address: k.saslTLS, properties: saslSSL + login(m, quotedPassword)})
	}
	k.accepts(t, "login without TLS", client{address: k.saslPlaintext, properties: "security.protocol=SASL_PLAINTEXT\n" + login("PLAIN", quotedPassword)})

	for _, m := range mechanisms {
		refuses(t, "wrong password for "+m, client{address: k.saslTLS, properties: saslSSL + login(m, secret)}, "password")
	}
	refuses(t, "untrusted broker", client{address: k.tls, properties: trusting(t, "SSL", issue(t, nil, "stranger"))}, "certificate is not trusted")
	refuses(t, "no client certificate", client{address: k.mutualTLS, properties: ssl}, "this client's certificate")
	// Were the authority's name another, the client might not offer the certificate at all.
	forged := issue(t, issue(t, nil, "authority"), "billing")
	refuses(t, "untrusted client", client{address: k.mutualTLS, properties: ssl + presenting(t, forged)}, "this client's certificate")
}
