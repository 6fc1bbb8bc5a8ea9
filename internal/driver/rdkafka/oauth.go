package rdkafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const tokenTimeout = 30 * time.Second

// renewTokens keeps the client supplied until the link is shut. It keeps its
// own time, because librdkafka's reminder comes through Poll, behind whatever
// records are queued, and not at all during a rebalance.
func (l *link) renewTokens() {
	retry := time.Second
	for {
		expiry, err := l.renewToken()
		wait := max(time.Until(expiry)/4*3, 100*time.Millisecond)
		l.mu.Lock()
		l.tokenErr = err
		l.mu.Unlock()
		if err == nil {
			retry = time.Second
		} else {
			l.failToken(err)
			wait, retry = retry, min(2*retry, 10*time.Second)
		}
		if l.sleep(context.Background(), wait) != nil {
			return
		}
	}
}

func (l *link) renewToken() (expiry time.Time, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the token function panicked: %v", v)
		}
	}()
	ctx, cancel := context.WithTimeout(l.life, tokenTimeout)
	defer cancel()
	t, err := l.token(ctx)
	switch {
	case err != nil:
		return expiry, fmt.Errorf("the token function failed: %w", err)
	case t.Value == "":
		return expiry, errors.New("the token function returned no Value")
	case !t.Expiry.After(time.Now()):
		return expiry, errors.New("the token function returned an Expiry that is unset or past")
	case !l.enter():
		return expiry, errClosed
	}
	defer l.leave()
	// The binding's arithmetic overflows on a date that means "never".
	if limit := time.Now().AddDate(1, 0, 0); t.Expiry.After(limit) {
		t.Expiry = limit
	}
	err = l.handle.SetOAuthBearerToken(kafka.OAuthBearerToken{
		TokenValue: t.Value, Expiration: t.Expiry, Principal: t.Principal, Extensions: t.Extensions,
	})
	if err != nil {
		// After the colon, librdkafka quotes the token.
		reason, _, _ := strings.Cut(err.Error(), ": ")
		return expiry, kafka.NewError(codeOf(err), "the token cannot be used: "+reason, false)
	}
	return t.Expiry, nil
}

// failToken reports that there is no new token. The last one stays in use.
func (l *link) failToken(cause error) {
	if !l.enter() {
		return
	}
	defer l.leave()
	if l.handle.SetOAuthBearerTokenFailure(cause.Error()) != nil {
		l.logger.Error("an OAuth token function needs sasl.mechanism=OAUTHBEARER and a security.protocol of sasl_ssl or sasl_plaintext")
	}
}

// tokenWanted answers librdkafka's request for a token, if nobody else will.
func (l *link) tokenWanted() {
	if l.token == nil {
		l.failToken(errors.New("sasl.mechanism is OAUTHBEARER, but neither OAuthToken nor sasl.oauthbearer.method=oidc is set"))
	}
}
