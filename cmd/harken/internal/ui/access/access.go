// Package access decides which requests reach the console.
package access

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A Policy says who may use the console, and under which names.
type Policy struct {
	// Remote says that other machines can connect, and so may use any of this one's IP addresses.
	Remote bool
	// Hosts are the console's names besides localhost.
	Hosts []string
	// Logins is nil if none is asked for.
	Logins Logins
}

// NeedsLogin reports whether p lets in anybody but this machine's own users.
// A name besides localhost is for a proxy, which brings others to a loopback address too.
func (p Policy) NeedsLogin() bool { return p.Remote || len(p.Hosts) > 0 }

// IsLoopback reports whether a host, given without a port, can only be this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// knows refuses the name of a site that has pointed its DNS at the console. Any port will do, for a tunnel's sake.
func (p Policy) knows(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	_, err := netip.ParseAddr(host)
	return IsLoopback(host) || p.Remote && err == nil || slices.ContainsFunc(p.Hosts, func(name string) bool { return strings.EqualFold(name, host) })
}

// embedded reports whether another site's page asks for something to use itself. A link from
// there, as in an alert, only opens a page for the person who follows it.
func embedded(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

var responseHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
}

// Guard passes on to next the requests that p allows.
func (p Policy) Guard(next http.Handler, log *slog.Logger) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range responseHeaders {
			w.Header().Set(name, value)
		}
		name, password, tried := r.BasicAuth()
		switch {
		case !p.knows(r.Host):
			http.Error(w, fmt.Sprintf("This console is not %.300q. If that is its name, start it with --host.", r.Host), http.StatusForbidden)
		case crossOrigin.Check(r) != nil || embedded(r):
			http.Error(w, "This request came from another site, and was refused. Open the console itself.", http.StatusForbidden)
		case p.Logins != nil && !p.Logins.Accept(name, password):
			if tried {
				log.Warn("login refused", "from", r.RemoteAddr) // the name may be a password in the wrong field
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="Harken", charset="UTF-8"`)
			http.Error(w, "Log in with a name and password from the console's --logins file.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// Login returns the name under which a request has passed the Guard, or "" if none is asked for.
func (p Policy) Login(r *http.Request) string {
	if p.Logins == nil {
		return ""
	}
	name, _, _ := r.BasicAuth()
	return name
}
