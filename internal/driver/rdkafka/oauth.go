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
func (c *client) renewTokens() { shared.RenewTokens(c.ctx, c.token, c.useToken, c.failToken) }

func (c *client) useToken(t driver.Token) error {
	if !c.acquire() {
		return errClosed
	}
	defer c.release()
	err := c.handle.SetOAuthBearerToken(kafka.OAuthBearerToken{
		TokenValue: t.Value, Expiration: t.Expiry, Principal: t.Principal, Extensions: t.Extensions,
	})
	if err != nil {
		// After the colon, librdkafka quotes the token.
		reason, _, _ := strings.Cut(err.Error(), ": ")
		return errors.New("the token cannot be used: " + reason)
	}
	c.tokenErr.Store(nil)
	return nil
}

// failToken reports that there is no new token. The last one stays in use.
func (c *client) failToken(cause error) {
	if !c.acquire() {
		return
	}
	defer c.release()
	c.tokenErr.Store(&cause)
	if c.handle.SetOAuthBearerTokenFailure(cause.Error()) != nil {
		c.logger.Error("an OAuth token function needs sasl.mechanism=OAUTHBEARER and a security.protocol of sasl_ssl or sasl_plaintext")
	}
}

// tokenWanted fails librdkafka's request for a token if nothing supplies them.
func (c *client) tokenWanted() {
	if c.token == nil {
		c.failToken(shared.ErrNoTokenSource)
	}
}
