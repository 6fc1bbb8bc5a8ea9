package credentials

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver/props"
)

// assertion returns a JWT with which the client proves who it is: the one in a
// file, or a new one.
func (o oauth) assertion() (string, error) {
	a := TLS{o, oauthPrefix + "assertion."} // for its way of reading keys
	if a.get("file") != "" {
		data, err := readFile(a.get("file"))
		if err != nil {
			return "", a.explain("file", err)
		}
		return strings.TrimSpace(string(data)), nil
	}
	var template struct{ Header, Payload object }
	if path := a.get("jwt.template.file"); path != "" {
		data, err := readFile(path)
		if err == nil && json.Unmarshal(data, &template) != nil {
			err = errors.New(`it is not a template; want JSON of the form {"header": {...}, "payload": {...}}`)
		}
		if err != nil {
			return "", a.explain("jwt.template.file", err)
		}
	}
	algorithm := strings.ToUpper(cmp.Or(a.get("algorithm"), "RS256"))
	header, claims := object{}, object{}
	maps.Copy(header, template.Header)
	maps.Copy(claims, template.Payload)
	header["alg"], header["typ"] = algorithm, "JWT"
	o.addClaims(claims)

	from := cmp.Or(a.firstSet("private.key.pem"), "private.key.file")
	signed := header.encode() + "." + claims.encode()
	var signature []byte
	s, err := a.read(from, opening{key: a.password("private.key.passphrase"), wantKeys: true})
	if err == nil {
		signature, err = s.sign(algorithm, signed)
	}
	if err != nil {
		return "", a.explain(from, err)
	}
	return signed + "." + base64.RawURLEncoding.EncodeToString(signature), nil
}

func (o oauth) addClaims(claims object) {
	seconds := func(claim, fallback string) int64 {
		n, _ := strconv.ParseInt(cmp.Or(o.get("assertion.claim."+claim+".seconds"), fallback), 10, 64) // props.Check has seen it
		return n
	}
	now := time.Now().Unix()
	claims["iat"], claims["exp"], claims["nbf"] = now, now+seconds("exp", "300"), now-seconds("nbf", "60")
	for _, claim := range []string{"aud", "iss", "sub"} {
		if value := o.get("assertion.claim." + claim); value != "" {
			claims[claim] = value
		}
	}
	if props.Flag(o, oauthPrefix+"assertion.claim.jti.include", false) {
		claims["jti"] = rand.Text()
	}
}

// sign returns a signature as RFC 7518 writes it.
func (s *store) sign(algorithm, text string) ([]byte, error) {
	key, err := s.onlyKey()
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(text))
	if key, ok := key.(*rsa.PrivateKey); ok && algorithm == "RS256" {
		return key.Sign(rand.Reader, digest[:], crypto.SHA256)
	}
	if key, ok := key.(*ecdsa.PrivateKey); ok && algorithm == "ES256" && key.Curve == elliptic.P256() {
		r, s, err := ecdsa.Sign(rand.Reader, key, digest[:])
		if err != nil {
			return nil, err
		}
		return append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...), nil
	}
	return nil, fmt.Errorf("its key cannot sign with %s; set %sassertion.algorithm to RS256 for an RSA key, or ES256 for one on P-256", algorithm, oauthPrefix)
}
