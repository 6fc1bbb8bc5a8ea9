package failures

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestAStormOfFailuresIsCountedNotListed(t *testing.T) {
	f := setUp(t, 1)
	const n = 60
	f.beside("-dlt", 1)
	f.Fill(f.Source, 0, n)
	cfg := f.config(3, always(errBoom))
	cfg.ErrorHandler.Recover = errorhandler.DeadLetter{}
	began := time.Now()
	f.consume(cfg, n)
	most := 20 * (1 + int(time.Since(began)/(10*time.Second)))

	count := regexp.MustCompile(`lines=(\d+)`)
	for text, want := range map[string]int{"handler failed; retrying": 2 * n, "record sent to its dead-letter topic": n} {
		total := len(f.Log.Lines(`msg="` + text))
		if total == 0 || total > most {
			t.Errorf("%d lines say %q, want 1 to %d", total, text, most)
		}
		for _, line := range f.Log.Lines(`like="` + text) {
			leftOut, _ := strconv.Atoi(count.FindStringSubmatch(line)[1])
			total += leftOut
		}
		expect.Equal(t, "lines written or counted", total, want)
	}
}

func TestEverySkippedRecordIsLogged(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 200)
	cfg := f.config(1, always(errBoom))
	cfg.ErrorHandler.Recover = errorhandler.Skip()
	f.consume(cfg, 200)
	expect.Equal(t, "lines", len(f.Log.Lines("record recovered", "topic="+f.Source, "boom")), 200)
}

func TestNoKeyOrValueReachesTheLogOrAnError(t *testing.T) {
	f := setUp(t, 1)
	const secret = "4111111111111111"
	f.beside("-retry", 1)
	dlt := f.beside("-dlt", 1)
	var records []kafkatest.Record
	for _, value := range []string{`{"Cents":%s000000}`, `{"Cents":"%s"}`, `%s x`, `{"%s":`, `{"Cents":1,"card":%s}`, `{"Cents":2,"card":%s}`} {
		records = append(records, kafkatest.Record{
			Key: []byte(secret), Value: fmt.Appendf(nil, value, secret), Headers: listener.Headers{{Key: "card", Value: []byte(secret)}},
		})
	}
	f.Produce(f.Source, records...)
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: dlt, Times: 1, Code: kafkatest.TopicAuthorizationFailed})
	cfg := f.retryConfig(listener.JSON(func(ctx context.Context, o order, r *listener.Record) error {
		if o.Cents == 1 {
			return listener.Send(ctx, listener.Message{Topic: dlt, Partition: new(int32(9)), Key: r.Key, Value: r.Value})
		} else if r.Attempt < 3 {
			panic("oops")
		}
		return errorhandler.Stop(errBoom)
	}).Handle, time.Millisecond)
	cfg.ErrorHandler.Attempts, cfg.ErrorHandler.Recover = 2, errorhandler.DeadLetter{}
	cfg.Logger = slog.New(slog.NewTextHandler(f.Log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	run := f.Start(cfg)
	err := run.Wait()
	expect.Error(t, err, "boom")
	expect.Equal(t, "dead letters", len(f.Read(dlt)), 5)
	expect.Equal(t, "lines with the secret", strings.Join(f.Log.Lines(secret), ""), "")
	expect.Equal(t, "the secret is in an error", strings.Contains(fmt.Sprint(err, run.Status()), secret), false)
}
