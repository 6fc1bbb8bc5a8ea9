package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/harken/harken/container"
	franzdriver "github.com/harken/harken/container/franz"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/pgstore"
)

func runHarken(ctx context.Context, j job, m *meter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var c *container.ListenerContainer
	allHandled := make(chan struct{})
	handle := func(r *listener.Record) {
		switch m.handle(r.Partition, r.Offset, r.Value) {
		case j.Records:
			close(allHandled)
		case j.Records / 2:
			m.result.InFlight = inFlight(c.Status())
		}
	}

	cfg := harkenConfig(j)
	var retried atomic.Int64
	switch j.Workload {
	case retry:
		failure := errors.New("the first delivery fails")
		cfg.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			if r.Topic != j.Topic {
				retried.Add(1)
				return nil
			}
			handle(r)
			if r.Key == nil { // only the stored records have keys
				return failure
			}
			return nil
		})
	case transact:
		cfg.TransactionalID = "bench"
		cfg.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
			handle(r)
			return listener.Send(ctx, listener.Message{Topic: j.Output, Key: r.Key, Value: r.Value})
		})
	case store:
		pool, err := pgxpool.New(ctx, j.Postgres)
		if err != nil {
			return err
		}
		defer pool.Close()
		offsets := pgstore.New(pool, pgstore.WithTable(j.Output, "harken_offsets"))
		if err := offsets.Migrate(ctx); err != nil {
			return err
		}
		cfg.OffsetStore = offsets
		cfg.BatchHandler = listener.BatchHandlerFunc(func(ctx context.Context, rs []*listener.Record) error {
			m.result.Commits++ // each call is a transaction
			for _, r := range rs {
				handle(r)
			}
			return copyRows(ctx, pgstore.Tx(ctx), j.Output, len(rs), func(i int) (int32, int64, []byte) {
				return rs[i].Partition, rs[i].Offset, rs[i].Value
			})
		})
	default:
		cfg.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			handle(r)
			return nil
		})
	}
	// A hook is no part of the default Config, so most runs watch Status instead.
	var lastCommit time.Time
	if j.OnCommit || j.partial() {
		cfg.Hooks.OnCommit = func([]container.Offset, error) {
			m.result.Commits++
			lastCommit = time.Now()
		}
	}

	c, err := container.New(cfg)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- c.Run(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-allHandled:
	}
	if j.partial() {
		m.traffic.sample() // before the connections close
		cancel()
		err := <-ended
		m.stop(lastCommit)
		return err
	}
	if j.ShareGroup {
		// Status does not show when the broker has the last accept, so the clock stops
		// with the last call. The parent checks that the accepts have arrived.
		for inFlight(c.Status()) > 0 && len(ended) == 0 {
			time.Sleep(time.Millisecond)
		}
		m.stop(time.Now())
		cancel()
		return <-ended
	}
	for int(retried.Load()) < j.retries() && len(ended) == 0 {
		time.Sleep(20 * time.Millisecond)
	}
	for committed(c.Status()) < j.Records+j.retries() && len(ended) == 0 {
		time.Sleep(200 * time.Microsecond)
	}
	m.stop(time.Now())
	m.result.Retried = retried.Load()
	if j.Workload == idle {
		err = watchIdleContainers(ctx, j, m, c)
	}
	cancel()
	return errors.Join(err, <-ended)
}

func harkenConfig(j job) container.Config {
	level := slog.LevelWarn
	if j.Workload == retry || j.ShareGroup {
		level = slog.LevelError // each failure is a warning, and so is a share group without dead letters
	}
	cfg := container.Config{
		Brokers:          j.Brokers,
		Group:            j.Group,
		Topics:           []string{j.Topic},
		Workers:          j.Workers,
		MaxInFlight:      j.MaxInFlight,
		MaxInFlightBytes: j.MaxInFlightBytes,
		Concurrency:      j.Concurrency,
		AsyncCommits:     j.AsyncCommits,
		Logger:           slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})),
	}
	cfg.ErrorHandler.RetryTopics.Delays = j.RetryDelays
	if j.Driver == franzGo {
		cfg.Driver = franzdriver.Driver()
	}
	if j.ShareGroup {
		cfg.GroupType = container.ShareGroup
	}
	if j.ByKey {
		cfg.Ordering = container.ByKey
	}
	if j.SDK {
		cfg.TracerProvider = sdktrace.NewTracerProvider()
		cfg.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	}
	return cfg
}

func inFlight(s container.Status) (n int) {
	for _, p := range s.Partitions {
		n += p.InFlight
	}
	return n
}

// committed counts records, since the benchmark's topics have no gaps.
func committed(s container.Status) (n int) {
	for _, p := range s.Partitions {
		n += int(max(0, p.Committed))
	}
	return n
}
