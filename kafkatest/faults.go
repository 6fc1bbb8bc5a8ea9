package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/testing/wiretap"
)

// A Request is a kind of request that a [Fault] can meet. The zero value is none.
type Request int

// The kinds of request.
const (
	OnCommit         Request = iota + 1 // an offset commit, in a transaction or not
	OnProduce                           // a batch of records
	OnEndTransaction                    // the commit or abort of a transaction
	OnHeartbeat                         // a member's heartbeat, under any protocol
	OnAck                               // a request that acknowledges records of a share group
)

var kinds = map[Request]wiretap.Kind{
	OnCommit:         wiretap.KindCommit,
	OnProduce:        wiretap.KindProduce,
	OnEndTransaction: wiretap.KindEndTxn,
	OnHeartbeat:      wiretap.KindHeartbeat,
	OnAck:            wiretap.KindAck,
}

// A Fault says which requests go wrong, and how. It needs On and at least one of
// Hold, Delay, Code and DropAnswer, which take effect in that order.
//
// A request that is kept holds up those behind it on its connection, as on a
// real broker, except that a container's heartbeats pass a commit.
type Fault struct {
	On    Request
	Group string // only this group's commits, heartbeats or acks; "" means all
	Topic string // only commits or produce requests with this topic; "" means all
	Times int    // only the next so many requests; 0 means until cleared

	Hold       bool          // keep the request until the fault is cleared
	Delay      time.Duration // keep it for this long, or until the fault is cleared
	Code       ErrorCode     // refuse it, or with Topic that topic's part, unseen by the broker
	DropAnswer bool          // let it take effect, then end the connection without answering
}

func (f Fault) check() error {
	switch {
	case kinds[f.On] == 0:
		return errors.New("set On to OnCommit, OnProduce, OnEndTransaction, OnHeartbeat or OnAck")
	case f.Group != "" && f.On != OnCommit && f.On != OnHeartbeat && f.On != OnAck:
		return errors.New("only commits, heartbeats and acks have a Group: leave it empty")
	case f.Topic != "" && f.On != OnCommit && f.On != OnProduce:
		return errors.New("only commits and produce requests have a Topic: leave it empty")
	case f.Times < 0 || f.Delay < 0:
		return errors.New("neither Times nor Delay may be negative")
	case f.Hold && f.Delay > 0:
		return errors.New("set Hold or Delay, not both")
	case !f.Hold && f.Delay == 0 && f.Code == 0 && !f.DropAnswer:
		return errors.New("it does nothing: set Hold, Delay, Code or DropAnswer")
	}
	return nil
}

// An Injection is a fault in force, from [Broker.Inject]; the zero value is not
// usable. Any goroutine may use it.
type Injection struct {
	broker *Broker
	fault  *wiretap.Fault
}

// Inject puts a fault in force. A request meets only the oldest fault that
// matches it. Clients retry some errors by themselves, and each try counts.
func (b *Broker) Inject(f Fault) *Injection {
	b.t.Helper()
	b.do("inject a fault", func(context.Context) error { return f.check() })
	return &Injection{b, b.proxy.Inject(wiretap.Rule{
		Kind: kinds[f.On], Group: f.Group, Topic: f.Topic, Times: f.Times,
		Hold: f.Hold, Delay: f.Delay, Code: int16(f.Code), DropAnswer: f.DropAnswer,
	})}
}

// Hits returns how many requests have met the fault.
func (in *Injection) Hits() int { return in.fault.Hits() }

// Wait waits until at least n requests have met the fault.
func (in *Injection) Wait(n int) {
	in.broker.t.Helper()
	in.broker.wait(fmt.Sprintf("wait for %d requests to meet a fault", n), func(context.Context) error {
		if hits := in.Hits(); hits < n {
			return pendingError(fmt.Sprintf("%d did", hits))
		}
		return nil
	})
}

// Clear ends the fault, and lets the requests that it keeps go on. It may be
// called more than once.
func (in *Injection) Clear() { in.fault.Clear() }

// Outage ends every client's connections, and resets new ones until restore is
// called. Held requests are lost. The broker runs on, so sessions expire.
func (b *Broker) Outage() (restore func()) { return b.proxy.Outage() }
