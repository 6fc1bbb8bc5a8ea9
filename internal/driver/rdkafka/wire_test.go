package rdkafka_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// The tests here need answers that kafkatest cannot give, so they use kfake.

func newCluster(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	t.Parallel()
	c, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(100*time.Millisecond))...)
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func clusterFixture(t *testing.T) (*kfake.Cluster, *fixture) {
	c := newCluster(t)
	f := fixtureOn(t, kafkatest.Attach(t, c.ListenAddrs()...), 1)
	f.addrs = c.ListenAddrs()
	return c, f
}

func TestPositionThatOvertakesTheSearchForTheEarliest(t *testing.T) {
	t.Parallel()
	seek := func(m *member) { m.seek(0, 50) }
	rejoin := func(m *member) {
		expect.NoError(m.f.t, m.Subscribe(nil, m))
		m.awaitOwned(0)
		m.start[0] = 50
		expect.NoError(m.f.t, m.Subscribe([]string{m.f.topic}, m))
		m.awaitOwned(1)
	}
	for name, overtake := range map[string]func(*member){
		"seek":             seek,
		"rejoin":           rejoin,
		"seek then rejoin": func(m *member) { seek(m); rejoin(m) },
	} {
		t.Run(name, func(t *testing.T) {
			c, f := clusterFixture(t)
			f.fill(0, 100)
			var searches atomic.Int32
			overtaken := make(chan struct{})
			c.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				if searches.Add(1) == 1 {
					c.SleepControl(func() { <-overtaken })
				}
				return nil, nil, false
			})
			m := f.join(kafkatest.Eager, nil)
			m.await(func() bool { return searches.Load() > 0 })
			overtake(m)
			close(overtaken)
			m.await(func() bool { return searches.Load() > 1 && m.next[0] == 100 })
			f.fill(0, 1)
			m.read(1)
		})
	}
}

func TestUnreadableRecordsAreFatal(t *testing.T) {
	batch := func(offset int64, magic int8, codec int16) []byte {
		record := kmsg.Record{Length: 7, Value: []byte("v")}
		b := kmsg.RecordBatch{FirstOffset: offset, Magic: magic, Attributes: codec, ProducerID: -1, NumRecords: 1, Records: record.AppendTo(nil)}
		raw := b.AppendTo(nil)
		binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
		return raw
	}
	for name, bad := range map[string][]byte{
		"gzip": batch(1, 2, 1), "snappy": batch(1, 2, 2), "lz4": batch(1, 2, 3), "zstd": batch(1, 2, 4),
		"unknown codec": batch(1, 2, 7), "unknown format": batch(1, 9, 0),
	} {
		t.Run(name, func(t *testing.T) {
			c, f := clusterFixture(t)
			c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				asked, answer := r.(*kmsg.FetchRequest).Topics[0], r.ResponseKind().(*kmsg.FetchResponse)
				p := kmsg.NewFetchResponseTopicPartition()
				p.HighWatermark, p.LastStableOffset = 3, 3
				p.RecordBatches = append(append(batch(0, 2, 0), bad...), batch(2, 2, 0)...)
				answer.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
				return answer, nil, true
			})
			m := f.join(kafkatest.Eager, nil)
			m.start[0] = 0
			if err := m.awaitFatal(); m.polled != 1 || !strings.Contains(err.Error(), "would lose them") {
				t.Errorf("after %d records: %v", m.polled, err)
			}
			if m.poll() == nil {
				t.Error("polling went on")
			}
		})
	}
}

func TestForbiddenGroupIsFatal(t *testing.T) {
	c, f := clusterFixture(t)
	c.ControlKey(kmsg.JoinGroup.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		answer := r.ResponseKind().(*kmsg.JoinGroupResponse)
		answer.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return answer, nil, true
	})
	wantError(t, f.join(kafkatest.Eager, nil).awaitFatal(), driver.Misconfigured, kafka.ErrGroupAuthorizationFailed, "Read on the group")
}

