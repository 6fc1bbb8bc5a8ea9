package spring_test

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
)

const (
	attemptsHeader = "retry_topic-attempts"
	dueHeader      = "retry_topic-backoff-timestamp"
)

var errBoom = errors.New("boom")

// otherError is of a type that has nothing to do with errBoom's.
type otherError struct{}

func (otherError) Error() string { return "bang" }

// A script is the handler and the recoverer: it does what the scenario says.
type script struct {
	t         *testing.T
	scenario  scenario
	trace     *trace
	container *container.ListenerContainer
	stop      func()

	mu         sync.Mutex
	used       map[int]int // by rule
	delivered  map[string]*listener.Record
	recoveries int
}

func (s *script) Handle(_ context.Context, r *listener.Record) error {
	if due, ok := r.Headers.Get(dueHeader); ok && time.Now().UnixMilli() < new(big.Int).SetBytes(due).Int64() {
		s.trace.add(r.Topic, "early")
	}
	return s.deliver([]*listener.Record{r})
}

func (s *script) HandleBatch(_ context.Context, rs []*listener.Record) error { return s.deliver(rs) }

func (s *script) Recover(ctx context.Context, f errorhandler.Failure) error {
	s.mu.Lock()
	s.recoveries++
	fails := s.recoveries <= s.scenario.RecovererFails
	s.mu.Unlock()

	r := f.Record
	event := "recover(" + s.trace.name(r.Topic, r.Partition, r.Offset) + ")"
	if fails {
		s.trace.add(r.Topic, event+"!")
		return errors.New("the recoverer is down")
	}
	s.trace.add(r.Topic, event)
	if s.scenario.Recoverer == "deadLetter" {
		return errorhandler.DeadLetter{}.Recover(ctx, f)
	}
	return nil
}

func (s *script) deliver(rs []*listener.Record) error {
	names, steps := s.lookUp(rs)
	event := names[0]
	if s.scenario.Batch {
		event = "[" + strings.Join(names, ",") + "]"
	} else if rs[0].Attempt > 1 {
		event += "#" + strconv.Itoa(rs[0].Attempt)
	}
	if slices.ContainsFunc(steps, func(step string) bool { return strings.HasPrefix(step, "fail") || step == "fatal" }) {
		event += "!"
	}
	s.trace.add(rs[0].Topic, event)
	for _, step := range steps {
		if err := s.perform(step, names); err != nil {
			return err
		}
	}
	return nil
}

func (s *script) lookUp(rs []*listener.Record) (names, steps []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range rs {
		name := s.trace.name(r.Topic, r.Partition, r.Offset)
		names, s.delivered[name] = append(names, name), r
	}
	for i, rule := range s.scenario.Script {
		if (rule.On == "*" || slices.Contains(names, rule.On)) && (rule.Times == 0 || s.used[i] < rule.Times) {
			s.used[i]++
			return names, rule.Steps
		}
	}
	return names, nil
}

// perform carries out one step, in a delivery of the named records or, with
// none, outside the handler. It returns what the handler is to return.
func (s *script) perform(step string, names []string) error {
	verb, arg, _ := strings.Cut(step, " ")
	at := func(err error) error {
		if arg == "" {
			return err
		}
		return listener.FailedAt(slices.Index(names, arg), err)
	}
	switch verb {
	case "ack":
		switch {
		case arg != "" && s.scenario.Batch:
			names = names[:slices.Index(names, arg)+1]
		case arg != "":
			names = []string{arg}
		}
		if err := s.ack(names); err != nil {
			s.t.Errorf("%s: %v", step, err)
		}
	case "nack":
		return at(listener.Nack(millis(s.scenario.BackOff), errBoom))
	case "fail":
		return at(errBoom)
	case "fail-otherwise":
		return otherError{}
	case "fatal":
		return errorhandler.Permanent(errBoom)
	case "sleep":
		ms, err := strconv.ParseInt(arg, 10, 64)
		time.Sleep(millis(ms))
		return err
	case "pause":
		s.container.Pause()
	case "resume":
		s.container.Resume()
	case "stop":
		s.stop()
	default:
		s.t.Errorf("unknown step %q", step)
	}
	return nil
}

// ack acknowledges the last of the named records in each partition.
func (s *script) ack(names []string) error {
	for i, name := range names {
		if i+1 < len(names) && names[i+1][0] == name[0] {
			continue
		}
		s.mu.Lock()
		r := s.delivered[name]
		s.mu.Unlock()
		if r == nil {
			return fmt.Errorf("%s has not been delivered", name)
		}
		ack := r.AckThrough
		if s.scenario.AsyncAcks {
			ack = r.Ack
		}
		if err := ack(); err != nil {
			return err
		}
	}
	return nil
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
