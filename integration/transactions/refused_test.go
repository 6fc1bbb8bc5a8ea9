package transactions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

const small = "max.message.bytes=2000"

func tooLarge(m *listener.Message) { m.Value = make([]byte, 5000) }

// spoiling returns a handler that, for the named records, follows its usual
// message with one that spoil has changed.
func (p *pipe) spoiling(spoil func(*listener.Message), names ...string) listener.HandlerFunc {
	return func(ctx context.Context, r *listener.Record) error {
		ms := []listener.Message{p.message(r)}
		if slices.Contains(names, name(r)) {
			ms = append(ms, ms[0])
			spoil(&ms[1])
		}
		return listener.Send(ctx, ms...)
	}
}

func TestARefusedSendFailsItsRecordAlone(t *testing.T) {
	t.Parallel()
	for why, spoil := range map[string]func(*listener.Message){
		"too large":         tooLarge,
		"does not exist":    func(m *listener.Message) { m.Topic += "-absent" },
		"no such partition": func(m *listener.Message) { m.Partition = new(int32(9)) },
		"not a topic name":  func(m *listener.Message) { m.Topic = "a b" },
	} {
		t.Run(why, func(t *testing.T) {
			eachHandler(t, func(t *testing.T, batch bool) {
				p := newPipe(t, 2, small)
				p.cfg.Properties["topic.metadata.propagation.max.ms"] = "100"
				dead := p.deadLetters(2)
				p.handleEach(batch, p.spoiling(spoil, "A1"))
				p.fill(4)
				p.finish(p.Start(p.cfg), 4)
				p.want(p.out, "A0 A2 A3 B0 B1 B2 B3")
				message, _ := p.want(dead, "1")[0].Headers.Get("kafka_dlt-exception-message")
				expect.Text(t, message, "refused", why)
				attempts := map[string]int{}
				for _, r := range p.Delivered() {
					if r.Attempt > 1 {
						attempts[name(r)] = r.Attempt
					}
				}
				if got := fmt.Sprint(attempts); got != "map[A1:2]" {
					t.Errorf("the last attempts were %s, want only A1 tried again, once", got)
				}
			})
		})
	}
}

func TestRefusedSendsAmongWorkers(t *testing.T) {
	t.Parallel()
	for _, ordering := range []container.Ordering{container.ByKey, container.Unordered} {
		t.Run(ordering.String(), func(t *testing.T) {
			eachHandler(t, func(t *testing.T, batch bool) {
				p := newPipe(t, 1, small)
				p.cfg.Workers, p.cfg.Ordering, p.cfg.AsyncCommits, p.cfg.MaxPollRecords = 4, ordering, true, 6
				dead := p.deadLetters(1)
				p.handleEach(batch, p.spoiling(tooLarge, "A3", "A13"))
				inputs := slices.DeleteFunc(p.fill(20), func(r kafkatest.Record) bool { return r.Offset%10 == 3 })
				p.finish(p.Start(p.cfg), 20)
				p.wantOnce(inputs, ordering)
				var letters []string
				for _, r := range p.WaitRecords(dead, 2) {
					letters = append(letters, string(r.Value))
				}
				if slices.Sort(letters); !slices.Equal(letters, []string{"13", "3"}) {
					t.Errorf("the dead letters are %v", letters)
				}
			})
		})
	}
}

func TestARefusedSendWithoutARecovererEndsRun(t *testing.T) {
	p := newPipe(t, 1, small)
	p.cfg.ErrorHandler.Attempts = 1
	p.handle(p.spoiling(tooLarge, "A1"))
	p.fill(3)
	expect.Error(t, p.Start(p.cfg).Wait(), "offset 1", "too large")
	p.wantOffset(1)
	p.want(p.out, "A0")
}

func TestASendRefusedDuringAStopIsLeftForTheNextRun(t *testing.T) {
	p := newPipe(t, 1, small)
	p.holdCommits()
	p.handle(p.spoiling(tooLarge, "A1"))
	p.fill(3)
	run := p.Start(p.cfg)
	p.waitFinished(run, 3)
	run.Stop()
	p.wantOffset(1)
	p.want(p.out, "A0")
	if p.Log.Lines("too large", p.Source) == nil {
		t.Error("the refusal was not logged")
	}
}

func TestSendsThatFitOnlyApartAreNoFailure(t *testing.T) {
	p := newPipe(t, 1, small)
	p.cfg.ErrorHandler.Attempts = 1
	p.handle(func(ctx context.Context, r *listener.Record) error {
		m := p.message(r)
		m.Key = make([]byte, 1200)
		return listener.Send(ctx, m)
	})
	p.fill(4)
	p.finish(p.Start(p.cfg), 4)
	p.wantCalls("A0 A1 A2 A3")
	p.want(p.out, "A0 A1 A2 A3")
}

// failLarge has the second of three records fail, with a value of the given size.
func (p *pipe) failLarge(size int) (dead, value string) {
	dead, value = p.deadLetters(1, small), string(noise(size))
	p.handle(func(ctx context.Context, r *listener.Record) error {
		if r.Offset == 1 {
			return errors.New(strings.Repeat("declined ", 100))
		}
		return p.send(ctx, r)
	})
	p.Produce(p.Source, kafkatest.Values(0, "0", value, "2")...)
	return dead, value
}

func TestADeadLetterNearTheLimitLosesHeadersAndNotItsValue(t *testing.T) {
	t.Parallel()
	for size, keepsOrigin := range map[int]bool{1200: true, 1900: false} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			p := newPipe(t, 1)
			dead, value := p.failLarge(size)
			p.finish(p.Start(p.cfg), 3)
			p.wantCalls("A0 A1 A2")
			p.want(p.out, "A0 A2")
			letter := p.WaitRecords(dead, 1)[0]
			expect.Equal(t, "the value is whole", string(letter.Value) == value, true)
			if _, ok := letter.Headers.Get("kafka_dlt-original-topic"); ok != keepsOrigin {
				t.Errorf("the letter names its origin: %t, want %t", ok, keepsOrigin)
			}
		})
	}
}

func TestADeadLetterOverTheLimitHoldsItsPartition(t *testing.T) {
	p := newPipe(t, 1)
	dead, _ := p.failLarge(3000)
	refusals := make(chan error, 2)
	p.cfg.Hooks.OnCommit = func(_ []container.Offset, err error) {
		if err != nil && len(refusals) < cap(refusals) {
			refusals <- err
		}
	}
	run := p.Start(p.cfg)
	for range 2 {
		expect.Error(t, testbed.Receive(t, "a refusal", refusals), dead, "too large")
	}
	run.Stop()
	p.wantOffset(1)
	p.want(p.out, "A0")
	p.want(dead, "")
	if n := len(slices.DeleteFunc(p.Offsets(0), func(offset int64) bool { return offset != 1 })); n != 1 {
		t.Errorf("the handler had the record %d times, want only the recoverer tried again", n)
	}
}
