package schema

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// maxAnswer is the most bytes of an answer that are read.
const maxAnswer = 16 << 20

// A transport has an [http.Transport] for each of the registry's hosts, since the TLS
// settings that come from Properties are for one host each.
type transport struct {
	hosts    map[string]*http.Transport
	failover bool // there are several URLs
}

func newTransport(urls []*url.URL, tlsFor func(host string) *tls.Config) *transport {
	t := &transport{map[string]*http.Transport{}, len(urls) > 1}
	for _, u := range urls {
		// Lookups are rare, so a connection is not kept for long.
		t.hosts[u.Hostname()] = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsFor(u.Hostname()), IdleConnTimeout: 10 * time.Second}
	}
	return t
}

// client follows no redirect, so that a login goes only to the hosts that were named.
func (t *transport) client(timeout time.Duration) *http.Client {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: t, Timeout: timeout, CheckRedirect: stay}
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := t.hosts[r.URL.Hostname()].RoundTrip(r)
	if err != nil {
		return nil, err
	}
	// Package sr tries the next URL only after an error.
	if t.failover && anotherMayAnswer(answer.StatusCode) {
		_ = answer.Body.Close()
		return nil, fmt.Errorf("the answer is %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	answer.Body = http.MaxBytesReader(nil, answer.Body, maxAnswer)
	return answer, nil
}

func anotherMayAnswer(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

func (t *transport) closeIdle() {
	for _, host := range t.hosts {
		host.CloseIdleConnections()
	}
}