// Without the right to write, the broker refuses to add the partition to the
// transaction, and no record is ever sent.
func TestTopicForbiddenToATransactionIsNamed(t *testing.T) {
	c, f := clusterFixture(t)
	f.CreateTopic("forbidden", 1)
	c.ControlKey(kmsg.AddPartitionsToTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		answer, refuse := r.ResponseKind().(*kmsg.AddPartitionsToTxnResponse), false
		for _, topic := range r.(*kmsg.AddPartitionsToTxnRequest).Topics {
			code := kerr.OperationNotAttempted.Code
			if topic.Topic == "forbidden" {
				code, refuse = kerr.TopicAuthorizationFailed.Code, true
			}
			answer.Topics = append(answer.Topics, kmsg.AddPartitionsToTxnResponseTopic{
				Topic: topic.Topic, Partitions: []kmsg.AddPartitionsToTxnResponseTopicPartition{{ErrorCode: code}},
			})
		}
		return answer, nil, refuse
	})
	p := f.transactor()
	m := f.join(kafkatest.Eager, nil)
	m.awaitOwned(1)
	ms := []delivery.Outgoing{f.out("a"), f.out("b"), {Topic: "forbidden"}, {Topic: "forbidden"}, f.out("c")}
	for _, tx := range []driver.Transaction{{Records: ms}, m.transaction(1, ms...)} {
		err := p.Transact(f.ctx, tx)
		wantError(t, err, driver.Rejected, kafka.ErrTopicAuthorizationFailed, "forbidden")
		wantRefused(t, err, 2)
	}
	expect.NoError(t, p.Transact(f.ctx, m.transaction(1, f.out("kept"))))
	f.wantValues("kept")
}

func TestAnExpiredProducerIDIsReplaced(t *testing.T) {
	c, f := clusterFixture(t)
	p, m := f.transactor(), f.join(kafkatest.Eager, nil)
	m.awaitOwned(1)
	var expired atomic.Bool
	expired.Store(true)
	c.ControlKey(kmsg.InitProducerID.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		expired.Store(false)
		return nil, nil, false
	})
	c.ControlKey(kmsg.AddOffsetsToTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		answer := r.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
		answer.ErrorCode = kerr.InvalidProducerIDMapping.Code
		return answer, nil, expired.Load()
	})
	wantError(t, p.Transact(f.ctx, m.transaction(1)), driver.Retriable, kafka.ErrInvalidProducerIDMapping, "new producer")
	expect.NoError(t, p.Transact(f.ctx, m.transaction(1)))
	f.WaitCommit(f.group, f.topic, 0, 1)
}

func loseCoordinator(c *kfake.Cluster, group string) (restore func()) {
	var back atomic.Bool
	c.ControlKey(kmsg.FindCoordinator.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		answer := r.ResponseKind().(*kmsg.FindCoordinatorResponse)
		answer.ErrorCode, answer.NodeID = kerr.CoordinatorNotAvailable.Code, -1
		return answer, nil, !back.Load() && r.(*kmsg.FindCoordinatorRequest).CoordinatorKey == group
	})
	return func() { back.Store(true) }
}

// After three refusals librdkafka stops looking for the group's coordinator.
func TestAProducerThatWaitsForNoCoordinatorIsReplaced(t *testing.T) {
	c, f := clusterFixture(t)
	m := f.join(kafkatest.Eager, nil)
	m.awaitOwned(1)
	f.addrs = f.Addrs() // the proxy's
	var p driver.Transactor
	awaitFreed := testbed.Track(t, func() { p = f.transactorWith(map[string]string{"transaction.timeout.ms": "5000"}) })
	restore := loseCoordinator(c, f.group)
	err := p.Transact(f.ctx, m.transaction(9, f.out("aborted")))
	expect.Error(t, err, "new producer")
	expect.Equal(t, "class", driver.ClassOf(err), driver.Retriable)
	restore()
	expect.NoError(t, p.Transact(f.ctx, m.transaction(1, f.out("kept"))))
	f.wantValues("kept")
	expect.Equal(t, "the commit", f.WaitCommit(f.group, f.topic, 0, 1).Offset, 1)

	f.Outage()() // a new connection ends the first producer's wait
	awaitFreed()
}

