package credentials

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Algorithms returns a Config with the versions, cipher suites and curves that
// the properties allow. It does no I/O.
func (t TLS) Algorithms() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	var errs []error
	for _, setting := range []struct {
		suffix string
		apply  func(*tls.Config, []string) error
	}{{"enabled.protocols", limitVersions}, {"cipher.suites", limitSuites}, {"curves.list", limitCurves}} {
		if items := splitList(t.get(setting.suffix)); len(items) > 0 {
			if err := setting.apply(config, items); err != nil {
				errs = append(errs, fmt.Errorf("property %q: %w", t.Name(setting.suffix), err))
			}
		}
	}
	return config, errors.Join(errs...)
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(",: \t", r) })
}

func limitVersions(config *tls.Config, names []string) error {
	switch old, current := slices.Contains(names, "TLSv1.2"), slices.Contains(names, "TLSv1.3"); {
	case !old && !current:
		return errors.New("it allows no version of TLS that is still safe; add TLSv1.2 or TLSv1.3")
	case !old:
		config.MinVersion = tls.VersionTLS13
	case !current:
		config.MaxVersion = tls.VersionTLS12
	}
	return nil
}

// isTLS13 reports whether name is a suite of TLS 1.3. Neither Go nor librdkafka
// can choose among those, and all of them are strong.
func isTLS13(name string) bool {
	return strings.HasPrefix(name, "TLS_AES_") || strings.HasPrefix(name, "TLS_CHACHA20_")
}

func limitSuites(config *tls.Config, names []string) error {
	for _, name := range names {
		if strings.ContainsAny(name[:1], "!-+@") {
			return errors.New("franz-go cannot follow OpenSSL's rules, such as !MD5; list the suites by name")
		}
	}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		if !isTLS13(suite.Name) && (slices.Contains(names, suite.Name) || slices.Contains(names, toOpenSSL.Replace(suite.Name))) {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	switch {
	case config.CipherSuites != nil:
	case slices.ContainsFunc(names, isTLS13):
		config.MinVersion = tls.VersionTLS13
	default:
		return errors.New("it names no suite that Go has; add one such as TLS_AES_256_GCM_SHA384, or remove it")
	}
	return nil
}

// toOpenSSL turns a suite's standard name, which Go and Java use, into OpenSSL's.
var toOpenSSL = strings.NewReplacer(
	"TLS_RSA_WITH_", "", "TLS_", "", "_WITH_", "-", "CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305",
	"3DES_EDE_CBC", "DES-CBC3", "AES_", "AES", "_CBC", "", "_", "-")

// OnlyTLS13 reports whether cipher suites are listed, and all are of TLS 1.3.
func (t TLS) OnlyTLS13() bool {
	names := splitList(t.get("cipher.suites"))
	return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !isTLS13(name) })
}

var curves = map[string]tls.CurveID{
	"x25519": tls.X25519, "x25519mlkem768": tls.X25519MLKEM768,
	"p-256": tls.CurveP256, "prime256v1": tls.CurveP256, "secp256r1": tls.CurveP256,
	"p-384": tls.CurveP384, "secp384r1": tls.CurveP384,
	"p-521": tls.CurveP521, "secp521r1": tls.CurveP521,
}

func limitCurves(config *tls.Config, names []string) error {
	for _, name := range names {
		if id, ok := curves[strings.ToLower(name)]; ok {
			config.CurvePreferences = append(config.CurvePreferences, id)
		}
	}
	if config.CurvePreferences == nil {
		return errors.New("it names no curve that Go has; add X25519, P-256, P-384 or P-521")
	}
	return nil
}
