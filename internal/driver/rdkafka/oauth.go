//go:build cgo

package rdkafka

import (
	"errors"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// renewTokens supplies the client with tokens until closing begins. It keeps its
// own time, because librdkafka's reminder comes through Poll, behind whatever
// records are queued, and not at all during a rebalance.
func (l *link) renewTokens() { shared.RenewTokens(l.life, l.token, l.useToken, l.failToken) }

func (l *link) useToken(t driver.Token) error {
	if !l.enter() {
		return errClosed
	}
	defer l.leave()
	err := l.handle.SetOAuthBearerToken(kafka.OAuthBearerToken{
		TokenValue: t.Value, Expiration: t.Expiry, Principal: t.Principal, Extensions: t.Extensions,
	})
	if err != nil {
		// After the colon, librdkafka quotes the token.
		reason, _, _ := strings.Cut(err.Error(), ": ")
		return errors.New("the token cannot be used: " + reason)
	}
	l.tokenErr.Store(nil)
	return nil
}

// failToken reports that there is no new token. The last one stays in use.
func (l *link) failToken(cause error) {
	if !l.enter() {
		return
	}
	defer l.leave()
	l.tokenErr.Store(&cause)
	if l.handle.SetOAuthBearerTokenFailure(cause.Error()) != nil {
		l.logger.Error("an OAuth token function needs sasl.mechanism=OAUTHBEARER and a security.protocol of sasl_ssl or sasl_plaintext")
	}
}

// tokenWanted answers librdkafka's request for a token, if nobody else will.
func (l *link) tokenWanted() {
	if l.token == nil {
		l.failToken(shared.ErrNoTokenSource)
	}
}
