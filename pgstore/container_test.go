//go:build postgres

package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
	"github.com/harken/harken/pgstore"
)

var errDeclined = errors.New("declined")

// A service is a topic, a database and the configuration that joins them. Its
// handler writes the id of each record.
type service struct {
	*database
	t            *testing.T
	kafka        *testbed.Bed
	topic, group string
	config       container.Config

	mu    sync.Mutex
	calls []string
}

func newService(t *testing.T, partitions int) *service {
	t.Parallel()
	return serviceOn(t, newDatabase(t), partitions)
}

func serviceOn(t *testing.T, d *database, partitions int) *service {
	b := testbed.New(t)
	s := &service{database: d, t: t, kafka: b, topic: b.Topic(partitions), group: b.Name()}
	s.config = container.Config{
		Brokers:      b.Addrs(),
		Group:        s.group,
		Topics:       []string{s.topic},
		Properties:   kafkatest.Properties(kafkatest.Eager),
		Logger:       slog.New(slog.NewTextHandler(t.Output(), nil)),
		OffsetStore:  d.store(func(c *pgxpool.Config) { c.MaxConns = 6 }),
		ErrorHandler: errorhandler.Policy{Attempts: 1, BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(5 * time.Millisecond) }},
	}
	s.handle(func(context.Context, *listener.Record) error { return nil })
	return s
}

func id(r *listener.Record) int64 { return int64(r.Partition)*1000 + r.Offset }

// ids returns those of the records from offset from up to offset to, in each partition.
func ids(partitions int, from, to int64) []int64 {
	var all []int64
	for p := range int64(partitions) {
		for offset := from; offset < to; offset++ {
			all = append(all, p*1000+offset)
		}
	}
	return all
}

// handle sets a handler that writes its record, and then calls after.
func (s *service) handle(after listener.HandlerFunc) {
	s.config.BatchHandler = nil
	s.config.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
		if err := s.write(ctx, r); err != nil {
			return err
		}
		return after(ctx, r)
	})
}

func (s *service) handleBatches(after listener.BatchHandlerFunc) {
	s.config.Handler = nil
	s.config.BatchHandler = listener.BatchHandlerFunc(func(ctx context.Context, rs []*listener.Record) error {
		if err := s.write(ctx, rs...); err != nil {
			return err
		}
		return after(ctx, rs)
	})
}

// write notes a call as its records' "offset/attempt".
func (s *service) write(ctx context.Context, rs ...*listener.Record) error {
	var (
		call    []string
		written []int64
	)
	for _, r := range rs {
		call, written = append(call, fmt.Sprint(r.Offset, "/", r.Attempt)), append(written, id(r))
	}
	s.mu.Lock()
	s.calls = append(s.calls, fmt.Sprint(call))
	s.mu.Unlock()
	_, err := pgstore.Tx(ctx).Exec(ctx, "insert into writes select unnest($1::bigint[])", written)
	return err
}

func (s *service) wantCalls(want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.calls, want) {
		s.t.Errorf("calls were %v, want %v", s.calls, want)
	}
}

// start runs a container until stop is called or the test ends.
func (s *service) start() (c *container.ListenerContainer, stop func()) {
	s.t.Helper()
	c, err := container.New(s.config)
	expect.NoError(s.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := c.Run(ctx); err != nil {
			s.t.Errorf("Run: %v", err)
		}
	}()
	stop = func() {
		cancel()
		testbed.Receive(s.t, "Run returns", done)
	}
	s.t.Cleanup(stop)
	return c, stop
}

// runToError runs a container that is expected to end by itself.
func (s *service) runToError() error {
	c, err := container.New(s.config)
	expect.NoError(s.t, err)
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	return c.Run(ctx)
}

func (s *service) awaitRows(offsets ...int64) {
	s.t.Helper()
	testbed.Eventually(s.t, fmt.Sprint("the rows are at ", offsets), func() bool { return slices.Equal(s.offsets(), offsets) })
}

func (s *service) wantWrites(want []int64) {
	s.t.Helper()
	if got := s.writes(); !slices.Equal(got, want) {
		s.t.Errorf("writes are %v, want %v", got, want)
	}
}

func (s *service) row() offsetstore.Claim {
	return offsetstore.Claim{Group: s.group, TopicPartition: listener.TopicPartition{Topic: s.topic}, Owner: "another"}
}

