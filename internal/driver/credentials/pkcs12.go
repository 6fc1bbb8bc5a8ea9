package credentials

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"

	"software.sslmate.com/src/go-pkcs12"
)

// pkcs12 tries each of go-pkcs12's decoders, since each takes stores of one shape.
func (o opening) pkcs12(data []byte) (store, error) {
	var s store
	add := func(certificates ...*x509.Certificate) {
		for _, c := range certificates {
			s.certificates = append(s.certificates, c.Raw)
		}
	}
	key, first, others, err := pkcs12.DecodeChain(data, o.store.value)
	switch {
	case err == nil:
		add(first)
		add(others...)
		return s, s.addKey(key)
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return s, o.store.refused()
	case !o.wantKeys && o.store.value != "" && err.Error() == "pkcs12: no MAC in data":
		o.store.value = "" // Java opens such a trust store, as some JDKs' cacerts, with any password
		return o.pkcs12(data)
	}
	if trusted, err := pkcs12.DecodeTrustStore(data, o.store.value); err == nil {
		add(trusted...)
		return s, nil
	}
	// What is left has several keys, or certificates without Java's mark of
	// trust, as `openssl pkcs12 -export -nokeys` writes them.
	blocks, unread := pkcs12.ToPEM(data, o.store.value) //nolint:staticcheck // parseKey reads its keys
	if unread != nil && err.Error() == "pkcs12: private key missing" {
		blocks, unread = readCertificates(data, o.store.value) // DecodeChain has checked the MAC
	}
	if unread != nil {
		return s, fmt.Errorf("it cannot be read as PKCS12 (%.100s); write it again with `keytool -importkeystore -deststoretype JKS`, or give it as PEM", err.Error())
	}
	for _, block := range blocks {
		if err := o.addBlock(&s, block); err != nil {
			return s, err
		}
	}
	return s, nil
}

// go-pkcs12 0.7.4 can decrypt a lone key or lone certificates, but ToPEM takes
// only a whole store with two parts (see its call of getSafeContents). The rest
// of this file builds one in memory, after RFC 7292 and RFC 9579.

// A tagged value is a ContentInfo or a SafeBag.
type tagged struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue `asn1:"explicit,tag:0"`
}

type dataPart struct {
	Type  asn1.ObjectIdentifier
	Bytes []byte `asn1:"explicit,tag:0"`
}

var (
	oidData         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidEncryptedKey = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 2}
	oidPBKDF2       = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
	oidPBMAC1       = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 14}
	oidHMACSHA256   = asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}
)

// readCertificates reads a store that has one part. It does not check the MAC.
func readCertificates(data []byte, password string) ([]*pem.Block, error) {
	var whole struct {
		Version int
		Content dataPart
	}
	var parts struct{ First asn1.RawValue }
	if _, err := asn1.Unmarshal(data, &whole); err != nil {
		return nil, err
	}
	if _, err := asn1.Unmarshal(whole.Content.Bytes, &parts); err != nil {
		return nil, err
	}
	return readPart(parts.First.FullBytes, password)
}

// decryptAsPKCS12 decrypts a PKCS8 key.
func decryptAsPKCS12(encrypted []byte, password string) ([]byte, error) {
	bag := tagged{oidEncryptedKey, asn1.RawValue{Class: asn1.ClassContextSpecific, IsCompound: true, Bytes: encrypted}}
	blocks, err := readPart(marshal(dataPart{oidData, marshal([]tagged{bag})}), password)
	if err != nil {
		return nil, err
	}
	return blocks[0].Bytes, nil
}

// readPart has ToPEM read a store of this part and an empty one. The store's
// MAC protects nothing; ToPEM insists on one.
func readPart(part []byte, password string) ([]*pem.Block, error) {
	content := marshal([]asn1.RawValue{{FullBytes: part}, {FullBytes: marshal(dataPart{oidData, marshal([]tagged{})})}})
	salt := make([]byte, 16)
	key, err := pbkdf2.Key(sha256.New, password, salt, 1, sha256.Size)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(content)

	type algorithm = pkix.AlgorithmIdentifier
	type derivation struct {
		Salt                  []byte
		Iterations, KeyLength int
		Function              algorithm
	}
	type digest struct {
		Algorithm algorithm
		Value     []byte
	}
	type macData struct {
		Digest digest
		Salt   []byte
	}
	hash := algorithm{Algorithm: oidHMACSHA256}
	kdf := algorithm{Algorithm: oidPBKDF2, Parameters: asn1.RawValue{FullBytes: marshal(derivation{salt, 1, sha256.Size, hash})}}
	pbmac := algorithm{Algorithm: oidPBMAC1, Parameters: asn1.RawValue{FullBytes: marshal([]algorithm{kdf, hash})}}
	whole := struct {
		Version int
		Content dataPart
		MAC     macData
	}{3, dataPart{oidData, content}, macData{digest{pbmac, mac.Sum(nil)}, salt}}
	return pkcs12.ToPEM(marshal(whole), password) //nolint:staticcheck // parseKey reads its keys
}

func marshal[T any](value T) []byte {
	der, _ := asn1.Marshal(value) // it fails only for other types than those above
	return der
}
