package fakedriver

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A Process is the [driver.Driver] of one program, whose clients meet their
// faults together. Its consumers follow the properties group.instance.id,
// partition.assignment.strategy, session.timeout.ms and max.poll.interval.ms.
type Process struct {
	k         *Cluster
	name      string
	offline   bool
	consumers []*consumer // those that are open
}

// Process returns the driver of a new process.
func (k *Cluster) Process(name string) *Process { return &Process{k: k, name: name} }

// Check implements [driver.Driver].
func (*Process) Check(map[string]string) []error { return nil }

// NewConsumer implements [driver.Driver].
func (p *Process) NewConsumer(s driver.Settings, group string) (driver.Consumer, error) {
	p.k.mu.Lock()
	defer p.k.mu.Unlock()
	millis := func(name string, fallback time.Duration) time.Duration {
		if ms, err := strconv.Atoi(s.Properties[name]); err == nil {
			return time.Duration(ms) * time.Millisecond
		}
		return fallback
	}
	c := &consumer{
		client: p.newClient(), group: p.k.group(group), positions: map[listener.TopicPartition]*position{},
		clientID:        s.Properties["client.id"],
		instance:        s.Properties["group.instance.id"],
		cooperative:     s.Properties["partition.assignment.strategy"] == "cooperative-sticky",
		sessionTimeout:  millis("session.timeout.ms", 45*time.Second),
		maxPollInterval: millis("max.poll.interval.ms", 5*time.Minute),
	}
	p.consumers = append(p.consumers, c)
	p.k.emit(Event{Kind: Opened, Client: c.name})
	return c, nil
}

// NewSender implements [driver.Driver].
func (p *Process) NewSender(driver.Settings) driver.Sender { return p.newProducer("") }

// NewTransactor implements [driver.Driver].
func (p *Process) NewTransactor(_ driver.Settings, id string) driver.Transactor {
	return p.newProducer(id)
}

func (p *Process) eachConsumer(f func(*consumer)) {
	p.k.change(func() {
		for _, c := range p.consumers {
			f(c)
		}
	})
}

// Disconnect cuts the process off from the brokers. Requests on their way still
// arrive. Without a Reconnect, that is what the cluster sees of a crash.
func (p *Process) Disconnect() {
	p.k.change(func() { p.offline = true })
	p.eachConsumer((*consumer).missHeartbeats)
}

// Reconnect undoes Disconnect.
func (p *Process) Reconnect() {
	p.k.change(func() { p.offline = false })
	p.eachConsumer((*consumer).resumeHeartbeats)
}

// Expel drops the process's consumers from their groups, which loses their partitions.
func (p *Process) Expel() { p.eachConsumer((*consumer).expel) }

// Fail ends the process's present consumers with err, whose class must end a
// client. They send no more heartbeats.
func (p *Process) Fail(err error) {
	p.eachConsumer(func(c *consumer) {
		c.fail(err)
		c.missHeartbeats()
	})
}

// Silence has the process's present consumers deliver nothing more, with no
// error. They stay in their groups, and all else works.
func (p *Process) Silence() { p.eachConsumer(func(c *consumer) { c.silent = true }) }

// A RequestKind is the name of a method that sends a request.
type RequestKind string

// The requests that can be intercepted.
const (
	Commit    RequestKind = "Commit"
	Committed RequestKind = "Committed"
	OffsetsAt RequestKind = "OffsetsAt"
	Send      RequestKind = "Send"
	Transact  RequestKind = "Transact"
)

// A Request is one call that goes to a broker.
type Request struct {
	Kind    RequestKind
	Client  Client // for Transact, the consumer whose offsets it carries
	Offsets []driver.Offset
	Records []delivery.Outgoing
}

// A Fault says what goes wrong with a request. The zero value is nothing.
type Fault struct {
	// Delay passes before the request arrives, and AnswerDelay after. It arrives
	// even if its caller has given up.
	Delay, AnswerDelay time.Duration
	// Err is returned, and the request has no effect.
	Err error
	// Refused names the partitions that a Commit does not store, with the reason.
	Refused map[listener.TopicPartition]error
	// LoseAnswer has the request take effect, and its caller get an error.
	LoseAnswer bool
}

var (
	errClosed      = Failure(driver.ClientFailed, "the client is closed")
	errUnreachable = Failure(driver.Retriable, "no broker is reachable")
	errNoAnswer    = Failure(driver.Retriable, "the request timed out")
)

// A client is what consumers and producers have in common.
type client struct {
	*Process
	name     Client
	err      error // what has ended it
	requests int   // under way
}

func (p *Process) newClient() client {
	p.k.serial++
	return client{Process: p, name: Client{p.name, p.k.serial}}
}

func (c *client) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// reach waits, under the lock, until a broker can be reached.
func (c *client) reach(ctx context.Context) error {
	if !c.k.await(ctx, func() bool { return c.err != nil || !c.offline }) {
		return errUnreachable
	}
	return c.err
}

// ask runs answer under the lock once a broker can be reached.
func (c *client) ask(ctx context.Context, answer func() error) error {
	c.k.mu.Lock()
	defer c.k.mu.Unlock()
	if err := c.reach(ctx); err != nil {
		return err
	}
	return answer()
}

// request sends r, for which the broker runs apply under the lock. apply may
// run after request has returned an error.
func (c *client) request(ctx context.Context, r Request, apply func(Fault) error) error {
	k := c.k
	k.mu.Lock()
	defer k.mu.Unlock()
	var fault Fault
	if k.opts.Intercept != nil && c.err == nil {
		fault = k.opts.Intercept(r)
	}
	connecting, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.reach(connecting); err != nil {
		return err
	}
	err, answered := fault.Err, false
	c.requests++
	k.after(fault.Delay, func() {
		if err == nil {
			err = apply(fault)
		}
		k.after(fault.AnswerDelay, func() {
			if fault.LoseAnswer || c.offline && r.Kind != Transact { // a transaction's end is asked for again
				err = errNoAnswer
			}
			answered = true
			c.requests--
		})
	})
	abandoned := func() bool { return c.err != nil && r.Kind != Commit }
	switch k.await(ctx, func() bool { return answered || abandoned() }); {
	case answered:
		return err
	case abandoned():
		return c.err
	}
	return &driver.Error{Class: driver.Retriable, Err: ctx.Err()}
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(all, func(v T) bool { return v == one })
}
