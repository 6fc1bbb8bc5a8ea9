package integration

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func probe(run *rig.Run, method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	run.HealthHandler().ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w
}

func wantProbes(t *testing.T, run *rig.Run, live, ready int) {
	t.Helper()
	for path, want := range map[string]int{"/live": live, "/health/livez": live, "/ready": ready, "/health/readyz": ready} {
		w := probe(run, http.MethodGet, path)
		expect.Equal(t, path+" with "+w.Body.String(), w.Code, want)
	}
}

func TestProbesThroughAContainersLife(t *testing.T) {
	r := newRig(t, 1)
	run := r.Prepare(plain(r))
	expect.Equal(t, "state", run.Status().State, container.Created)
	wantProbes(t, run, http.StatusOK, http.StatusServiceUnavailable)
	run.Go().WaitAssigned(1)
	expect.Equal(t, "state", run.Status().State, container.Running)
	wantProbes(t, run, http.StatusOK, http.StatusOK)
	expect.Equal(t, "another path", probe(run, http.MethodGet, "/other").Code, http.StatusNotFound)
	expect.Equal(t, "POST", probe(run, http.MethodPost, "/live").Code, http.StatusMethodNotAllowed)
	run.Stop()
	expect.Equal(t, "state", run.Status().State, container.Stopped)
	expect.Equal(t, "partitions", len(run.Status().Partitions), 0)
	wantProbes(t, run, http.StatusOK, http.StatusServiceUnavailable)
}

func TestARebalanceAndAnEmptyAssignmentFailNoProbe(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		first := r.Start(plain(r))
		first.WaitAssigned(1)
		second := r.Start(plain(r))
		testbed.Eventually(t, "the second member to be ready", func() bool {
			expect.NoError(t, first.Ready())
			return second.Ready() == nil
		})
		wantProbes(t, first, http.StatusOK, http.StatusOK)
		wantProbes(t, second, http.StatusOK, http.StatusOK)
	})
}

func TestAStuckCallFailsLiveAndIsNamed(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 3)
	g, cfg := testbed.NewGate(t), r.Config()
	cfg.StuckAfter, cfg.Handler = brief, r.Handler(holdAt(g, 1))
	run := r.Start(cfg)
	s := run.WaitStatus(r.Partition(0), "the stuck call", func(s container.PartitionStatus) bool {
		return strings.Contains(s.Waiting, "the call for offset 1")
	})
	if s.OldestOffset != 1 || s.OldestAge < brief {
		t.Errorf("got offset %d waiting for %v", s.OldestOffset, s.OldestAge)
	}
	expect.Error(t, run.Live(), r.Source+"-0", "offset 1", "StuckAfter")
	wantProbes(t, run, http.StatusServiceUnavailable, http.StatusOK)
	g.Open()
	r.WaitOffset(0, 3)
	wantProbes(t, run, http.StatusOK, http.StatusOK)
}

func TestRunsErrorFailsLive(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	cfg := r.Config()
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error { return errorhandler.Stop(errBoom) })
	run := r.Start(cfg)
	expect.Is(t, run.Wait(), errBoom)
	expect.Is(t, run.Live(), errBoom)
	expect.Is(t, run.Status().LastError, errBoom)
	wantProbes(t, run, http.StatusServiceUnavailable, http.StatusServiceUnavailable)
}

func TestStatus(t *testing.T) {
	r := newRig(t, 2)
	r.Fill(r.Source, 0, 5)
	cfg := plain(r)
	cfg.AckMode, cfg.DrainTimeout = ackmode.ManualImmediate, brief
	run := r.Start(cfg)
	expect.NoError(t, r.WaitDelivered(5)[1].AckThrough())
	run.PausePartitions(r.Partition(1))
	run.WaitStatus(r.Partition(0), "A's figures", func(s container.PartitionStatus) bool {
		s.OldestAge = 0
		return s == container.PartitionStatus{TopicPartition: r.Partition(0), Committed: 2, Lag: 3, InFlight: 3, Unacked: 3, OldestOffset: 2}
	})
	run.WaitStatus(r.Partition(1), "B's figures", func(s container.PartitionStatus) bool {
		return s == container.PartitionStatus{TopicPartition: r.Partition(1), Committed: -1, Paused: true, OldestOffset: -1, Waiting: "paused"}
	})

	type partition struct {
		Topic          string
		Committed, Lag int64
		InFlight       int `json:"in_flight"`
		Paused         bool
	}
	var got struct {
		State      string
		LastPoll   string `json:"last_poll"`
		Partitions []partition
	}
	expect.NoError(t, json.Unmarshal(probe(run, http.MethodGet, "/status").Body.Bytes(), &got))
	if got.State != "running" || got.LastPoll == "" {
		t.Errorf("got %+v", got)
	}
	expect.List(t, "partitions", got.Partitions, partition{r.Source, 2, 3, 3, false}, partition{r.Source, -1, 0, 0, true})
}