func TestEveryRecordIsWrittenOnce(t *testing.T) {
	for _, batches := range []bool{false, true} {
		for _, workers := range []int{1, 4} {
			t.Run(fmt.Sprint("batches=", batches, ",workers=", workers), func(t *testing.T) {
				s := newService(t, 3)
				for p := range int32(3) {
					s.kafka.Fill(s.topic, p, 40)
				}
				s.config.Workers, s.config.MaxPollRecords = workers, 25
				if batches {
					s.handleBatches(func(context.Context, []*listener.Record) error { return nil })
				}
				s.start()
				for p := range int32(3) {
					s.kafka.WaitCommit(s.group, s.topic, p, 40)
				}
				s.awaitRows(40, 40, 40)
				s.wantWrites(ids(3, 0, 40))
			})
		}
	}
}

func TestMembersComeAndGo(t *testing.T) {
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		s := serviceOn(t, newDatabase(t), 4)
		s.config.Properties, s.config.Workers = kafkatest.Properties(p), 2
		fill := func() {
			for p := range int32(4) {
				s.kafka.Fill(s.topic, p, 30)
			}
		}
		fill()
		_, stopFirst := s.start()
		testbed.Eventually(t, "the first member writes", func() bool { return len(s.writes()) > 0 })
		second, _ := s.start()
		fill()
		testbed.Eventually(t, "the second member has partitions", func() bool { return len(second.Status().Partitions) > 0 })
		fill()
		stopFirst()
		s.awaitRows(90, 90, 90, 90)
		s.wantWrites(ids(4, 0, 90))
	})
}

func TestAFailedAttemptIsRolledBack(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 3)
	s.config.ErrorHandler.Attempts = 4
	s.handle(func(ctx context.Context, r *listener.Record) error {
		switch {
		case r.Offset != 1:
		case r.Attempt == 1:
			return errDeclined
		case r.Attempt == 2:
			panic("declined")
		case r.Attempt == 3:
			_ = run(ctx, "select 1/0")
		}
		return nil
	})
	s.start()
	s.awaitRows(3)
	s.wantWrites(ids(1, 0, 3))
	s.wantCalls("[0/1]", "[1/1]", "[1/2]", "[1/3]", "[1/4]", "[2/1]")
}

func TestFailedAtDeliversThePrefixAgainAndARecovererMovesTheRow(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 4)
	s.config.MaxPollRecords, s.config.BatchWait = 4, 10*time.Second
	s.handleBatches(func(_ context.Context, rs []*listener.Record) error {
		if i := slices.IndexFunc(rs, func(r *listener.Record) bool { return r.Offset == 3 }); i >= 0 {
			return listener.FailedAt(i, errDeclined)
		}
		return nil
	})
	s.config.ErrorHandler.Attempts = 2
	var recoveries atomic.Int64
	s.config.ErrorHandler.Recover = errorhandler.RecovererFunc(func(ctx context.Context, f errorhandler.Failure) error {
		if err := write(ctx, -id(f.Record)); err != nil || recoveries.Add(1) > 1 {
			return err
		}
		return errDeclined
	})
	s.start()
	s.awaitRows(4)
	s.wantWrites([]int64{-3, 0, 1, 2})
	s.wantCalls("[0/1 1/1 2/1 3/1]", "[0/1 1/1 2/1]", "[3/2]")
}

func TestABatchIsSplitToFindTheBadRecord(t *testing.T) {
	s := newService(t, 2)
	s.kafka.Fill(s.topic, 0, 8)
	s.kafka.Fill(s.topic, 1, 8)
	s.exec("alter table writes add check (n <> 5)")
	s.handleBatches(func(context.Context, []*listener.Record) error { return nil })
	s.config.ErrorHandler.Recover, s.config.CreateTopics = errorhandler.DeadLetter{}, true
	s.start()
	s.awaitRows(8, 8)
	s.wantWrites(slices.Delete(ids(2, 0, 8), 5, 6))
	if dead := s.kafka.Read(s.topic + "-dlt"); len(dead) != 1 || string(dead[0].Value) != "5" {
		t.Errorf("dead letters are %v, want the record at offset 5", dead)
	}
}

func TestARetryTopicHasRowsOfItsOwn(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 2)
	s.config.ErrorHandler.RetryTopics.Delays = []time.Duration{10 * time.Millisecond}
	s.config.ErrorHandler.Recover, s.config.CreateTopics = errorhandler.DeadLetter{}, true
	s.handle(func(_ context.Context, r *listener.Record) error {
		if r.Offset == 0 && r.Attempt == 1 {
			return errDeclined
		}
		return nil
	})
	s.start()
	s.awaitRows(2, 1)
	s.wantWrites([]int64{0, 1})
}

