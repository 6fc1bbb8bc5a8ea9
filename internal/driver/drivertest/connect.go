package drivertest

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

// connect makes a consumer, connects it and closes it.
func (s suite) connect(ctx context.Context, settings driver.Settings) error {
	c, err := s.NewConsumer(settings, "g")
	if err != nil {
		return err
	}
	defer func() { _ = c.Close(context.Background()) }() // it has joined nothing
	return c.Connect(ctx)
}

// wantNoConnection checks what a consumer and a producer say about settings.
func (s suite) wantNoConnection(t *testing.T, settings driver.Settings, wait time.Duration, class driver.Class, phrases ...string) (errs []error) {
	t.Helper()
	for _, connect := range []func(context.Context) error{
		func(ctx context.Context) error { return s.connect(ctx, settings) },
		func(ctx context.Context) error {
			sender := s.NewSender(settings)
			defer sender.Close()
			return sender.Send(ctx, []delivery.Outgoing{{Topic: "t"}})
		},
	} {
		ctx, cancel := context.WithTimeout(context.Background(), wait)
		err := connect(ctx)
		cancel()
		WantError(t, err, class, driver.CodeOf(err), phrases...)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a secret in %q", err)
		}
		errs = append(errs, err)
	}
	return errs
}

func (s suite) TestUnreachableBrokerIsNamed(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer func() { expect.NoError(t, l.Close()) }()
	addr := l.Addr().String() // takes connections and never answers
	s.wantNoConnection(t, Settings(t, []string{addr}, kafkatest.Eager, nil), 200*time.Millisecond, driver.Retriable, addr)
}

// hangsUp returns an address that hangs up on whatever it is sent, as Kafka does
// on what it cannot read and a proxy does while its broker restarts.
func hangsUp(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, l.Close()) })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = conn.Read(make([]byte, 4))
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func (s suite) TestAnAddressThatHangsUpFailsNoStart(t *testing.T) {
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	c := newCluster(t, kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates}))
	settings := Settings(t, append(c.ListenAddrs(), hangsUp(t), hangsUp(t)), kafkatest.Eager, map[string]string{
		"security.protocol": "ssl", "enable.ssl.certificate.verification": "false",
	})
	for range 8 {
		expect.NoError(t, s.connect(patience(t), settings))
	}
}

func (s suite) TestTLSMistakes(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	secure := kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates})
	ssl := map[string]string{"security.protocol": "ssl"}
	t.Run("untrusted", func(t *testing.T) {
		settings := Settings(t, newCluster(t, secure).ListenAddrs(), kafkatest.Eager, ssl)
		s.wantNoConnection(t, settings, time.Minute, driver.Misconfigured, "not trusted", "ssl.ca.location")
	})
	t.Run("plaintext to TLS", func(t *testing.T) {
		settings := Settings(t, newCluster(t, secure).ListenAddrs(), kafkatest.Eager, nil)
		s.wantNoConnection(t, settings, 2*time.Second, driver.Retriable, "expects TLS")
	})
	t.Run("TLS to plaintext", func(t *testing.T) {
		t.Parallel()
		s.wantNoConnection(t, Settings(t, []string{hangsUp(t)}, kafkatest.Eager, ssl), 2*time.Second, driver.Retriable, "does not speak TLS")
	})
}

// guarded starts a broker that accepts a login if it contains "sesame".
func guarded(t *testing.T, extra map[string]string) (settings driver.Settings, logins chan string) {
	c := newCluster(t)
	logins = make(chan string, 1000)
	c.ControlKey(kmsg.SASLHandshake.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return r.ResponseKind(), nil, true
	})
	c.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		login, answer := string(r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !strings.Contains(login, "sesame") {
			answer.ErrorCode, answer.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: Invalid username or password")
		}
		select {
		case logins <- login:
		default:
		}
		return answer, nil, true
	})
	settings = Settings(t, c.ListenAddrs(), kafkatest.Eager, extra)
	settings.Properties["security.protocol"] = "sasl_plaintext"
	return settings, logins
}

func (s suite) TestWrongPassword(t *testing.T) {
	settings, _ := guarded(t, map[string]string{"sasl.mechanism": "PLAIN", "sasl.username": "u", "sasl.password": "hunter2"})
	s.wantNoConnection(t, settings, time.Minute, driver.Misconfigured, "refused the login", "sasl.password")
}

func (s suite) TestTokensAreUsedAndRenewedWithoutPolling(t *testing.T) {
	settings, logins := guarded(t, nil)
	calls := make(chan struct{}, 100)
	settings.Token = func(context.Context) (driver.Token, error) {
		calls <- struct{}{}
		return driver.Token{Value: "sesame", Expiry: time.Now().Add(time.Second), Extensions: map[string]string{"cluster": "c1"}}, nil
	}
	conn, err := s.NewConsumer(settings, "g")
	expect.NoError(t, err)
	defer func() { expect.NoError(t, conn.Close(context.Background())) }()
	expect.NoError(t, conn.Connect(patience(t)))
	if login := <-logins; !strings.Contains(login, "Bearer sesame") || !strings.Contains(login, "cluster=c1") {
		t.Errorf("logged in with %q", login)
	}
	<-calls
	<-calls
}

func (s suite) TestTokenFailures(t *testing.T) {
	settings, _ := guarded(t, map[string]string{"sasl.mechanism": "OAUTHBEARER"})
	s.wantNoConnection(t, settings, time.Minute, driver.Misconfigured, "neither OAuthToken")

	down := errors.New("the issuer is down")
	settings.Token = func(context.Context) (driver.Token, error) { return driver.Token{}, down }
	for _, err := range s.wantNoConnection(t, settings, time.Minute, driver.Misconfigured, down.Error()) {
		if !errors.Is(err, down) {
			t.Errorf("%v does not wrap the function'settings error", err)
		}
	}
	settings.Token = func(context.Context) (driver.Token, error) { panic("oops") }
	s.wantNoConnection(t, settings, time.Minute, driver.Misconfigured, "panicked")
	settings.Token = func(context.Context) (driver.Token, error) {
		return driver.Token{Value: "hunter2\x01", Expiry: time.Now().Add(time.Hour)}, nil
	}
	s.wantNoConnection(t, settings, time.Minute, driver.Misconfigured, "cannot be used")
}
