package drivertest

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

func (m *Member) currentTopicID() driver.TopicID {
	f := m.Fixture
	described, err := m.DescribeTopics(f.Ctx, f.Topic)
	expect.NoError(f.t, err)
	if described[f.Topic].ID == (driver.TopicID{}) {
		f.t.Fatalf("the topic has no id: %+v", described)
	}
	return described[f.Topic].ID
}

// recreate deletes the fixture's topic, and creates it with n records.
func (f *Fixture) recreate(n int) {
	f.DeleteTopic(f.Topic)
	f.CreateTopic(f.Topic, 1)
	f.Fill(0, n)
}

// wantHeldBack waits for news of the topic, and checks that nothing of it comes
// before that, or while a record of another topic is read.
func (m *Member) wantHeldBack(other string) {
	f, polled, ends := m.Fixture, m.Polled, maps.Clone(m.Ends)
	f.t.Helper()
	m.Await(func() bool {
		if m.Polled != polled || m.Ends[0] != ends[0] && m.Ends[0] != m.Next[0] {
			f.t.Fatalf("got %d records and the end %d from the new topic", m.Polled-polled, m.Ends[0])
		}
		return slices.ContainsFunc(m.News, func(err error) bool {
			e, ok := errors.AsType[*driver.Error](err)
			return ok && e.Topic == f.Topic && e.Class == driver.Retriable
		})
	})
	expect.NoError(f.t, m.Resume(f.Only(0)))
	f.Fill(0, 1)
	f.Produce(other, kafkatest.Values(1, "a")...)
	m.Read(1)
	expect.Equal(f.t, "the last record's topic", m.Last.Topic, other)
}

func (s suite) TestARecreatedTopicIsHeldBack(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*Member){
		"longer":  func(m *Member) { m.Fixture.recreate(25) },
		"shorter": func(m *Member) { m.Fixture.recreate(3) },
		"while paused": func(m *Member) {
			expect.NoError(m.Fixture.t, m.Pause(m.Fixture.Only(0)))
			m.Fixture.recreate(25)
			expect.NoError(m.Fixture.t, m.Resume(m.Fixture.Only(0)))
		},
		"before a seek": func(m *Member) {
			expect.NoError(m.Fixture.t, m.Pause(m.Fixture.Only(0)))
			m.Fixture.recreate(25)
			m.SeekTo(0, 5)
			expect.NoError(m.Fixture.t, m.Resume(m.Fixture.Only(0)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t, s.Driver, 1)
			f.Fill(0, 10)
			other := f.otherTopic("other")
			m := f.member(f.Consumer(kafkatest.Eager, nil))
			m.TopicID = m.currentTopicID()
			m.assign(0)
			expect.NoError(t, m.Assign([]driver.Offset{offsetAt(other, 1, 0)}))
			m.Next[1] = 0
			m.Read(10)
			change(m)
			m.wantHeldBack(other)
		})
	}
}

func (s suite) TestAPositionOfAnEarlierTopicIsHeldBack(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 1)
		m := f.member(f.Consumer(p, nil))
		m.TopicID, m.Start[0] = m.currentTopicID(), 10
		f.recreate(25)
		expect.NoError(t, m.Subscribe([]string{f.Topic}, m))
		m.Await(func() bool { return m.newsOf(f.Topic) != nil })
		expect.Equal(t, "class", driver.ClassOf(m.newsOf(f.Topic)), driver.Retriable)
		if m.Polled > 0 || len(m.Ends) > 0 {
			t.Errorf("got %d records and the ends %v", m.Polled, m.Ends)
		}
		expect.NoError(t, m.Close(f.Ctx))

		m = f.member(f.Consumer(p, nil))
		m.TopicID = m.currentTopicID()
		expect.NoError(t, m.Subscribe([]string{f.Topic}, m))
		m.Read(25)
	})
}

func (s suite) TestAnOutageHoldsNoRecordBackForGood(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	f.Fill(0, 10)
	m := f.member(f.Consumer(kafkatest.Eager, nil))
	m.TopicID = m.currentTopicID()
	m.assign(0)
	m.Read(1)
	restore := f.Outage()
	f.Fill(0, 10)
	expect.NoError(t, m.PollOnce())
	restore()
	m.Await(func() bool { return m.Polled == 20 })
	expect.NoError(t, m.newsOf(f.Topic))
}
