package transactions

import (
	"bytes"
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
)

// noise returns bytes that do not compress.
func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

// Every topic has the broker's usual limit of 1 MB.
func TestARecordThatFitsOnlyCompressedIsRetriedAndDeadLettered(t *testing.T) {
	t.Parallel()
	for name, transactionalID := range map[string]string{"in transactions": "tx", "without": ""} {
		t.Run(name, func(t *testing.T) {
			p := newPipe(t, 1)
			p.cfg.TransactionalID = transactionalID
			dead, retry := p.deadLetters(1), p.sibling("-retry")
			p.cfg.ErrorHandler.RetryTopics = errorhandler.RetryTopics{Delays: []time.Duration{time.Millisecond}}
			p.handle(func(ctx context.Context, r *listener.Record) error {
				if len(r.Value) > 1 {
					return errDeclined
				}
				return p.send(ctx, r)
			})
			large := bytes.Repeat(noise(1000), 2000)
			source, err := producer.New(producer.Config{Brokers: p.cfg.Brokers, Driver: p.cfg.Driver, Properties: map[string]string{"compression.type": "gzip"}})
			expect.NoError(t, err)
			defer source.Close()
			for _, value := range [][]byte{{'0'}, large, {'2'}} {
				expect.NoError(t, source.Send(t.Context(), listener.Message{Topic: p.Source, Value: value}))
			}

			run := p.Start(p.cfg)
			for _, topic := range []string{retry, dead} {
				r := p.WaitRecords(topic, 1)[0]
				expect.Equal(t, "the value is whole", bytes.Equal(r.Value, large), true)
				letter, _ := errorhandler.ReadLetter(r.Headers)
				expect.Equal(t, "the error in its headers", letter.ErrorText, errDeclined.Error())
			}
			p.finish(run, 3)
			p.want(p.out, "A0 A2")
		})
	}
}