func TestAReplacementDoesNotFenceTheHolderOfItsID(t *testing.T) {
	c, f := clusterFixture(t)
	old, m := f.transactor(), f.join(kafkatest.Eager, nil)
	m.awaitOwned(1)
	c.ControlKey(kmsg.AddOffsetsToTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		answer := r.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
		answer.ErrorCode = kerr.InvalidProducerIDMapping.Code
		return answer, nil, true
	})
	expect.Error(t, old.Transact(f.ctx, m.transaction(1)), "new producer")
	heir := f.transactor()
	expect.NoError(t, old.Init(f.ctx))
	expect.NoError(t, heir.Transact(f.ctx, m.transaction(1, f.out("kept"))))
	f.wantValues("kept")
}

func TestProducersThatCannotBeFreedAreLimited(t *testing.T) {
	c, f := clusterFixture(t)
	m := f.join(kafkatest.Eager, nil)
	m.awaitOwned(1)
	f.addrs = f.Addrs() // the proxy's
	restore := loseCoordinator(c, f.group)
	var err error
	awaitFreed := testbed.Track(t, func() {
		p := f.transactorWith(map[string]string{"transaction.timeout.ms": "2000"})
		for range 30 {
			if err = p.Transact(f.ctx, m.transaction(1)); driver.ClassOf(err) != driver.Retriable {
				break
			}
		}
	})
	expect.Equal(t, "class", driver.ClassOf(err), driver.Misconfigured)
	expect.Error(t, err, "8 producers", "restart")
	restore()
	f.Outage()()
	awaitFreed()
}

// A static member sends no request to leave, so librdkafka shuts its group down
// at once, while the assignment that nobody has polled is still to be answered.
func TestCloseWithAnAssignmentWaiting(t *testing.T) {
	t.Parallel()
	for i := range 8 {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			c, f := clusterFixture(t)
			var assigned atomic.Bool
			c.ControlKey(kmsg.Heartbeat.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				assigned.Store(true)
				return nil, nil, false
			})
			m := f.join(kafkatest.Eager, map[string]string{"group.instance.id": "pod"})
			testbed.Eventually(t, "the assignment", assigned.Load)
			closed := make(chan error, 1)
			go func() { closed <- m.Close(context.Background()) }()
			expect.NoError(t, testbed.Receive(t, "Close", closed))
		})
	}
}

// wantNoConnection checks what a consumer and a producer say about s.
func wantNoConnection(t *testing.T, s driver.Settings, wait time.Duration, class driver.Class, phrases ...string) (errs []error) {
	t.Helper()
	for _, connect := range []func(context.Context) error{
		func(ctx context.Context) error { _, err := rdkafka.Dial(ctx, s, "g"); return err },
		func(ctx context.Context) error {
			sender := rdkafka.NewSender(s)
			defer sender.Close()
			return sender.Send(ctx, []delivery.Outgoing{{Topic: "t"}})
		},
	} {
		ctx, cancel := context.WithTimeout(context.Background(), wait)
		err := connect(ctx)
		cancel()
		e, _ := errors.AsType[kafka.Error](err)
		wantError(t, err, class, e.Code(), phrases...)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a secret in %q", err)
		}
		errs = append(errs, err)
	}
	return errs
}

func TestUnreachableBrokerIsNamed(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer func() { expect.NoError(t, l.Close()) }()
	addr := l.Addr().String() // takes connections and never answers
	wantNoConnection(t, settings(t, []string{addr}, kafkatest.Eager, nil), 200*time.Millisecond, driver.Retriable, addr)
}

