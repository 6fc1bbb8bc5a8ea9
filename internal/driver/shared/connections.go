package shared

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/harken/harken/internal/driver"
)

// A Failure is a way in which a connection to a broker fails. Each driver works
// it out from its library's errors. Zero means that an error is about something else.
type Failure uint8

// These failures may pass by themselves, as when a broker or its proxy restarts.
const (
	Disconnected          Failure = iota + 1 // for no known reason
	Unreachable                              // no address, no route, refused or timed out
	HungUpInHandshake                        // during the TLS handshake
	HungUpOnFirstRequest                     // as a TLS port does to a client without TLS
	HungUpAfterConnecting                    // as a SASL port does to a client that did not log in
	HungUpInLogin                            // which is how some brokers refuse credentials
)

// These failures are refusals: they last until a person acts.
const (
	PortSpeaksTLS      Failure = iota + HungUpInLogin + 1 // it answered a client without TLS
	HandshakeRefused                                      // for another reason than a certificate
	BrokerUntrusted                                       // its certificate
	CertificateRefused                                    // ours
	NoToken                                               // the source of OAuth tokens gave none
	MechanismRefused
	LoginRefused
)

// IsRefusal reports whether f lasts until a person acts.
func (f Failure) IsRefusal() bool { return f > HungUpInLogin }

// Advice returns what a person should check, or "".
func (f Failure) Advice() string {
	const credentials = "check the user name and password (sasl.username, sasl.password) or the token"
	switch f {
	case Unreachable:
		return "the broker is unreachable: check its address, that it is running, and its advertised.listeners"
	case HungUpInHandshake:
		return "the broker hung up during the TLS handshake: it may be restarting; " +
			"if this port does not speak TLS, set security.protocol to plaintext or sasl_plaintext"
	case HandshakeRefused:
		return "the TLS handshake failed: if this port does not speak TLS, set security.protocol to plaintext or sasl_plaintext"
	case HungUpOnFirstRequest, PortSpeaksTLS:
		return "if this port expects TLS, set security.protocol to ssl or sasl_ssl"
	case HungUpAfterConnecting:
		return "if this port expects a login, set security.protocol to sasl_ssl or sasl_plaintext, with sasl.mechanism and credentials"
	case HungUpInLogin:
		return "the broker hung up during the login: " + credentials
	case BrokerUntrusted:
		return "the broker's certificate is not trusted, or not for this host name: " +
			"set ssl.ca.location to the CA that signed it, and connect by a name that it lists"
	case CertificateRefused:
		return "the broker did not accept this client's certificate: set ssl.certificate.location and ssl.key.location to one that it trusts"
	case NoToken:
		return "check the source of OAuth tokens"
	case MechanismRefused:
		return "the broker refused the login's mechanism: set sasl.mechanism to one that it supports, and check security.protocol"
	case LoginRefused:
		return "the broker refused the login: " + credentials + ", and sasl.mechanism"
	}
	return ""
}

// LoginGrace is how long a running client's logins may be refused before it
// gives up. A broker that has just restarted refuses good credentials until it
// has loaded them.
const LoginGrace = time.Minute

// Connections remembers why a client's connections have failed since a broker
// last answered. Any goroutine may use it.
type Connections struct {
	Brokers string // their addresses, for error messages

	mu           sync.Mutex
	answered     bool // at any time
	failure      error
	kind         Failure // of failure
	refusal      error
	refusedSince time.Time // the first refused login
	loginHangUps int
}

// Answered records that a broker has answered.
func (c *Connections) Answered() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered, c.failure, c.refusal, c.refusedSince, c.loginHangUps = true, nil, nil, time.Time{}, 0
}

// Failed records err, whose text should have kind's advice. It reports whether
// logins have now been refused for longer than [LoginGrace].
func (c *Connections) Failed(kind Failure, err error) (giveUp bool) {
	if kind == 0 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// The last try before a deadline may have no time to connect. That must not hide
	// what an earlier try learned from the broker.
	timeout, _ := errors.AsType[net.Error](err)
	if kind == Unreachable && timeout != nil && timeout.Timeout() && c.failure != nil && c.kind > Unreachable {
		return false
	}
	c.failure, c.kind = err, kind
	if kind == HungUpInLogin {
		c.loginHangUps++
	}
	// One hang-up in a login may be a restart. A second is taken for a refusal.
	if kind.IsRefusal() || kind == HungUpInLogin && c.loginHangUps > 1 {
		c.refusal = err
	}
	if kind != LoginRefused && kind != MechanismRefused {
		return false
	}
	if c.refusedSince.IsZero() {
		c.refusedSince = time.Now()
	}
	return time.Since(c.refusedSince) >= LoginGrace
}

// Failing reports whether a connection has failed since a broker last answered.
func (c *Connections) Failing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure != nil
}

// Refusal returns the last refusal as a Misconfigured error, or nil.
func (c *Connections) Refusal(doing string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal == nil {
		return nil
	}
	return driver.WithClass(driver.Misconfigured, fmt.Errorf("%s: %w", doing, c.refusal))
}

// GaveUp returns the Retriable error of a wait that ended with cause. It adds why
// a connection last failed, or else last, the call's own last error, if any.
func (c *Connections) GaveUp(doing string, cause, last error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	reason := cmp.Or(c.refusal, c.failure, last, errors.New("no answer from "+c.Brokers))
	return driver.WithClass(driver.Retriable, fmt.Errorf("%s: %w: %w", doing, cause, reason))
}

func (c *Connections) everAnswered() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answered
}
