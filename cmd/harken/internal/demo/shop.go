package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

const (
	partitions = 4
	backlog    = 3_000
	perSecond  = 20 // orders
	// The broker keeps every record in memory, so the orders end after a working day.
	lastOrder = 8 * 60 * 60 * perSecond

	// The first order in an unknown currency is near the end of the backlog. Another comes every few minutes.
	firstUnknownCurrency = backlog - 150
	unknownCurrencyEvery = 3*60*perSecond + 1
)

type order struct {
	ID       string `avro:"id"`
	Number   int    `avro:"number"`
	Cents    int    `avro:"cents"`
	Currency string `avro:"currency"`
}

// A shop writes the demo's records.
type shop struct {
	broker *kafkatest.Broker
	encode schema.Encoder[order]
}

func newShop(b *kafkatest.Broker, r *schematest.Registry) shop {
	return shop{b, avro.Encoder[order](r.Client(), schema.Encoding{Register: true})}
}

// stock makes the topics, and what has happened before the demo begins.
func (s shop) stock(ctx context.Context) error {
	s.broker.CreateTopic("orders", partitions)
	s.broker.CreateTopic("orders-dlt", partitions)
	for _, group := range []string{"billing", "shipping", "receipts"} {
		s.broker.CreateTopic(control.DefaultTopic(group), 1, "cleanup.policy=compact")
	}
	for p := range int32(partitions) {
		s.broker.SetCommitted("shipping", "orders", p, 0, "")
		s.broker.SetCommitted("receipts", "orders", p, backlog/partitions, "")
		s.broker.SetCommitted("analytics", "orders", p, backlog/partitions-150, "")
	}
	s.stockRefunds()
	return s.sell(ctx, 0, backlog)
}

// stockRefunds leaves what a Spring service would that has stopped: its offsets, and its dead letters.
func (s shop) stockRefunds() {
	const refunds, handled = 80, 36
	s.broker.CreateTopic("refunds", 1)
	s.broker.CreateTopic("refunds.DLT", 1)
	var records, letters []kafkatest.Record
	for n := range refunds {
		at := time.Now().Add(time.Duration(n-refunds) * time.Minute)
		r := kafkatest.Record{Timestamp: at, Key: fmt.Appendf(nil, "refund-%d", n), Value: fmt.Appendf(nil, `{"order":"order-%d","cents":%d}`, 7*n, 250*n)}
		if records = append(records, r); n >= handled || n%6 != 5 {
			continue
		}
		message := fmt.Sprintf("Connection is not available, request timed out after %dms", 30_000+n)
		failure := headers.Failure{At: headers.Origin{Topic: "refunds", Offset: int64(n), Timestamp: at}, Group: "refunds", Exception: headers.Exception{
			Class: "org.springframework.kafka.listener.ListenerExecutionFailedException", Cause: "java.sql.SQLTransientConnectionException", Message: message,
			Stack: "java.sql.SQLTransientConnectionException: " + message + "\n\tat com.example.refunds.Ledger.credit(Ledger.java:58)" +
				"\n\tat com.example.refunds.RefundListener.onRefund(RefundListener.java:31)",
		}}
		for _, h := range headers.Encode([]headers.Header{}, failure, headers.Full) {
			r.Headers = append(r.Headers, listener.Header(h))
		}
		letters = append(letters, r)
	}
	s.broker.Produce("refunds", records...)
	s.broker.Produce("refunds.DLT", letters...)
	s.broker.SetCommitted("refunds", "refunds", 0, handled, "")
}

// trade writes further orders until ctx ends.
func (s shop) trade(ctx context.Context) error {
	began, ticker := time.Now(), time.NewTicker(200*time.Millisecond)
	defer ticker.Stop()
	for n := backlog; n < lastOrder; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		due := min(backlog+int(time.Since(began).Seconds()*perSecond), lastOrder)
		if err := s.sell(ctx, n, due); err != nil {
			return err
		}
		n = due
	}
	return nil
}

// sell writes the orders with the numbers from first up to end.
func (s shop) sell(ctx context.Context, first, end int) error {
	var records []kafkatest.Record
	for n := first; n < end; n++ {
		o := order{ID: fmt.Sprintf("order-%d", n), Number: n, Cents: 500 + n*137%9_500, Currency: "EUR"}
		if n%unknownCurrencyEvery == firstUnknownCurrency {
			o.Currency = "XXX"
		}
		m := listener.Message{Topic: "orders"}
		if err := s.encode(ctx, &m, o); err != nil {
			return err
		}
		records = append(records, kafkatest.Record{
			Partition: int32(n % partitions), Key: []byte(o.ID), Value: m.Value,
			Headers: listener.Headers{{Key: "channel", Value: []byte([]string{"web", "app", "store"}[n%3])}},
		})
	}
	s.broker.Produce("orders", records...)
	return nil
}
