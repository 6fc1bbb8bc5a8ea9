package credentials

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"

	"github.com/youmark/pkcs8"
)

func isPEM(data []byte) bool { return bytes.Contains(data, []byte("-----BEGIN ")) }

func (o opening) pem(data []byte) (store, error) {
	var s store
	data = bytes.ReplaceAll(data, []byte("\uFEFF"), nil) // a byte order mark would hide the block after it
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if err := o.addBlock(&s, block); err != nil {
			return store{}, err
		}
	}
	return s, nil
}

func (o opening) addBlock(s *store, block *pem.Block) error {
	switch {
	case block.Type == "CERTIFICATE", block.Type == "X509 CERTIFICATE":
		s.certificates = append(s.certificates, block.Bytes)
	case block.Type == "TRUSTED CERTIFICATE":
		return errors.New("it holds OpenSSL's own trust settings; remove them with `openssl x509`")
	case strings.HasSuffix(block.Type, "PRIVATE KEY") && o.wantKeys:
		key, err := decodeKey(block, o.keyPassword())
		if err != nil {
			return err
		}
		return s.addKey(key)
	}
	return nil
}

func decodeKey(block *pem.Block, p password) (crypto.PrivateKey, error) {
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY":
		if key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(p.value)); err == nil {
			return key, nil
		}
		// Kafka's manual has keys encrypted with a cipher of PKCS12, which pkcs8 lacks.
		if der, err := decryptAsPKCS12(block.Bytes, p.value); err == nil {
			return parseKey(der)
		}
		return nil, p.refused()
	case block.Headers["DEK-Info"] != "":
		der, err := x509.DecryptPEMBlock(block, []byte(p.value)) //nolint:staticcheck // the format is weak, but such keys are in use
		if key, unparsed := parseKey(der); err == nil && unparsed == nil {
			return key, nil
		}
		return nil, p.refused()
	}
	return parseKey(block.Bytes)
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errKeyType
}

// CertificatesPEM returns certificates as text.
func CertificatesPEM(certificates [][]byte) string {
	var text []byte
	for _, der := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return string(text)
}

// KeyPEM returns a key as text, unencrypted.
func KeyPEM(key crypto.PrivateKey) (string, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), err
}