func TestARecordThatEndsRunStaysUnwritten(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 3)
	s.config.HandlerTimeout = 2 * time.Second
	s.handle(func(ctx context.Context, r *listener.Record) error {
		if r.Offset == 1 {
			return run(ctx, "select pg_sleep(60)") // a timeout is no outage
		}
		return nil
	})
	if err := s.runToError(); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Run returned %v, want the timeout", err)
	}
	s.want(1, 0)
	s.wantCalls("[0/1]", "[1/1]")
}

func TestRunWithoutMigrateSaysSo(t *testing.T) {
	s := newService(t, 1)
	s.exec("drop table harken_offsets")
	expect.Error(t, s.runToError(), "call Migrate")
}

// counted counts the outages that a Store reports.
type counted struct {
	offsetstore.Store
	claims, moves atomic.Int64
}

func (c *counted) Claim(ctx context.Context, claim offsetstore.Claim, initial int64) (int64, error) {
	offset, err := c.Store.Claim(ctx, claim, initial)
	if isNack(err) {
		c.claims.Add(1)
	}
	return offset, err
}

func (c *counted) Move(ctx context.Context, claim offsetstore.Claim, from, to int64, work func(context.Context) error) error {
	err := c.Store.Move(ctx, claim, from, to, work)
	if isNack(err) {
		c.moves.Add(1)
	}
	return err
}

func TestAnOutageUsesNoAttempt(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 3)
	p := newProxy(t, s.database)
	store := &counted{Store: s.store(p.route)}
	s.config.OffsetStore = store
	var once sync.Once
	s.handle(func(ctx context.Context, r *listener.Record) error {
		if r.Offset == 1 {
			once.Do(func() { p.setDown(true) })
		}
		return run(ctx, "select 1")
	})

	p.setDown(true)
	s.start()
	testbed.Eventually(t, "claims have failed", func() bool { return store.claims.Load() >= 2 })
	p.setDown(false)
	testbed.Eventually(t, "moves have failed", func() bool { return store.moves.Load() >= 5 })
	p.setDown(false)
	s.awaitRows(3)
	s.wantWrites(ids(1, 0, 3))
	s.wantCalls("[0/1]", "[1/1]", "[1/1]", "[2/1]")
}

func TestACommitThatCannotBeSettledIsNotRepeated(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 3)
	p := newProxy(t, s.database)
	store := &counted{Store: s.store(p.route)}
	s.config.OffsetStore = store
	p.arm(loseEverything)
	s.start()
	testbed.Eventually(t, "a move has failed", func() bool { return store.moves.Load() > 0 })
	p.setDown(false)
	s.kafka.WaitCommit(s.group, s.topic, 0, 3)
	s.want(3, 0, 1, 2)
	s.wantCalls("[0/1]", "[1/1]", "[2/1]")
}

func TestTheDatabaseCrashesUnderLoad(t *testing.T) {
	t.Parallel()
	d, server := newServer(t)
	s := serviceOn(t, d, 3)
	for p := range int32(3) {
		s.kafka.Fill(s.topic, p, 150)
	}
	reached, crashed := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	s.config.Workers = 3
	s.handle(func(ctx context.Context, r *listener.Record) error {
		if id(r) == 20 {
			reach()
			select {
			case <-crashed:
			case <-ctx.Done():
			}
		}
		return nil
	})
	s.start()
	testbed.Receive(t, "a call is in its transaction", reached)
	server.restart()
	close(crashed)
	s.awaitRows(150, 150, 150)
	s.wantWrites(ids(3, 0, 150))
}

func TestAStaleOwnerClaimsAgain(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 2)
	s.start()
	s.awaitRows(2)

	// Another process takes the row, and does the next record.
	other := s.store()
	wantClaim(t, other, s.row(), 0, 2)
	expect.NoError(t, other.Move(t.Context(), s.row(), 2, 3, writing(2)))
	s.kafka.Fill(s.topic, 0, 3)
	s.awaitRows(5)
	s.wantWrites(ids(1, 0, 5))
	s.wantCalls("[0/1]", "[1/1]", "[3/1]", "[4/1]")
}

func TestAStaleOwnerWaitsForKafkasWord(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 2)
	s.start()
	s.kafka.WaitCommit(s.group, s.topic, 0, 2)

	refusal := s.kafka.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.RebalanceInProgress})
	other := s.store()
	wantClaim(t, other, s.row(), 0, 2)
	s.kafka.Fill(s.topic, 0, 1)
	refusal.Wait(2)
	if len(s.numbers("select next_offset from harken_offsets where owner = 'another'")) != 1 {
		t.Error("the member took the row back, though Kafka had not confirmed it")
	}
	refusal.Clear()
	s.awaitRows(3)
	s.wantWrites(ids(1, 0, 3))
}

