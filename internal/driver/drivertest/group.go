package drivertest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func (s suite) TestCommit(t *testing.T) {
	f := NewFixture(t, s.Driver, 2)
	f.Fill(0, 5)
	m := f.Join(kafkatest.Eager, map[string]string{"enable.auto.commit": "true", "auto.commit.interval.ms": "1"})
	m.Read(5)
	expect.NoError(t, m.Commit(f.Ctx, nil))
	if got := f.Commits(f.Group); len(got) != 0 {
		t.Fatalf("commits that nobody asked for: %v", got)
	}
	o := driver.Offset{TopicPartition: f.Partition(0), Offset: 3, Epoch: m.Last.Epoch, Metadata: "marks"}
	expect.NoError(t, m.Commit(f.Ctx, []driver.Offset{o}))
	got, err := m.Committed(f.Ctx, []listener.TopicPartition{f.Partition(1), f.Partition(0)})
	expect.NoError(t, err)
	if want := []driver.Offset{f.At(1, driver.None), o}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
	for code, class := range map[kafkatest.ErrorCode]driver.Class{
		kafkatest.OffsetMetadataTooLarge:   driver.TooLarge,
		kafkatest.TopicAuthorizationFailed: driver.Rejected,
		kafkatest.RebalanceInProgress:      driver.Rebalancing,
	} {
		fault := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: code})
		WantError(t, m.Commit(f.Ctx, []driver.Offset{o}), class, driver.Code(code))
		fault.Clear()
	}
}

func (s suite) TestLostAssignment(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 1)
		m := f.Join(p, nil)
		m.AwaitOwned(1)
		f.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Code: kafkatest.UnknownMemberID, Times: 2})
		m.Await(func() bool { return m.lost+m.revoked > 0 })
		if m.revoked > 0 {
			t.Error("the partition was revoked, not lost")
		}
	})
}

func (s suite) TestFencedMemberEndsAndCloses(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	static := map[string]string{"group.instance.id": "pod"}
	m := f.Join(kafkatest.Eager, static)
	m.AwaitOwned(1)
	f.Join(kafkatest.Eager, static).AwaitOwned(1)
	WantError(t, m.AwaitFailure(), driver.Fenced, driver.FencedInstanceID, "give each process its own")
	_ = m.Close(context.Background()) // it must return, with an error or without
}

// Under the classic protocol, Kafka gives a static member that restarts its old
// assignment, whatever it subscribes to. kfake has to be made to.
func (s suite) TestAStaticMemberThatRestartsWithAnotherTopicReadsOnlyThat(t *testing.T) {
	t.Parallel()
	static := map[string]string{"group.instance.id": "pod"}
	restart := func(t *testing.T, f *Fixture, p kafkatest.Protocol) {
		f.Fill(0, 1)
		m := f.Join(p, static)
		m.Await(func() bool {
			if _, ok := m.Next[1]; ok {
				t.Fatal("a partition of the old topic was assigned")
			}
			return m.Polled == 1
		})
	}
	for _, p := range []kafkatest.Protocol{kafkatest.Eager, kafkatest.Cooperative} {
		t.Run(p.String(), func(t *testing.T) {
			f := NewFixture(t, s.Driver, 1)
			before := f.member(f.Consumer(p, static))
			expect.NoError(t, before.Subscribe([]string{f.otherTopic("old")}, before))
			before.AwaitOwned(2)
			expect.NoError(t, before.Close(f.Ctx))
			restart(t, f, p)
		})
		t.Run(p.String()+" on kfake", func(t *testing.T) {
			c, f := NewKfakeFixture(t, s.Driver)
			old := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: f.otherTopic("old"), Partitions: []int32{0, 1}}}}
			var given atomic.Bool
			c.ControlKey(kmsg.SyncGroup.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				if !given.Swap(true) {
					r.(*kmsg.SyncGroupRequest).GroupAssignment[0].MemberAssignment = old.AppendTo(nil)
				}
				return nil, nil, false
			})
			restart(t, f, p)
		})
	}
}

func (s suite) TestForbiddenGroupEndsTheClient(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	c.ControlKey(kmsg.JoinGroup.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		answer := r.ResponseKind().(*kmsg.JoinGroupResponse)
		answer.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return answer, nil, true
	})
	WantError(t, f.Join(kafkatest.Eager, nil).AwaitFailure(), driver.Misconfigured, driver.GroupAuthorizationFailed, "Read on the group")
}

