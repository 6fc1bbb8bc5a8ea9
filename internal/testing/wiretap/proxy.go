// Package wiretap is a loopback proxy that understands Kafka's protocol. It
// records commit requests and injects faults, in front of any plaintext cluster.
//
// Every broker address in an answer is replaced with one of the proxy's own, so
// a client that bootstraps through the proxy never finds a way around it.
package wiretap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const loopback = "127.0.0.1"

// Config describes a Proxy.
type Config struct {
	// Brokers are the bootstrap addresses of the cluster, as host:port.
	Brokers []string
	// MaxMetadata, unless zero, is enforced as offset.metadata.max.bytes, for a
	// broker that does not do so itself.
	MaxMetadata int
}

// A Proxy stands between clients and a cluster. Any goroutine may use it.
type Proxy struct {
	maxMetadata int
	addrs       []string
	ctx         context.Context
	cancel      context.CancelFunc
	wg          sync.WaitGroup
	latency     atomic.Int64
	faults      faults
	commits     commitLog
	acks        ackLog

	mu      sync.Mutex
	routes  map[string]*net.TCPListener // by broker address
	links   map[*link]struct{}
	outages int
}

// Start listens on one loopback port for each broker. It does not contact them.
func Start(cfg Config) (*Proxy, error) {
	if len(cfg.Brokers) == 0 {
		return nil, errors.New("no brokers: give at least one host:port")
	}
	p := &Proxy{
		maxMetadata: cfg.MaxMetadata,
		routes:      map[string]*net.TCPListener{},
		links:       map[*link]struct{}{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	for _, broker := range cfg.Brokers {
		addr, err := p.route(broker)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.addrs = append(p.addrs, addr.String())
	}
	return p, nil
}

// Addrs returns the addresses that clients bootstrap from.
func (p *Proxy) Addrs() []string { return slices.Clone(p.addrs) }

// Close ends every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.cancel()
	for _, ln := range p.routes {
		_ = ln.Close()
	}
	p.mu.Unlock()
	p.wg.Wait()
}

// SetLatency delays every request by d from now on; zero ends that. The
// requests of one connection are served in turn, so their delays add up.
func (p *Proxy) SetLatency(d time.Duration) { p.latency.Store(int64(d)) }

// Cut ends every open connection. Clients may connect again at once.
func (p *Proxy) Cut() { p.Outage()() }

// Outage ends every connection and resets new ones until restore is called.
// Outages may overlap, and restore may be called more than once.
func (p *Proxy) Outage() (restore func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outages++
	for l := range p.links {
		l.cut()
	}
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.outages--
	})
}

// route returns the proxy's address for a broker, listening on first use.
func (p *Proxy) route(broker string) (*net.TCPAddr, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	ln := p.routes[broker]
	if ln == nil {
		_, _, err := net.SplitHostPort(broker)
		if err != nil {
			return nil, fmt.Errorf("broker %q is not host:port: %w", broker, err)
		}
		if ln, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)}); err != nil {
			return nil, err
		}
		p.routes[broker] = ln
		p.wg.Go(func() { p.accept(ln, broker) })
	}
	return ln.Addr().(*net.TCPAddr), nil
}

func (p *Proxy) accept(ln *net.TCPListener, broker string) {
	for {
		conn, err := ln.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as a process out of descriptors, which passes
			time.Sleep(10 * time.Millisecond)
			continue
		}
		l := newLink(p, conn)
		if !p.admit(l) {
			// The port stays bound during an outage, or another process could take it.
			_ = conn.SetLinger(0)
			l.cut()
			continue
		}
		p.wg.Go(func() {
			l.run(broker)
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}

func (p *Proxy) admit(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outages > 0 {
		return false
	}
	p.links[l] = struct{}{}
	return true
}
