// Package ui is the console: the pages of "harken ui". It reads requests and fills in
// templates. What it shows and does comes from the packages that the other verbs use.
package ui

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/harken/harken/cmd/harken/internal/changes"
	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/decode"
	"github.com/harken/harken/cmd/harken/internal/dlt"
	"github.com/harken/harken/cmd/harken/internal/monitor"
	"github.com/harken/harken/cmd/harken/internal/ui/access"
)

const (
	// patience is how long a request waits for work in the background before it shows what there is.
	patience = 600 * time.Millisecond
	// busyRefresh is the time between the updates of a page that waits for such work.
	busyRefresh = 400 * time.Millisecond
	// maxRequest is the most bytes in a request's headers, and in its body.
	maxRequest = 128 << 10
)

// Config describes a console.
type Config struct {
	Cluster *cluster.Cluster
	// ClusterName is shown on every page.
	ClusterName string
	// Decoder is nil without a schema registry.
	Decoder *decode.Decoder
	// Interval is the time between looks at the cluster, and between a page's updates.
	Interval      time.Duration
	ControlTopics monitor.ControlTopics
	Journal       string

	Access access.Policy
	// TLS is nil for plain HTTP.
	TLS          *tls.Config
	AllowChanges bool
	// Operator is the author of changes where there is no login.
	Operator string
	Log      *slog.Logger
}

type console struct {
	Config
	monitor  *monitor.Monitor
	searcher *dlt.Searcher
	changes  *changes.Runner
	pages    pages
	decoding sync.Mutex // guards Decoder
}

// Serve serves a console on l until ctx ends. It then lets each order be written and each replay
// finish its batch, and returns nil.
func Serve(ctx context.Context, l net.Listener, config Config) error {
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()

	c := &console{Config: config, pages: parsePages()}
	c.monitor = monitor.New(c.Cluster, c.Interval, c.ControlTopics)
	background.Go(func() { c.monitor.Run(ctx) })
	c.searcher = dlt.NewSearcher(c.Cluster, c.Interval/2) // less than a page waits between updates
	defer c.searcher.Close()
	c.changes = changes.NewRunner(c.Log, changes.Hooks{OnOrder: c.monitor.Hurry, OnReplay: c.searcher.Forget})
	defer c.changes.Close()

	// Closing a server does not wait for its handlers, one of which may be writing an order.
	handlers := &gate{next: c.Access.Guard(http.MaxBytesHandler(c.routes(), maxRequest), c.Log)}
	defer handlers.close()
	server := &http.Server{
		Handler:        handlers,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ErrorLog:       slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
		MaxHeaderBytes: maxRequest,
		ReadTimeout:    10 * time.Second,
		IdleTimeout:    time.Minute,
	}
	if c.TLS != nil {
		l = tls.NewListener(l, c.TLS)
	}
	failed := make(chan error, 1)
	background.Go(func() { failed <- server.Serve(l) })
	select {
	case err := <-failed:
		cancel()
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	// A browser keeps spare connections open, for which Shutdown alone would wait.
	grace, endGrace := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer endGrace()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

// A gate passes requests on until it is closed.
type gate struct {
	next   http.Handler
	mu     sync.RWMutex // read-locked by each request
	closed bool
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if !g.closed {
		g.next.ServeHTTP(w, r)
	}
}

// close waits for the requests under way.
func (g *gate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /{$}":                    c.groups,
		"GET /groups/{group}":         c.group,
		"GET /groups/{group}/{verb}":  c.needsCluster(c.planOrder),
		"POST /groups/{group}/{verb}": c.changing(c.needsCluster(c.giveOrder)),
		"GET /orders/{id}":            c.order,

		"GET /topics/{topic}/{partition}/{offset}": c.needsCluster(c.record),

		"GET /dead-letters":                              c.deadLetterTopics,
		"GET /dead-letters/{topic}":                      c.needsCluster(c.letters),
		"GET /dead-letters/{topic}/{partition}/{offset}": c.needsCluster(c.letter),
		"POST /dead-letters/{topic}/plan":                c.needsCluster(c.planReplay),
		"GET /replays/{id}":                              c.replay,
		"POST /replays/{id}/start":                       c.changing(c.startReplay),
		"POST /replays/{id}/stop":                        c.stopReplay,

		"GET /changes": c.latestChanges,
		"/":            notFound,
	} {
		mux.Handle(pattern, c.serve(h))
	}
	mux.HandleFunc("GET /assets/{name}", serveAsset)
	return mux
}

// changing refuses a request unless changes are allowed.
func (c *console) changing(h handler) handler {
	return func(r *http.Request) (response, error) {
		if !c.AllowChanges {
			return nil, errReadOnly
		}
		return h(r)
	}
}

// needsCluster spares a request the wait for a cluster that is known not to answer.
func (c *console) needsCluster(h handler) handler {
	return func(r *http.Request) (response, error) {
		if o := c.monitor.Latest(); o.Unreachable {
			return nil, noAnswer(o.Err)
		}
		return h(r)
	}
}

func (c *console) overview(r *http.Request) *monitor.Overview {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	return c.monitor.Overview(ctx)
}

func (c *console) author(r *http.Request) changes.Author {
	return changes.Author{Name: cmp.Or(c.Access.Login(r), c.Operator), Address: r.RemoteAddr}
}