func (s suite) TestCloseWaitsForCallsAndRefusesLaterOnes(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	m := f.Join(kafkatest.Cooperative, nil)
	m.AwaitOwned(1)
	slow := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Delay: 300 * time.Millisecond})
	committed := make(chan error, 1)
	go func() { committed <- m.Commit(f.Ctx, []driver.Offset{f.At(0, 0)}) }()
	slow.Wait(1)
	expect.NoError(t, m.Close(context.Background()))
	expect.NoError(t, <-committed)
	if m.revoked+m.lost != 0 {
		t.Error("Close called the Rebalancer")
	}
	_, membership := m.Membership()
	for i, err := range []error{m.PollOnce(), m.Ping(f.Ctx), m.Commit(f.Ctx, nil), m.Pause(f.Only(0)), m.Seek(f.At(0, 0)), membership, m.Close(context.Background())} {
		if !driver.ClassOf(err).EndsClient() {
			t.Errorf("call %d after Close: %v", i, err)
		}
	}
}

// A static member sends no request to leave, so librdkafka shuts its group down
// at once, while the assignment that nobody has polled is still to be answered.
func (s suite) TestCloseWithAnAssignmentWaiting(t *testing.T) {
	t.Parallel()
	for i := range 8 {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			c, f := NewKfakeFixture(t, s.Driver)
			var assigned atomic.Bool
			c.ControlKey(kmsg.Heartbeat.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				assigned.Store(true)
				return nil, nil, false
			})
			m := f.Join(kafkatest.Eager, map[string]string{"group.instance.id": "pod"})
			testbed.Eventually(t, "the assignment", assigned.Load)
			closed := make(chan error, 1)
			go func() { closed <- m.Close(context.Background()) }()
			expect.NoError(t, testbed.Receive(t, "Close", closed))
		})
	}
}

func (s suite) TestAJoinWithoutPartitionsIsReported(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 1)
		m := f.Join(p, nil)
		m.AwaitOwned(1)
		other := f.Join(p, nil)
		other.Await(func() bool { return other.assigned > 0 && len(m.Next)+len(other.Next) == 1 }, m)
	})
}

func (s suite) TestCloseEndsWithItsContext(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	held := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
	committed := make(chan error, 1)
	go func() { committed <- m.Commit(f.Ctx, []driver.Offset{f.At(0, 0)}) }()
	held.Wait(1)
	ended, cancel := context.WithCancel(f.Ctx)
	cancel()
	expect.Is(t, m.Close(ended), context.Canceled)
	held.Clear()
	<-committed
	other := f.Consumer(kafkatest.Eager, nil)
	testbed.Eventually(t, "the member to leave", func() bool {
		members, err := other.Members(f.Ctx, f.Group)
		return err == nil && len(members) == 0
	})
}

// A broker that restarts gives every member a new session. One that comes back
// under another id makes the group wait for the old one's session to end.
func (s suite) TestAnOutageLongerThanTheSessionLeavesNoMemberBehind(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	c.ControlKey(kmsg.JoinGroup.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		r.(*kmsg.JoinGroupRequest).SessionTimeoutMillis = 300_000 // the broker's session outlasts the test
		return nil, nil, false
	})
	f.Brokers = f.Addrs() // the proxy's
	const session = 4 * time.Second
	m := f.Join(kafkatest.Eager, map[string]string{"session.timeout.ms": fmt.Sprint(session.Milliseconds())})
	m.AwaitOwned(1)

	restore, start := f.Outage(), time.Now()
	m.Await(func() bool { return time.Since(start) > session+time.Second })
	restore()
	f.Fill(0, 1)
	m.Read(1)
	expect.Equal(t, "calls of Revoked", m.revoked, 0)
}

func (s suite) TestAShortOutageCostsNoPartition(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	f.Outage()()
	start := time.Now()
	m.Await(func() bool { return time.Since(start) > 7*time.Second }) // kafkatest's session, and a little
	expect.Equal(t, "calls of Lost and Revoked", m.lost+m.revoked, 0)
}

func (s suite) TestAMemberThatIsNotLetInHasNotJoined(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	fault := f.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Code: kafkatest.CoordinatorLoadInProgress})
	m, start := f.Join(kafkatest.Consumer, nil), time.Now()
	m.Await(func() bool { return time.Since(start) > 3*time.Second })
	expect.Equal(t, "calls of Assigned", m.assigned, 0)
	fault.Clear()
	m.AwaitOwned(1)
}
