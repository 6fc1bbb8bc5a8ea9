package franz

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	// idleConnection is how long a connection may go unused before it is replaced. A load
	// balancer may have dropped it in silence.
	idleConnection = 30 * time.Second
	// maxAnswer is far above the answer to a commit of any number of partitions.
	maxAnswer = 64 << 20
)

// A connection sends requests to one broker and reads the answers on the caller's own
// goroutine. franz-go passes each request through several, and waking them takes longer
// than a nearby broker does to store a commit. One goroutine at a time may use it.
type connection struct {
	address     string
	conn        net.Conn
	reader      *bufio.Reader
	formatter   *kmsg.RequestFormatter
	timeout     time.Duration   // of one request
	versions    map[int16]int16 // the broker's latest, by request key
	correlation int32
	buf         []byte
	usedAt      time.Time
	loginEnds   time.Time // zero unless the broker limits a login's life
	mutedUntil  time.Time // a broker that enforces a quota reads no request before then
}

// dial connects to a broker and logs in, with the client's options.
func (c *client) dial(ctx context.Context, address string) (*connection, error) {
	dial, _ := c.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error))
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	id, _ := c.OptValue(kgo.ClientID).(string)
	cn := &connection{address: address, conn: conn, reader: bufio.NewReader(conn), formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(id))}
	cn.timeout, _ = c.OptValue(kgo.RequestTimeoutOverhead).(time.Duration)
	err = cn.askVersions(ctx)
	if mechanisms, _ := c.OptValue(kgo.SASL).([]sasl.Mechanism); err == nil && len(mechanisms) > 0 {
		err = cn.logIn(ctx, mechanisms[0])
	}
	if err != nil {
		cn.close()
		return nil, err
	}
	return cn, nil
}

func (cn *connection) askVersions(ctx context.Context) error {
	cn.versions = map[int16]int16{} // so this request goes in version 0, which every broker has
	resp, err := request[*kmsg.ApiVersionsResponse](ctx, cn, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return err
	}
	for _, k := range resp.ApiKeys {
		cn.versions[k.ApiKey] = k.MaxVersion
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (cn *connection) logIn(ctx context.Context, mechanism sasl.Mechanism) error {
	handshake, err := (&kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()}).RequestWith(ctx, cn)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(handshake.ErrorCode); err != nil {
		return err
	}
	session, message, err := mechanism.Authenticate(ctx, cn.address)
	for done := false; err == nil && (!done || len(message) > 0); {
		sent := time.Now()
		var resp *kmsg.SASLAuthenticateResponse
		if resp, err = (&kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}).RequestWith(ctx, cn); err != nil {
			return err
		}
		if err := brokerError(resp.ErrorCode, resp.ErrorMessage); err != nil {
			return err
		}
		if life := min(resp.SessionLifetimeMillis, (24 * time.Hour).Milliseconds()); life > 0 {
			cn.loginEnds = sent.Add(time.Duration(life) * time.Millisecond * 4 / 5)
		}
		if message = nil; !done {
			done, message, err = session.Challenge(resp.SASLAuthBytes)
		}
	}
	return err
}

// usable reports whether the broker is likely to take another request.
func (cn *connection) usable() bool {
	return time.Since(cn.usedAt) < idleConnection && (cn.loginEnds.IsZero() || time.Now().Before(cn.loginEnds))
}

// Request implements [kmsg.Requestor]. After an error the connection must not be used.
func (cn *connection) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	cn.usedAt = time.Now()
	if err := cn.conn.SetDeadline(cn.usedAt.Add(cn.timeout)); err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, cn.abort)
	resp, err := cn.exchange(req)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		cn.abort()
		return nil, err
	}
	if throttled, ok := resp.(kmsg.ThrottleResponse); ok {
		if ms, isAhead := throttled.Throttle(); isAhead && ms > 0 {
			cn.mutedUntil = time.Now().Add(time.Duration(ms) * time.Millisecond)
		}
	}
	return resp, nil
}

func (cn *connection) exchange(req kmsg.Request) (kmsg.Response, error) {
	req.SetVersion(min(req.MaxVersion(), cn.versions[req.Key()]))
	cn.correlation++
	cn.buf = cn.formatter.AppendRequest(cn.buf[:0], req, cn.correlation)
	if _, err := cn.conn.Write(cn.buf); err != nil {
		return nil, err
	}
	return readResponse(cn.reader, req, cn.correlation)
}

var errAnswer = errors.New("the broker's answer is malformed")

// readResponse reads the answer to req.
func readResponse(from io.Reader, req kmsg.Request, correlation int32) (kmsg.Response, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxAnswer {
		return nil, fmt.Errorf("%w: it claims %d bytes", errAnswer, size)
	}
	in := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(from, in.Src); err != nil {
		return nil, err
	}
	answered := in.Int32()
	if req.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	resp := req.ResponseKind()
	if !in.Ok() || answered != correlation || resp.ReadFrom(in.Src) != nil {
		return nil, errAnswer
	}
	return resp, nil
}

// abort closes the connection and throws away what the broker has not received. After a
// plain close the system would go on sending it, and an old commit could follow a newer one.
func (cn *connection) abort() {
	conn := cn.conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it fails if the connection is closed already
	}
	_ = conn.Close()
}

func (cn *connection) close() { _ = cn.conn.Close() } // nothing is waiting to be written
