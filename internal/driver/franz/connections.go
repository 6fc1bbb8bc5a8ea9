package franz

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// A tokenError says that a login had no OAuth token to offer.
type tokenError struct{ error }

func (e tokenError) Unwrap() error { return e.error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// failureOf returns how a connection failed, or 0 if err is about something else.
// franz-go and crypto/tls tell some failures apart only in their text.
func failureOf(err error) shared.Failure {
	mentions := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return 0
	case is[tokenError](err):
		return shared.NoToken
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return shared.MechanismRefused
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return shared.LoginRefused
	case is[*tls.CertificateVerificationError](err), mentions("x509: "):
		return shared.BrokerUntrusted
	case mentions("remote error: tls:") && mentions("certificate"):
		return shared.CertificateRefused
	case mentions("remote error: tls:"), is[tls.RecordHeaderError](err):
		return shared.HandshakeRefused
	case mentions("appear to be a tls alert"):
		return shared.PortSpeaksTLS
	case mentions("is SASL missing"):
		return shared.HungUpAfterConnecting
	case mentions("is TLS missing"):
		return shared.HungUpOnFirstRequest
	case op != nil && op.Op == "dial":
		return shared.Unreachable
	case hungUp(err) && (mentions("unable to dial") || mentions("is TLS misconfigured")):
		return shared.HungUpInHandshake
	case hungUp(err):
		return shared.Disconnected
	}
	return 0
}

func hungUp(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || op != nil && !op.Timeout() && !errors.Is(err, net.ErrClosed)
}

// connectionHooks record why connections fail, which franz-go does not return if
// it tries again until a context ends.
type connectionHooks struct{ *shared.Connections }

func (h connectionHooks) OnBrokerConnect(b kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		h.Failed(failureOf(err), describe(address(b), err))
	}
}

func (h connectionHooks) OnBrokerRead(b kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if err != nil && key == kmsg.SASLAuthenticate.Int16() && hungUp(err) {
		h.Failed(shared.HungUpInLogin, shared.Explain(address(b), err, shared.HungUpInLogin.Advice()))
	}
}

func address(b kgo.BrokerMetadata) string { return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))) }

// ask repeats a query until it is answered, fails for good or ctx ends.
func ask[T any](ctx context.Context, c *client, doing string, query func(context.Context) (T, error)) (T, error) {
	return shared.Query(ctx, c.connections, doing, func(limit time.Duration) (value T, err error) {
		if c.Context().Err() != nil {
			return value, errClosed
		}
		try, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if value, err = query(try); err != nil && errors.Is(err, try.Err()) && ctx.Err() == nil {
			return value, errors.New("no answer in time from " + c.connections.Brokers)
		}
		described := describe("", err)
		c.connections.Failed(failureOf(err), described)
		return value, described
	})
}

// connect waits for a broker to answer, or to refuse.
func (c *client) connect(ctx context.Context) error {
	_, err := ask(ctx, c, "connect to Kafka at "+c.connections.Brokers, func(ctx context.Context) (struct{}, error) {
		_, err := c.metadata(ctx, []string{})
		if err != nil && c.connections.Refusal("") != nil {
			err = driver.WithClass(driver.Misconfigured, errRefused)
		}
		return struct{}{}, err
	})
	if refusal := c.connections.Refusal("connect to Kafka at " + c.connections.Brokers); errors.Is(err, errRefused) && refusal != nil {
		return refusal
	}
	return err
}

var errRefused = errors.New("the broker refused the connection")
