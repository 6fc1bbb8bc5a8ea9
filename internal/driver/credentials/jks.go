package credentials

import (
	"bytes"
	"fmt"
	"unicode"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
)

func (o opening) jks(data []byte) (store, error) {
	ks := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	storePassword, err := o.store.latin1()
	if err != nil {
		return store{}, err
	}
	// The store's password only guards a checksum, which Java leaves unchecked
	// without one. Load looks at it last, and has no error value for it.
	switch err := ks.Load(bytes.NewReader(data), storePassword); {
	case err == nil:
	case err.Error() != "got invalid digest":
		return store{}, fmt.Errorf("this JKS store is damaged (%w); copy it again, as a binary file", err)
	case o.store.value != "":
		return store{}, o.store.refused()
	}
	var s store
	for _, alias := range ks.Aliases() {
		if entry, err := ks.GetTrustedCertificateEntry(alias); err == nil {
			s.certificates = append(s.certificates, entry.Certificate.Content)
		} else if err := o.addKeyEntry(&s, ks, alias); err != nil {
			return store{}, err
		}
	}
	return s, nil
}

func (o opening) addKeyEntry(s *store, ks keystore.KeyStore, alias string) error {
	chain, err := ks.GetPrivateKeyEntryCertificateChain(alias)
	if err != nil {
		return err
	}
	if !o.wantKeys {
		chain = chain[:min(1, len(chain))] // Java trusts a key's own certificate, but not its issuers
	}
	for _, c := range chain {
		s.certificates = append(s.certificates, c.Content)
	}
	if !o.wantKeys {
		return nil
	}
	keyPassword, err := o.keyPassword().latin1()
	if err != nil {
		return err
	}
	entry, err := ks.GetPrivateKeyEntry(alias, keyPassword)
	if err != nil {
		return o.keyPassword().refused()
	}
	key, err := parseKey(entry.PrivateKey)
	if err != nil {
		return err
	}
	return s.addKey(key)
}

// latin1 returns the password for keystore-go, which takes each byte for one of
// Java's characters.
func (p password) latin1() ([]byte, error) {
	var b []byte
	for _, r := range p.value {
		if r > unicode.MaxLatin1 {
			return nil, fmt.Errorf("%s has a character outside Latin-1, which cannot open a JKS store here; change it with keytool", p.name)
		}
		b = append(b, byte(r))
	}
	return b, nil
}
