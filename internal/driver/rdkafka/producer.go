//go:build cgo

package rdkafka

import (
	"context"
	"errors"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

// closeTimeout bounds Close's wait for librdkafka to free the producer.
const closeTimeout = 2 * time.Second

// A producer implements [sending.Producer].
type producer struct {
	*client
	raw *kafka.Producer

	transactionTimeout time.Duration // 0 unless the producer is transactional
	inCall             chan struct{} // held during each transactional call of librdkafka
	commitAsked        bool          // for the open transaction
}

func newProducer(s driver.Settings, transactionalID string) (sending.Producer, error) {
	base, raw, err := open(s, producerConfig(s, transactionalID), kafka.NewProducer)
	if err != nil {
		return nil, err
	}
	p := &producer{client: base, raw: raw, inCall: make(chan struct{}, 1)}
	if transactionalID != "" {
		p.transactionTimeout = time.Duration(properties(s.Properties).number("transaction.timeout.ms", 0)) * time.Millisecond
	}
	base.goroutines.Go(p.serveEvents)
	return p, nil
}

// serveEvents takes all but delivery reports, until the producer is freed.
func (p *producer) serveEvents() {
	for event := range p.raw.Events() {
		switch e := event.(type) {
		case kafka.Error:
			p.noteFailure(e)
			if noToken(e) { // librdkafka logs the others
				p.logger.Warn("the producer has no new OAuth token", "error", describe("", e))
			}
		case kafka.OAuthBearerTokenRefresh:
			p.tokenWanted()
		}
	}
}

func (p *producer) Connect(ctx context.Context) error {
	return p.connect(ctx, func() error {
		time.Sleep(time.Millisecond)
		return p.fatalError()
	})
}

func (p *producer) Partitions(ctx context.Context, topic string) (int, error) {
	return p.partitionCount(ctx, topic)
}

func (p *producer) TopicConfig(ctx context.Context, topic string) (map[string]string, error) {
	if !p.acquire() {
		return nil, errClosed
	}
	admin, err := kafka.NewAdminClientFromProducer(p.raw)
	p.release()
	if err != nil {
		return nil, describe("", err)
	}
	return p.topicConfig(ctx, admin, topic)
}

// fatalError returns why the producer can do no more, or nil.
func (p *producer) fatalError() error {
	if !p.acquire() {
		return errClosed
	}
	defer p.release()
	if err := p.raw.GetFatalError(); err != nil {
		return sending.Ending(describe("", err))
	}
	return nil
}

// explain describes the error of a call or of a delivery report.
func (p *producer) explain(err error) error {
	if _, done := errors.AsType[*driver.Error](err); done || err == nil {
		return err
	}
	// librdkafka fails what is queued before it says why.
	if fatal := p.fatalError(); fatal != nil {
		return fatal
	}
	e, ok := errors.AsType[kafka.Error](err)
	switch {
	case !ok || e.IsTimeout():
		return p.connections.GaveUp("wait for the broker", err, nil)
	case e.Code() == kafka.ErrInvalidDifferentRecord: // it shared a batch with an invalid one
		return &driver.Error{Class: driver.Rejected, Code: driver.InvalidRecord, Err: err}
	}
	return describe("", err)
}

func (p *producer) Close() {
	if !p.beginClose() {
		return
	}
	freed := make(chan struct{})
	go func() {
		defer close(freed)
		p.finishClose(func() {
			_ = p.raw.Purge(kafka.PurgeQueue | kafka.PurgeInFlight | kafka.PurgeNonBlocking) // nobody waits for them
			p.raw.Close()
		})
	}()
	select {
	case <-freed:
	case <-time.After(closeTimeout):
	}
}
