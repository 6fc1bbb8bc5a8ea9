package logging_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// An output is what a logger has written.
type output struct{ strings.Builder }

func (o *output) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(o, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (o *output) count(text string) int { return strings.Count(o.String(), text) }

func TestAStormIsCutShortAndCountedWhenItsWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out output
		log := logging.New(out.logger())
		for range 25 {
			log.Limited(slog.LevelWarn, "storm", nil)
			log.Always(slog.LevelWarn, "vital", nil)
		}
		log.Limited(slog.LevelWarn, "other", nil)
		expect.List(t, "lines", []int{out.count("msg=storm"), out.count("msg=vital"), out.count("msg=other")}, 20, 25, 1)

		time.Sleep(9 * time.Second)
		log.Tick()
		expect.Equal(t, "summaries within the window", out.count("left out"), 0)
		time.Sleep(time.Second)
		log.Tick()
		expect.Text(t, out.String(), "like=storm lines=5")

		log.Limited(slog.LevelWarn, "storm", nil)
		log.Flush()
		expect.Equal(t, "lines with the next window's", out.count("msg=storm"), 21)
		expect.Equal(t, "summaries", out.count("left out"), 1)
	})
}

func TestTheLastErrorIncludesThoseLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := logging.New(slog.New(slog.DiscardHandler))
		for i := range 30 {
			time.Sleep(time.Millisecond)
			log.Limited(slog.LevelWarn, "storm", fmt.Errorf("failure %d", i))
		}
		then := time.Now()
		time.Sleep(time.Second)
		log.Always(slog.LevelInfo, "no error", nil)
		at, err := log.LastError()
		expect.Error(t, err, "failure 29")
		expect.Equal(t, "its time", at, then)
	})
}

func TestAWrappedPanicIsLoggedWithItsStack(t *testing.T) {
	var out output
	panicked := &listener.PanicError{Value: "boom", Stack: []byte("handler.go:7")}
	logging.New(out.logger()).Always(slog.LevelError, "failed", fmt.Errorf("in a hook: %w", panicked))
	expect.Text(t, out.String(), "level=ERROR", "in a hook", "stack=handler.go:7")
}

func TestAtNamesOnlyWhatIsKnown(t *testing.T) {
	p := listener.TopicPartition{Topic: "orders", Partition: 3}
	expect.Equal(t, "a record", fmt.Sprint(logging.At(p, 0)), "[topic=orders partition=3 offset=0]")
	expect.Equal(t, "a partition", fmt.Sprint(logging.At(p, -1)), "[topic=orders partition=3]")
	expect.Equal(t, "nothing", fmt.Sprint(logging.At(listener.TopicPartition{}, 0)), "[]")
}

func TestOnceTellsCausesApartAndNotTheirParticulars(t *testing.T) {
	failure := func(text string) slog.Attr { return slog.Any("error", errors.New(text)) }
	for name, c := range map[string]struct {
		first, second slog.Attr
		lines         int
	}{
		"another port":  {failure("read tcp 10.0.0.1:40822: reset"), failure("read tcp 10.0.0.1:40878: reset"), 1},
		"another cause": {failure("connection reset"), failure("connection refused"), 2},
		"another topic": {slog.String("topic", "orders-1"), slog.String("topic", "orders-2"), 2},
		"another client": {
			slog.String("client", "consumer-a"), slog.String("client", "consumer-b"), 1,
		},
		"another connection": {
			slog.String("detail", "kafka:9092/bootstrap: Connection refused (after 0ms in state CONNECT)"),
			slog.String("detail", "GroupCoordinator: kafka:9092: Connection refused (after 12ms in state UP)"), 1,
		},
	} {
		var out output
		log := logging.Once(out.logger())
		log.With("group", "a").Warn("trouble", c.first)
		log.WithGroup("b").Warn("trouble", c.second)
		expect.Equal(t, name, out.count("msg=trouble"), c.lines)
	}
}

func TestOnceRepeatsACauseThatLastsAndEveryDebugLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out output
		log := logging.Once(out.logger())
		for range 45 {
			log.Warn("down")
			log.Debug("detail")
			time.Sleep(time.Second)
		}
		expect.List(t, "warnings and debug lines in 45 s", []int{out.count("msg=down"), out.count("msg=detail")}, 2, 45)
	})
}