func TestTLSMistakes(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	secure := kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates})
	ssl := map[string]string{"security.protocol": "ssl"}
	t.Run("untrusted", func(t *testing.T) {
		s := settings(t, newCluster(t, secure).ListenAddrs(), kafkatest.Eager, ssl)
		wantNoConnection(t, s, time.Minute, driver.Misconfigured, "not trusted", "ssl.ca.location")
	})
	t.Run("plaintext to TLS", func(t *testing.T) {
		s := settings(t, newCluster(t, secure).ListenAddrs(), kafkatest.Eager, nil)
		wantNoConnection(t, s, 2*time.Second, driver.Retriable, "expects TLS")
	})
	t.Run("TLS to plaintext", func(t *testing.T) {
		t.Parallel()
		l, err := net.Listen("tcp", "127.0.0.1:0")
		expect.NoError(t, err)
		defer func() { expect.NoError(t, l.Close()) }()
		go func() { // hangs up on what it cannot read, as Kafka does
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				_, _ = conn.Read(make([]byte, 4))
				_ = conn.Close()
			}
		}()
		wantNoConnection(t, settings(t, []string{l.Addr().String()}, kafkatest.Eager, ssl), time.Minute, driver.Misconfigured, "does not speak TLS")
	})
}

// guarded starts a broker that accepts a login if it contains "sesame".
func guarded(t *testing.T, extra map[string]string) (s driver.Settings, logins chan string) {
	c := newCluster(t)
	logins = make(chan string, 1000)
	c.ControlKey(kmsg.SASLHandshake.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return r.ResponseKind(), nil, true
	})
	c.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		login, answer := string(r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !strings.Contains(login, "sesame") {
			answer.ErrorCode, answer.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: Invalid username or password")
		}
		select {
		case logins <- login:
		default:
		}
		return answer, nil, true
	})
	s = settings(t, c.ListenAddrs(), kafkatest.Eager, extra)
	s.Properties["security.protocol"] = "sasl_plaintext"
	return s, logins
}

func TestWrongPassword(t *testing.T) {
	s, _ := guarded(t, map[string]string{"sasl.mechanism": "PLAIN", "sasl.username": "u", "sasl.password": "hunter2"})
	wantNoConnection(t, s, time.Minute, driver.Misconfigured, "refused the login", "sasl.password")
}

func TestTokensAreUsedAndRenewedWithoutPolling(t *testing.T) {
	s, logins := guarded(t, nil)
	calls := make(chan struct{}, 100)
	s.Token = func(context.Context) (driver.Token, error) {
		calls <- struct{}{}
		return driver.Token{Value: "sesame", Expiry: time.Now().Add(time.Second), Extensions: map[string]string{"cluster": "c1"}}, nil
	}
	conn, err := rdkafka.Dial(patience(t), s, "g")
	expect.NoError(t, err)
	defer func() { expect.NoError(t, conn.Close(context.Background())) }()
	if login := <-logins; !strings.Contains(login, "Bearer sesame") || !strings.Contains(login, "cluster=c1") {
		t.Errorf("logged in with %q", login)
	}
	<-calls
	<-calls
}

func TestTokenFailures(t *testing.T) {
	s, _ := guarded(t, map[string]string{"sasl.mechanism": "OAUTHBEARER"})
	wantNoConnection(t, s, time.Minute, driver.Misconfigured, "neither OAuthToken")

	down := errors.New("the issuer is down")
	s.Token = func(context.Context) (driver.Token, error) { return driver.Token{}, down }
	for _, err := range wantNoConnection(t, s, time.Minute, driver.Misconfigured, down.Error()) {
		if !errors.Is(err, down) {
			t.Errorf("%v does not wrap the function's error", err)
		}
	}
	s.Token = func(context.Context) (driver.Token, error) { panic("oops") }
	wantNoConnection(t, s, time.Minute, driver.Misconfigured, "panicked")
	s.Token = func(context.Context) (driver.Token, error) {
		return driver.Token{Value: "hunter2\x01", Expiry: time.Now().Add(time.Hour)}, nil
	}
	wantNoConnection(t, s, time.Minute, driver.Misconfigured, "cannot be used")
}