func TestSeekMovesTheRow(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 4)
	c, _ := s.start()
	s.awaitRows(4)

	c.Pause()
	expect.NoError(t, c.Seek(t.Context(), container.AtOffset(2), s.row().TopicPartition))
	s.awaitRows(2)
	testbed.Eventually(t, "Kafka is told", func() bool { return s.kafka.Committed(s.group, s.topic, 0).Offset == 2 })
	c.Resume()
	s.awaitRows(4)
	s.wantWrites([]int64{0, 1, 2, 2, 3, 3})
}

func TestWhereReadingStarts(t *testing.T) {
	for name, c := range map[string]struct{ row, kafka, want int64 }{
		"the row is behind Kafka":   {row: 1, kafka: 4, want: 1},
		"the row is ahead of Kafka": {row: 4, kafka: 1, want: 4},
		"there is no row":           {row: -1, kafka: 3, want: 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, 1)
			s.kafka.Fill(s.topic, 0, 6)
			s.kafka.SetCommitted(s.group, s.topic, 0, c.kafka, "")
			if c.row >= 0 {
				wantClaim(t, s.store(), s.row(), c.row, c.row)
			}
			s.start()
			s.kafka.WaitCommit(s.group, s.topic, 0, 6)
			s.want(6, ids(1, c.want, 6)...)
		})
	}
}

func TestLatestIsStoredOnAssignment(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 3)
	s.config.Properties["auto.offset.reset"] = "latest"
	_, stop := s.start()
	s.awaitRows(3)
	stop()
	s.kafka.Fill(s.topic, 0, 2)
	s.start()
	s.awaitRows(5)
	s.wantWrites([]int64{3, 4})
}

func TestGapsInTheOffsets(t *testing.T) {
	s := newService(t, 1)
	for _, commit := range []bool{true, false, true} { // records at 0, 2 and 4, each before a marker
		tx := s.kafka.Begin()
		tx.Produce(s.topic, kafkatest.Values(0, "paid")...)
		if commit {
			tx.Commit()
		} else {
			tx.Abort()
		}
	}
	s.start()
	s.kafka.WaitCommit(s.group, s.topic, 0, 6)
	s.kafka.Fill(s.topic, 0, 1)
	s.awaitRows(7)
	s.wantWrites([]int64{0, 4, 6})
	s.wantCalls("[0/1]", "[4/1]", "[6/1]")
}

func TestKafkaIsToldAfterwardsAndCannotHoldTheRowBack(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 3)
	s.config.MaxPollRecords = 1
	s.handle(func(_ context.Context, r *listener.Record) error {
		for _, commit := range s.kafka.Commits(s.group) {
			if got := commit.Offsets[0].Offset; got > r.Offset {
				t.Errorf("Kafka was sent offset %d while the transaction of %d was open", got, r.Offset)
			}
		}
		return nil
	})
	refusal := s.kafka.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.RebalanceInProgress})
	s.start()
	s.awaitRows(3)
	refusal.Clear()
	s.kafka.WaitCommit(s.group, s.topic, 0, 3)
	s.wantWrites(ids(1, 0, 3))
}

func TestTheExampleBooksItsPayments(t *testing.T) {
	d := newDatabase(t)
	d.exec("create table balances as select 'a' as account, 0::bigint as cents")
	t.Setenv("DATABASE_URL", d.url)
	t.Setenv("PGOPTIONS", "-c search_path="+d.schema)
	Example()
	var cents int64
	expect.NoError(t, d.admin.QueryRow(t.Context(), "select cents from balances").Scan(&cents))
	expect.Equal(t, "the balance", cents, 180)
}

func TestASkipRollsBackItsCallAndMovesTheRow(t *testing.T) {
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 5)
	s.config.ErrorHandler.Recover = errorhandler.Park()
	running := make(chan struct{})
	s.handle(func(ctx context.Context, r *listener.Record) error {
		switch r.Offset {
		case 1:
			close(running)
			return run(ctx, "select pg_sleep(600)")
		case 4:
			return errorhandler.Permanent(errDeclined)
		}
		return nil
	})
	c, _ := s.start()
	p := container.TopicPartition{Topic: s.topic}
	testbed.Receive(t, "the call that hangs", running)
	expect.NoError(t, c.Skip(t.Context(), p, 1))
	testbed.Eventually(t, "a parked record", func() bool { return c.Status().Partitions[0].Parked == 1 })
	s.awaitRows(4)
	expect.NoError(t, c.Skip(t.Context(), p, 4))
	s.awaitRows(5)
	s.wantWrites([]int64{0, 2, 3})
	s.wantCalls("[0/1]", "[1/1]", "[2/1]", "[3/1]", "[4/1]")
}
