package wiretap

import (
	"bufio"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var errDropped = errors.New("answer dropped")

// A link is one client connection and its connection to a broker. Like a
// broker, it serves one request at a time. Any error ends both connections.
type link struct {
	proxy          *Proxy
	ctx            context.Context
	cancel         context.CancelFunc
	client, broker net.Conn
	requests       chan []byte
	answers        chan []byte
	backlog        []*request // read while a commit was held
	anyOrder       bool       // the client matches answers by correlation id
}

func newLink(p *Proxy, client net.Conn) *link {
	l := &link{proxy: p, client: client, requests: make(chan []byte), answers: make(chan []byte)}
	l.ctx, l.cancel = context.WithCancel(p.ctx)
	return l
}

func (l *link) cut() {
	l.cancel()
	_ = l.client.Close()
}

func (l *link) run(broker string) {
	var readers sync.WaitGroup
	defer readers.Wait()
	defer l.cut()

	var err error
	dialer := net.Dialer{Timeout: 30 * time.Second}
	if l.broker, err = dialer.DialContext(l.ctx, "tcp", broker); err != nil {
		return
	}
	readers.Go(func() {
		<-l.ctx.Done()
		_ = l.client.Close()
		_ = l.broker.Close()
	})
	// What a client sent before it hung up is still served, as by a broker.
	readers.Go(func() { l.read(l.client, l.requests); close(l.requests) })
	readers.Go(func() { l.read(l.broker, l.answers); l.cancel() })

	for {
		req, err := l.next()
		if err != nil || l.serve(req) != nil {
			return
		}
	}
}

func (l *link) read(conn net.Conn, frames chan<- []byte) {
	r := bufio.NewReader(conn)
	for {
		frame, err := readFrame(r)
		if err != nil {
			return
		}
		select {
		case frames <- frame:
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *link) next() (*request, error) {
	if len(l.backlog) > 0 {
		req := l.backlog[0]
		l.backlog = l.backlog[1:]
		return req, nil
	}
	frame, ok := <-l.requests
	if !ok {
		return nil, net.ErrClosed
	}
	return l.receive(frame)
}

// receive records a commit as soon as it is read, so that one sent behind a held
// commit is listed too.
func (l *link) receive(frame []byte) (*request, error) {
	req, err := parseRequest(frame)
	if err != nil || !req.intercepted() {
		return req, err
	}
	if err := req.decode(); err != nil {
		return nil, err
	}
	req.entry = l.proxy.commits.add(req.msg)
	l.proxy.acks.add(req.msg)
	return req, nil
}

func (l *link) serve(req *request) error {
	if d := time.Duration(l.proxy.latency.Load()); d > 0 {
		if err := l.wait(time.After(d), nil, false); err != nil {
			return err
		}
	}
	if req.intercepted() {
		return l.intercept(req)
	}
	if v, ok := req.msg.(*kmsg.ApiVersionsRequest); ok && req.decode() == nil {
		l.anyOrder = v.ClientSoftwareName == "librdkafka" || strings.HasPrefix(v.ClientSoftwareName, "confluent-kafka")
	}
	answer, err := l.exchange(req.frame)
	if err != nil {
		return err
	}
	if answer, err = l.proxy.rewrite(req, answer); err != nil {
		return err
	}
	_, err = l.client.Write(answer)
	return err
}

// intercept serves a request that may be recorded or meet a fault.
func (l *link) intercept(req *request) error {
	var rule Rule
	if f := l.proxy.faults.match(describe(req.msg)); f != nil {
		rule = f.rule
		if err := l.stall(f); err != nil {
			return err
		}
	}
	req.entry.send()
	resp, err := l.answer(req, rule)
	req.entry.settle(resp)
	switch {
	case err != nil:
		return err
	case rule.DropAnswer:
		return errDropped
	case resp == nil:
		return nil
	}
	if _, err := l.proxy.readdress(resp); err != nil {
		return err
	}
	_, err = l.client.Write(req.encodeAnswer(resp))
	return err
}

// answer has the broker answer the part of req that the proxy does not refuse.
// There is no answer to a produce request with acks=0.
func (l *link) answer(req *request, rule Rule) (kmsg.Response, error) {
	refused, rest := refuse(req.msg, rule, l.proxy.maxMetadata)
	frame := req.frame
	if refused != nil {
		frame = req.encode()
	}
	if m, ok := req.msg.(*kmsg.ProduceRequest); ok && m.Acks == 0 {
		var err error
		if rest {
			_, err = l.broker.Write(frame)
		}
		return nil, err
	}
	if !rest {
		return refused, nil
	}
	frame, err := l.exchange(frame)
	if err != nil {
		return nil, err
	}
	resp, err := req.decodeAnswer(frame)
	if err != nil {
		return nil, err
	}
	merge(resp, refused)
	return resp, nil
}

func (l *link) exchange(frame []byte) ([]byte, error) {
	if err := l.ctx.Err(); err != nil {
		return nil, err
	}
	if _, err := l.broker.Write(frame); err != nil {
		return nil, err
	}
	select {
	case answer := <-l.answers:
		return answer, nil
	case <-l.ctx.Done():
		return nil, l.ctx.Err()
	}
}

// stall waits out a fault's hold or delay.
func (l *link) stall(f *Fault) error {
	overtake := l.anyOrder && f.rule.Kind == KindCommit
	switch {
	case f.rule.Hold:
		return l.wait(nil, f.cleared, overtake)
	case f.rule.Delay > 0:
		return l.wait(time.After(f.rule.Delay), f.cleared, overtake)
	}
	return nil
}

// wait returns when either channel is ready. With overtake it serves heartbeats
// meanwhile: they share the commit's connection, and a test of a slow commit
// would otherwise be a test of an expired session.
func (l *link) wait(timer <-chan time.Time, cleared <-chan struct{}, overtake bool) error {
	var requests <-chan []byte
	if overtake {
		requests = l.requests
	}
	for {
		select {
		case <-timer:
			return nil
		case <-cleared:
			return nil
		case <-l.ctx.Done():
			return l.ctx.Err()
		case frame, ok := <-requests:
			if !ok {
				requests = nil
				continue
			}
			req, err := l.receive(frame)
			if err != nil {
				return err
			}
			if kindOf(req.key) != KindHeartbeat {
				l.backlog = append(l.backlog, req)
			} else if err := l.serve(req); err != nil {
				return err
			}
		}
	}
}
