package shared

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
)

const tokenTimeout = 30 * time.Second

// ErrNoTokenSource says that a login needs tokens and nothing supplies them.
var ErrNoTokenSource = errors.New("sasl.mechanism is OAUTHBEARER, but neither OAuthToken nor sasl.oauthbearer.method=oidc is set")

// FetchToken calls a user's token function with a time limit, and checks its
// result. A panic becomes an error.
func FetchToken(ctx context.Context, source func(context.Context) (driver.Token, error)) (t driver.Token, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the token function panicked: %v", v)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	switch t, err = source(ctx); {
	case err != nil:
		return t, fmt.Errorf("the token function failed: %w", err)
	case t.Value == "":
		return t, errors.New("the token function returned no Value")
	case !t.Expiry.After(time.Now()):
		return t, errors.New("the token function returned an Expiry that is unset or past")
	}
	// Arithmetic overflows on a date that means "never".
	if limit := time.Now().AddDate(1, 0, 0); t.Expiry.After(limit) {
		t.Expiry = limit
	}
	return t, nil
}

// RenewTokens passes use a token now, and another after three quarters of each
// one's lifetime, until ctx ends. If source or use fails, it calls failed and
// tries again within ten seconds.
func RenewTokens(ctx context.Context, source func(context.Context) (driver.Token, error), use func(driver.Token) error, failed func(error)) {
	for retry := time.Second; ; {
		t, err := FetchToken(ctx, source)
		if err == nil {
			err = use(t)
		}
		wait := max(time.Until(t.Expiry)/4*3, 100*time.Millisecond)
		if err == nil {
			retry = time.Second
		} else {
			failed(err)
			wait, retry = retry, min(2*retry, 10*time.Second)
		}
		if !await.Sleep(ctx, wait) {
			return
		}
	}
}
