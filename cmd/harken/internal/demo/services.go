package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
)

// services returns the demo's containers, which all read the orders.
func services(brokers []string, registry *schema.Registry) []container.Config {
	service := func(group string, rateLimit float64) container.Config {
		return container.Config{
			Brokers: brokers, Group: group, Topics: []string{"orders"}, ControlTopic: control.DefaultTopic(group),
			Handler:   listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil }),
			RateLimit: rateLimit, AckMode: ackmode.Time, AckTime: 500 * time.Millisecond,
			StartTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
		}
	}
	billing := service("billing", 0)
	billing.Handler = listener.Typed(avro.Decoder[order](registry), new(bank).charge)
	billing.ErrorHandler = errorhandler.Policy{Attempts: 1, Recover: errorhandler.RecovererFunc(parkOrDeadLetter)}

	shipping := service("shipping", 30) // catches up
	receipts := service("receipts", 0)  // keeps up
	analytics := service("analytics", 12)
	analytics.ControlTopic = "" // falls behind, and takes no orders
	return []container.Config{billing, shipping, receipts, analytics}
}

var errCurrency = errors.New("unknown currency")

// parkOrDeadLetter keeps an order that a person must look at.
func parkOrDeadLetter(ctx context.Context, f errorhandler.Failure) error {
	if errors.Is(f.Err, errCurrency) {
		return errorhandler.Park().Recover(ctx, f)
	}
	return errorhandler.DeadLetter{}.Recover(ctx, f)
}

// A bank fails some orders the first time that it sees them, so that their replay succeeds.
type bank struct{ failed sync.Map }

type declinedError struct{ reason string }

func (e declinedError) Error() string { return "card declined: " + e.reason }

type gatewayError struct{ status int }

func (e gatewayError) Error() string {
	return fmt.Sprintf("the payment gateway answered with status %d", e.status)
}

func (b *bank) charge(_ context.Context, o order, _ *listener.Record) error {
	var cause error
	switch {
	case o.Currency != "EUR":
		return fmt.Errorf("%w %q", errCurrency, o.Currency)
	case o.Number < backlog && o.Number%37 == 0:
		cause = gatewayError{503}
	case o.Number%131 == 0:
		cause = declinedError{"insufficient funds"}
	case o.Number%487 == 0:
		cause = declinedError{"the card has expired"}
	default:
		return nil
	}
	if _, again := b.failed.LoadOrStore(o.Number, true); again {
		return nil
	}
	return fmt.Errorf("charging %s: %w", o.ID, cause)
}
