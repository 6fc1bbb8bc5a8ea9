//go:build postgres

package pgstore_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/internal/testing/expect"
)

// A fault is what a proxy does to the next commit. Each cuts the client off.
type fault int32

const (
	// loseAnswer passes the commit on.
	loseAnswer fault = iota + 1
	// loseCommit drops it, and leaves the server waiting in the transaction.
	loseCommit
	// loseEverything passes it on, and takes no more connections.
	loseEverything
)

// A proxy stands between a pool and the test's server, on loopback.
type proxy struct {
	next   atomic.Int32 // a fault
	down   atomic.Bool  // connections are dropped
	writes atomic.Int64 // by clients: one for each round trip

	listener net.Listener
	server   string
	wg       sync.WaitGroup
	mu       sync.Mutex
	conns    []net.Conn
}

func newProxy(t *testing.T, d *database) *proxy {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	config := d.admin.Config().ConnConfig
	p := &proxy{listener: l, server: net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))}
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.serve(client)
		}
	}()
	t.Cleanup(func() {
		_ = l.Close()
		<-accepting
		p.setDown(true)
		p.wg.Wait()
	})
	return p
}

func (p *proxy) route(c *pgxpool.Config) {
	c.ConnConfig.TLSConfig, c.ConnConfig.Fallbacks = nil, nil
	c.ConnConfig.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", p.listener.Addr().String())
	}
}

func (p *proxy) arm(f fault) { p.next.Store(int32(f)) }

func (p *proxy) fired() bool { return p.next.Load() == 0 }

// setDown starts or ends an outage.
func (p *proxy) setDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down.Store(down)
	if down {
		for _, c := range p.conns {
			_ = c.Close()
		}
		p.conns = nil
	}
}

func (p *proxy) serve(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down.Load() {
		_ = client.Close()
		return
	}
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		_ = client.Close()
		return
	}
	p.conns = append(p.conns, client, server)
	p.wg.Go(func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	})
	p.wg.Go(func() { p.forward(client, server) })
}

func (p *proxy) forward(client, server net.Conn) {
	cancelRequest := []byte{4, 210, 22, 46}
	buf := make([]byte, 1<<16)
	for {
		n, err := client.Read(buf)
		// pgx follows a broken connection with a request to cancel its
		// statement. A network that lost the one loses the other.
		if err != nil || n >= 8 && bytes.Equal(buf[4:8], cancelRequest) {
			_ = server.Close()
			return
		}
		p.writes.Add(1)
		var f fault
		if bytes.HasSuffix(buf[:n], []byte("commit\x00")) {
			f = fault(p.next.Swap(0))
		}
		if f == loseEverything {
			p.down.Store(true)
		}
		if f != 0 {
			_ = client.Close()
		}
		if f != loseCommit {
			_, _ = server.Write(buf[:n]) // a failure shows in the other direction
		}
		if f != 0 {
			return
		}
	}
}
