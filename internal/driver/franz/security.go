package franz

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/credentials"
	"github.com/harken/harken/internal/driver/props"
)

// securityOptions reads the stores, and returns the options for TLS and SASL.
func securityOptions(s driver.Settings) ([]kgo.Opt, error) {
	p := properties(s.Properties)
	if s.Token != nil {
		p = props.WithToken(p)
	}
	options, tokens, err := loginOptions(p, s.Token, cmp.Or(s.Logger, slog.Default()))
	if err != nil || !props.UsesTLS(p) {
		return options, err
	}
	dialer, err := credentials.ForBrokers(p).Dialer()
	if err != nil {
		return nil, err
	}
	timeout := p.millis(30_000, "socket.connection.setup.timeout.ms") // kgo.DialTimeout applies only to its own dialer
	return append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if tokens != nil { // without a token, that is the failure to report, as on librdkafka
			if _, err := tokens.current(ctx); err != nil {
				return nil, err
			}
		}
		return dialer.DialContext(ctx, network, address)
	})), nil
}

func loginOptions(p properties, source credentials.TokenFunc, logger *slog.Logger) (options []kgo.Opt, t *tokens, err error) {
	user, password := p["sasl.username"], p["sasl.password"]
	switch props.Mechanism(p) {
	case "":
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	case "OAUTHBEARER":
		if source == nil {
			source, err = credentials.Tokens(p)
		}
		t = newTokens(source, logger)
		options = append(options, kgo.SASL(oauth.Oauth(t.current)), kgo.WithHooks(t))
	default:
		err = errors.New("franz-go has no such sasl.mechanism; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	}
	return options, t, err
}
