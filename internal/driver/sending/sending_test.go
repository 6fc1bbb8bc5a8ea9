package sending_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
	"github.com/harken/harken/internal/testing/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const limit = 100

func record(key string, size int) delivery.Outgoing {
	return delivery.Outgoing{Topic: "t", Partition: delivery.AnyPartition, Key: []byte(key), Value: make([]byte, size)}
}

// randomRecords returns records, their keys, and the indexes of those that the
// model takes in no form.
func randomRecords(r *rand.Rand) (ms []delivery.Outgoing, keys []string, bad []int) {
	for i := range r.IntN(10) {
		m := record(strconv.Itoa(i), r.IntN(limit))
		switch r.IntN(24) {
		case 0:
			m.Topic, bad = forbidden, append(bad, i)
		case 1:
			m.Partition, bad = 3, append(bad, i)
		case 2:
			m.Value, m.MayCompress, bad = make([]byte, 3*limit), true, append(bad, i)
		case 3, 4:
			m.Partition, m.PartitionIsHint = 3, true
		case 5, 6:
			m.Value, m.MayCompress = make([]byte, 2*limit), true
		case 7, 8:
			m.Headers, m.Leaner = []delivery.Header{{Value: make([]byte, 3*limit)}}, [][]delivery.Header{nil}
		}
		ms, keys = append(ms, m), append(keys, string(m.Key))
	}
	return ms, keys, bad
}

func eachSeed(t *testing.T, test func(t *testing.T, r *rand.Rand)) {
	for seed := uint64(0); seed < 2000 && !t.Failed(); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func TestATransactionIsWrittenWholeOrNamesARefusedRecord(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		b := &model{limit: limit, batch: 1 + r.IntN(4), reopen: r.IntN(2) == 0}
		p := sending.NewTransactor(b.open, driver.Settings{}, "id")
		defer p.Close()
		ms, keys, bad := randomRecords(r)
		err := p.Transact(t.Context(), driver.Transaction{Records: ms})
		if len(bad) == 0 {
			expect.NoError(t, err)
			expect.List(t, "the log", b.keys(), keys...)
		} else {
			refused, ok := errors.AsType[*driver.RefusedError](err)
			if !ok || !slices.Contains(bad, refused.Index) {
				t.Fatalf("got %#v; want one of %v refused", err, bad)
			}
			expect.List(t, "the log", b.keys())
		}
		for _, m := range ms {
			expect.Equal(t, "written", m.Receipt.Written, err == nil)
		}
		if most := 3 * len(ms); b.aborts > most {
			t.Errorf("%d aborts; want at most %d", b.aborts, most)
		}
	})
}

func TestASendWritesEachRecordOnceInOrderUpToARefusedOne(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		b := &model{limit: limit, batch: 1 + r.IntN(4)}
		p := sending.NewSender(b.open, driver.Settings{})
		defer p.Close()
		ms, keys, bad := randomRecords(r)
		err := p.Send(t.Context(), ms)
		if len(bad) == 0 {
			expect.NoError(t, err)
			expect.List(t, "the log", b.keys(), keys...)
		} else if err == nil {
			t.Fatalf("records %v were not refused", bad)
		}
		for i, m := range ms {
			expect.Equal(t, "written", m.Receipt.Written, slices.Contains(b.keys(), keys[i]))
			if m.Receipt.Err != nil && !slices.Contains(bad, i) {
				t.Errorf("record %d is blamed: %v", i, m.Receipt.Err)
			}
		}
	})
}

func TestATopicWithAHiddenLimitHasOneRepeatAtMost(t *testing.T) {
	b := &model{limit: limit, batch: 2, hideConfigs: true}
	p := sending.NewSender(b.open, driver.Settings{})
	defer p.Close()
	for range 2 {
		expect.NoError(t, p.Send(t.Context(), []delivery.Outgoing{record("a", 60), record("b", 60), record("c", 1)}))
	}
	expect.Equal(t, "the log", strings.Join(b.keys(), ""), "cabc"+"abc")
}

func TestASenderReplacesAProducerThatHasFailed(t *testing.T) {
	b := &model{limit: limit, batch: 1, failNext: &driver.Error{Class: driver.ClientFailed, Err: errors.New("fatal")}}
	p := sending.NewSender(b.open, driver.Settings{})
	defer p.Close()
	expect.Error(t, p.Send(t.Context(), []delivery.Outgoing{record("a", 1)}), "fatal")
	expect.NoError(t, p.Send(t.Context(), []delivery.Outgoing{record("b", 1)}))
	expect.Equal(t, "producers", len(b.ids), 2)
}

func TestOnlyTheFirstProducerCanFenceTheHolderOfTheID(t *testing.T) {
	b := &model{limit: limit, batch: 1, reopen: true}
	p := sending.NewTransactor(b.open, driver.Settings{}, "id")
	defer p.Close()
	large := record("a", 2*limit)
	large.MayCompress = true
	for _, m := range []delivery.Outgoing{large, record("b", 1)} {
		expect.NoError(t, p.Transact(t.Context(), driver.Transaction{Records: []delivery.Outgoing{m}}))
	}
	if len(b.ids) != 3 || b.ids[0] != "id" || b.ids[1] == b.ids[2] || !strings.HasPrefix(b.ids[1], "id-") || !strings.HasPrefix(b.ids[2], "id-") {
		t.Errorf("the ids are %q", b.ids)
	}
}

func TestABadHintCostsNoAbort(t *testing.T) {
	b := &model{limit: limit, batch: 1}
	p := sending.NewTransactor(b.open, driver.Settings{}, "id")
	defer p.Close()
	m := record("a", 1)
	m.Partition, m.PartitionIsHint = 3, true
	expect.NoError(t, p.Transact(t.Context(), driver.Transaction{Records: []delivery.Outgoing{m, m}}))
	expect.Equal(t, "aborts", b.aborts, 0)
}
