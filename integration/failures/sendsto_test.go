package failures

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// sendConfig has a handler that sends m for each record, with two attempts.
func (f *fixture) sendConfig(m listener.Message, transactional bool) container.Config {
	cfg := f.config(2, func(ctx context.Context, _ *listener.Record) error {
		if err := listener.Send(ctx, m); err != nil {
			return fmt.Errorf("passing it on: %w", err)
		}
		return nil
	})
	cfg.SendsTo = []string{m.Topic}
	cfg.Properties["topic.metadata.propagation.max.ms"] = "100"
	if transactional {
		cfg.TransactionalID = "tx"
	}
	return cfg
}

func withAndWithoutTransactions(t *testing.T, test func(t *testing.T, transactional bool)) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("transactional", func(t *testing.T) { test(t, true) })
}

// sendError returns the error with which the only record was recovered.
func (f *fixture) sendError() *listener.SendError {
	f.t.Helper()
	expect.Equal(f.t, "attempts", f.attempts(), "A0#1 A0#2")
	err := f.recovered.All()[0].Err
	send, ok := errors.AsType[*listener.SendError](err)
	if !ok {
		f.t.Fatalf("got %v, want a SendError", err)
	}
	expect.Error(f.t, err, fmt.Sprintf("send to topic %q", send.Topic))
	return send
}

func TestAMissingTopicOfSendsToFailsTheStart(t *testing.T) {
	f := setUp(t, 1)
	cfg := f.sendConfig(listener.Message{Topic: f.Source + "-absent"}, false)
	cfg.SendsTo = append(cfg.SendsTo, f.Source)
	cfg.CreateTopics, cfg.StartTimeout = true, 3*time.Second
	expect.Error(t, f.Start(cfg).Wait(), f.Source+`-absent" does not exist`, "SendsTo")
}

func TestAForbiddenTopicOfSendsToIsAnOutage(t *testing.T) {
	withAndWithoutTransactions(t, func(t *testing.T, transactional bool) {
		f := setUp(t, 1)
		out := f.beside("-out", 1)
		f.Fill(f.Source, 0, 1)
		fault := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: out, Code: kafkatest.TopicAuthorizationFailed})
		run := f.Start(f.sendConfig(listener.Message{Topic: out}, transactional))
		f.WaitDelivered(4)
		fault.Clear()
		f.WaitOffset(0, 1)
		run.Stop()

		expect.Equal(t, "sent", len(f.WaitRecords(out, 1)), 1)
		expect.Equal(t, "recovered", f.recoveries(), "")
		for _, r := range f.Delivered() {
			expect.Equal(t, "attempt", r.Attempt, 1)
		}
	})
}

func TestADeletedTopicOfSendsToIsAnOutage(t *testing.T) {
	f := setUp(t, 1)
	out := f.beside("-out", 1)
	run := f.Start(f.sendConfig(listener.Message{Topic: out, Partition: new(int32(0))}, false))
	run.WaitAssigned(1)
	f.DeleteTopic(out)
	f.Fill(f.Source, 0, 1)
	f.WaitDelivered(3)
	f.CreateTopic(out, 1)
	f.WaitOffset(0, 1)
	run.Stop()

	f.WaitRecords(out, 1)
	expect.Equal(t, "recovered", f.recoveries(), "")
}

func TestAFailedSendToAnotherTopicUsesAttempts(t *testing.T) {
	withAndWithoutTransactions(t, func(t *testing.T, transactional bool) {
		f := setUp(t, 1)
		out := f.beside("-out", 1)
		f.Fill(f.Source, 0, 1)
		f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: out, Code: kafkatest.TopicAuthorizationFailed})
		cfg := f.sendConfig(listener.Message{Topic: out}, transactional)
		cfg.SendsTo = []string{f.Source}
		f.consume(cfg, 1)

		send := f.sendError()
		expect.Equal(t, "topic", send.Topic, out)
		expect.Equal(t, "refused", send.Refused, false)
	})
}

func TestARefusedMessageIsNoOutage(t *testing.T) {
	t.Parallel()
	for why, m := range map[string]listener.Message{
		"too large":         {Value: make([]byte, 5000)},
		"no such partition": {Partition: new(int32(9))},
	} {
		t.Run(why, func(t *testing.T) {
			withAndWithoutTransactions(t, func(t *testing.T, transactional bool) {
				f, m := setUp(t, 1), m
				m.Topic = f.beside("-out", 1, "max.message.bytes=2000")
				f.Fill(f.Source, 0, 1)
				f.consume(f.sendConfig(m, transactional), 1)

				send := f.sendError()
				expect.Equal(t, "topic", send.Topic, m.Topic)
				expect.Equal(t, "refused", send.Refused, true)
			})
		})
	}
}

func TestHandlerTimeoutIsAnOutageOnlyIfItEndsASend(t *testing.T) {
	f := setUp(t, 1)
	out := f.beside("-out", 1)
	f.Fill(f.Source, 0, 2)
	held := f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: out, Hold: true})
	var interrupted testbed.List[int]
	cfg := f.config(2, func(ctx context.Context, r *listener.Record) error {
		if r.Offset == 0 {
			<-ctx.Done()
		}
		err := listener.Send(ctx, listener.Message{Topic: out})
		if _, ok := errors.AsType[*listener.SendError](err); ok {
			interrupted.Add(r.Attempt)
		}
		return err
	})
	cfg.SendsTo, cfg.HandlerTimeout = []string{out}, 500*time.Millisecond
	run := f.Start(cfg)
	expect.List(t, "attempts", interrupted.Wait(t, "sends to time out", 3)[:3], 1, 1, 1)
	held.Clear()
	f.WaitOffset(0, 2)
	run.Stop()
	expect.Equal(t, "recovered", f.recoveries(), "A0")
}
