package credentials

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver/props"
)

// A Dialer makes TLS connections. Any goroutine may use it.
type Dialer struct {
	config      *tls.Config
	verify      bool
	checkHost   bool
	revocations []*x509.RevocationList // nil if they are not checked
}

// Dialer reads the stores, and returns a Dialer that uses them.
func (t TLS) Dialer() (*Dialer, error) {
	authorities, trustErr := t.Authorities()
	identity, keyErr := t.Identity()
	revocations, listErr := t.revocations()
	config, err := t.Algorithms()
	if err = errors.Join(trustErr, keyErr, listErr, err); err != nil {
		return nil, err
	}
	if authorities != nil {
		config.RootCAs = x509.NewCertPool()
		for _, c := range parseAll(authorities) {
			config.RootCAs.AddCert(c)
		}
	}
	if identity != nil {
		// Go would withhold a certificate whose issuer the server does not list, and hide why it is refused.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return identity, nil }
	}
	return &Dialer{
		config: config, revocations: revocations,
		verify:    props.Flag(t.properties, "enable."+t.Name("certificate.verification"), true),
		checkHost: !strings.EqualFold(t.get("endpoint.identification.algorithm"), "none"),
	}, nil
}

// DialContext connects to address and completes the handshake. A certificate
// that is not accepted gives a [*tls.CertificateVerificationError].
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: d.ConfigFor(host)}).DialContext(ctx, network, address)
}

// ConfigFor returns the settings for a connection to host.
func (d *Dialer) ConfigFor(host string) *tls.Config {
	config := d.config.Clone()
	config.ServerName = host
	// Go's own check cannot leave out the host name, nor find it where Java does.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(s tls.ConnectionState) error {
		if err := d.check(s.PeerCertificates, host); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: s.PeerCertificates, Err: err}
		}
		return nil
	}
	return config
}

func (d *Dialer) check(offered []*x509.Certificate, host string) error {
	if !d.verify {
		return nil
	}
	options := x509.VerifyOptions{Roots: d.config.RootCAs, Intermediates: x509.NewCertPool()}
	for _, c := range offered[1:] {
		options.Intermediates.AddCert(c)
	}
	chains, err := offered[0].Verify(options)
	if err == nil && d.checkHost {
		err = checkHost(*offered[0], host)
	}
	if err == nil && d.revocations != nil {
		err = d.checkRevocation(chains[0])
	}
	return err
}

// checkHost takes the common name of a certificate that lists no DNS name for
// one, as Java and OpenSSL do. keytool makes such certificates by default.
func checkHost(c x509.Certificate, host string) error {
	if len(c.DNSNames) == 0 && c.Subject.CommonName != "" {
		c.DNSNames = []string{c.Subject.CommonName}
	}
	return c.VerifyHostname(host)
}

func (t TLS) revocations() ([]*x509.RevocationList, error) {
	const suffix = "crl.location"
	if t.get(suffix) == "" {
		return nil, nil
	}
	data, err := readFile(t.get(suffix))
	if err != nil {
		return nil, t.explain(suffix, err)
	}
	var lists []*x509.RevocationList
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if list, err := x509.ParseRevocationList(block.Bytes); err == nil {
			lists = append(lists, list)
		}
	}
	if lists == nil {
		return nil, t.explain(suffix, errors.New("it holds no revocation list; give one of version 2, as PEM"))
	}
	return lists, nil
}

// checkRevocation wants a current list from the issuer of the server's own
// certificate, as librdkafka does.
func (d *Dialer) checkRevocation(chain []*x509.Certificate) error {
	own, issuer := chain[0], chain[min(1, len(chain)-1)]
	err := errors.New("ssl.crl.location has no current list from the certificate's issuer")
	for _, list := range d.revocations {
		if !bytes.Equal(list.RawIssuer, own.RawIssuer) || list.CheckSignatureFrom(issuer) != nil {
			continue
		}
		if slices.ContainsFunc(list.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(own.SerialNumber) == 0 }) {
			return fmt.Errorf("ssl.crl.location lists certificate %x as revoked", own.SerialNumber)
		}
		if list.NextUpdate.IsZero() || time.Now().Before(list.NextUpdate) {
			err = nil
		}
	}
	return err
}
