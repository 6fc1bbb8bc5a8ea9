package franz

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/await"
)

// A committer sends a consumer's commits to its coordinator. It has a connection of its
// own, since a broker answers a connection's requests in order, and a slow commit must
// not hold up heartbeats.
type committer struct {
	*coordinator
	turn chan struct{} // has a value while somebody uses conn
	conn *connection   // nil until it is needed, and after an error
}

func newCommitter(c *client, group string) *committer {
	return &committer{coordinator: &coordinator{client: c, group: group}, turn: make(chan struct{}, 1)}
}

// Request implements [kmsg.Requestor].
func (c *committer) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	at, err := c.find(ctx)
	if err != nil {
		return nil, err
	}
	if c.conn != nil && c.conn.address == at.address && time.Now().Before(c.conn.mutedUntil) {
		if !await.Sleep(ctx, time.Until(c.conn.mutedUntil)) {
			return nil, ctx.Err()
		}
	}
	if c.conn == nil || c.conn.address != at.address || !c.conn.usable() {
		c.close()
		if c.conn, err = c.client.dial(ctx, at.address); err != nil {
			return nil, err
		}
	}
	resp, err := c.conn.Request(ctx, req)
	if err != nil {
		c.close()
	}
	return resp, err
}

// close closes the connection, which no request may be using.
func (c *committer) close() {
	if c.conn != nil {
		c.conn.close()
		c.conn = nil
	}
}
