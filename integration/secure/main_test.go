//go:debug x509usefallbackroots=1

package secure_test

import (
	"crypto/x509"
	"testing"

	"github.com/harken/harken/internal/testing/testbed"
)

// publicAuthority stands in for the system's authorities.
var publicAuthority *identity

func TestMain(m *testing.M) {
	var err error
	if publicAuthority, err = newIdentity(nil, "public authority"); err != nil {
		panic(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(publicAuthority.cert)
	x509.SetFallbackRoots(roots)
	testbed.Main(m, 8)
}
