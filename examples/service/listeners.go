package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
)

// configs returns what the handlers depend on. The rest comes from settings.
func configs() (prices, orders container.Config) {
	b := &billing{cents: map[string]int{}}
	prices = container.Config{
		Name:         "prices",
		GroupType:    container.NoGroup, // every process reads every price, at every start
		Topics:       []string{"prices"},
		Handler:      listener.JSON(b.setPrice),
		ErrorHandler: errorhandler.Policy{Recover: errorhandler.Skip()}, // or one bad price would prevent every start
	}
	orders = container.Config{
		Name:    "orders",
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.JSON(b.charge),

		RateLimit:    200,               // what the bank allows each process
		ControlTopic: "billing-control", // for harken status, pause, skip and set
		ErrorHandler: errorhandler.Policy{
			Outage:      unreachable,
			Breaker:     5,
			RetryTopics: errorhandler.RetryTopics{Delays: []time.Duration{time.Second, 2 * time.Second}},
			Recover:     errorhandler.DeadLetter{},
		},
	}
	return prices, orders
}

// unreachable reports whether a call failed on the network, which is not the order's fault.
func unreachable(err error) bool {
	_, ok := errors.AsType[*net.OpError](err)
	return ok
}

type price struct {
	Cents int `json:"cents"`
}

type order struct {
	ID    string `json:"id"`
	Item  string `json:"item"`
	Count int    `json:"count"`
}

// billing holds the cache, which one listener writes while the other reads it.
type billing struct {
	mu    sync.RWMutex
	cents map[string]int // by item
}

// setPrice gets nil for a tombstone.
func (b *billing) setPrice(_ context.Context, p *price, r *listener.Record) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p == nil {
		delete(b.cents, string(r.Key))
	} else {
		b.cents[string(r.Key)] = p.Cents
	}
	return nil
}

func (b *billing) charge(ctx context.Context, o order, _ *listener.Record) error {
	if o.Count <= 0 {
		return errorhandler.Permanent(errors.New("the count is not positive"))
	}
	b.mu.RLock()
	cents, ok := b.cents[o.Item]
	b.mu.RUnlock()
	if !ok {
		return fmt.Errorf("%q has no price yet", o.Item) // it may have one by the next retry
	}
	return debit(ctx, o, cents*o.Count)
}

// debit stands for a call to the bank.
func debit(ctx context.Context, o order, cents int) error {
	listener.Logger(ctx).Info("charged", "order", o.ID, "cents", cents)
	return nil
}
