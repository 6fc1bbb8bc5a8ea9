package franz

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/credentials"
	"github.com/harken/harken/internal/driver/shared"
)

// tokens holds a client's OAuth token, and renews it until the client closes.
// A login then never waits for the source, except for the first token.
type tokens struct {
	source credentials.TokenFunc
	logger *slog.Logger
	tried  chan struct{} // closed once the source has first returned
	once   sync.Once

	mu    sync.Mutex
	token driver.Token
	err   error // why the source last failed, if it has given no token since
}

func newTokens(source credentials.TokenFunc, logger *slog.Logger) *tokens {
	return &tokens{source: source, logger: logger, tried: make(chan struct{})}
}

// OnNewClient implements [kgo.HookNewClient].
func (t *tokens) OnNewClient(c *kgo.Client) {
	if t.source == nil {
		t.fail(shared.ErrNoTokenSource)
		return
	}
	go shared.RenewTokens(c.Context(), t.source, t.use, func(err error) { // not awaited: the user's function may ignore its context
		if c.Context().Err() == nil {
			t.fail(err)
		}
	})
}

// What RFC 7628 allows in a login.
var (
	tokenSyntax     = regexp.MustCompile(`^[A-Za-z0-9._~+/-]+=*$`)
	extensionName   = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionSyntax = regexp.MustCompile(`^[\x21-\x7e \t\r\n]*$`)
)

func (t *tokens) use(token driver.Token) error {
	if !tokenSyntax.MatchString(token.Value) {
		return errors.New("the token cannot be used: it may hold only letters, digits and -._~+/=")
	}
	for name, value := range token.Extensions {
		if name == "auth" || !extensionName.MatchString(name) || !extensionSyntax.MatchString(value) {
			return errors.New(`the token cannot be used: an extension's name must be letters, but not "auth", and its value printable ASCII`)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.token, t.err = token, nil
	t.once.Do(func() { close(t.tried) })
	return nil
}

// fail records that there is no new token. The last one stays in use until it expires.
func (t *tokens) fail(err error) {
	t.mu.Lock()
	news := t.err == nil || t.err.Error() != err.Error()
	t.err = err
	t.once.Do(func() { close(t.tried) })
	t.mu.Unlock()
	if news {
		t.logger.Warn("the client has no new OAuth token", "error", shared.Explain("", err, shared.NoToken.Advice()))
	}
}

func (t *tokens) current(ctx context.Context) (oauth.Auth, error) {
	select {
	case <-t.tried:
	case <-ctx.Done():
		return oauth.Auth{}, ctx.Err()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.token.Expiry.After(time.Now()) {
		return oauth.Auth{}, tokenError{cmp.Or(t.err, errors.New("the token has expired, and the token function has not yet returned another"))}
	}
	return oauth.Auth{Token: t.token.Value, Extensions: t.token.Extensions}, nil
}
