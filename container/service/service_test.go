package service_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/service"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 8) }

var nothing = listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil })

func TestNewReportsEveryMistake(t *testing.T) {
	config := func(group string) container.Config {
		return container.Config{Brokers: []string{"localhost:9092"}, Group: group, Topics: []string{"t"}, Handler: nothing}
	}
	noHandler, nameless := config("idle"), config("")
	noHandler.Handler, nameless.GroupType = nil, container.NoGroup
	_, err := service.New(
		service.Listener{Config: config("a"), After: []string{"b"}},
		service.Listener{Config: config("b"), After: []string{"c"}},
		service.Listener{Config: config("c"), After: []string{"a", "prices"}},
		service.Listener{Config: config("self"), After: []string{"self"}},
		service.Listener{Config: config("a")},
		service.Listener{Config: noHandler},
		service.Listener{Config: nameless},
	)
	expect.Error(t, err, `"a" after "b" after "c" after "a"`, `"self" after "self"`, `"c" comes after "prices", which is no listener`,
		`"a" is used twice`, `container "idle": Handler is nil`, "listener 7 has no name")
	_, err = service.New()
	expect.Error(t, err, "no listener")
}

// listeners returns "prices", which has no group, and "orders", which comes after
// it. Each has a topic with one record.
func listeners(t *testing.T, onPrice, onOrder listener.HandlerFunc) (prices, orders *rig.Rig, svc *service.Service) {
	prices = rig.New(t, 1)
	orders = rig.On(t, prices.Bed, 1)
	first, second := prices.Config(), orders.Config()
	first.Name, first.Group, first.GroupType, first.Handler = "prices", "", container.NoGroup, prices.Handler(onPrice)
	second.Name, second.Handler = "orders", orders.Handler(onOrder)
	first.ErrorHandler.Attempts, second.ErrorHandler.Attempts = 1, 1
	prices.Fill(prices.Source, 0, 1)
	orders.Fill(orders.Source, 0, 1)
	svc, err := service.New(service.Listener{Config: second, After: []string{"prices"}}, service.Listener{Config: first})
	expect.NoError(t, err)
	return prices, orders, svc
}

// start runs svc. wait returns what Run did.
func start(t *testing.T, svc *service.Service) (stop func(), wait func() error) {
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	var err error
	t.Cleanup(testbed.Track(t, func() {
		go func() {
			defer close(done)
			err = svc.Run(ctx)
		}()
	}))
	t.Cleanup(stop)
	return stop, func() error {
		testbed.Receive(t, "Run to return", done)
		return err
	}
}

func get(svc *service.Service, path string) (int, string) {
	w := httptest.NewRecorder()
	svc.HealthHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Code, w.Body.String()
}

func TestAListenerStartsAfterAndStopsBeforeThoseItNeeds(t *testing.T) {
	t.Parallel()
	loaded, charged := testbed.NewGate(t), testbed.NewGate(t)
	prices, orders, svc := listeners(t,
		func(context.Context, *listener.Record) error { loaded.Pass(); return nil },
		func(context.Context, *listener.Record) error { charged.Pass(); return nil })
	stop, wait := start(t, svc)
	prices.WaitDelivered(1)
	expect.Equal(t, "orders", svc.Container("orders").Status().State, container.Created)
	expect.Equal(t, "an unknown container", svc.Container("other"), nil)
	code, body := get(svc, "/health/ready")
	expect.Equal(t, "ready", code, http.StatusServiceUnavailable)
	expect.Text(t, body, `"orders" waits for "prices" to catch up`)
	orders.WaitLog("waiting for another listener to catch up", "listener=orders", "after=prices")
	code, _ = get(svc, "/health/live")
	expect.Equal(t, "live", code, http.StatusOK)
	_, body = get(svc, "/health/status")
	expect.Text(t, body, `{"listeners":{"orders":{"state":"created"`, `"prices":{"state":"running"`)

	loaded.Open()
	orders.WaitDelivered(1)
	testbed.Eventually(t, "readiness", func() bool { return svc.Ready() == nil })

	stop()
	testbed.Eventually(t, "the stop", func() bool { return svc.Container("orders").Status().State == container.Stopping })
	expect.Error(t, svc.Ready(), `"orders"`, "stopping")
	prices.Fill(prices.Source, 0, 1)
	prices.WaitDelivered(2)
	charged.Open()
	expect.NoError(t, wait())
	expect.Equal(t, "the commit", orders.Committed(orders.Group, orders.Source, 0).Offset, 1)
	expect.Error(t, svc.Run(t.Context()), "called before")
}

func TestAFailureStopsEveryListener(t *testing.T) {
	t.Parallel()
	errBad := errors.New("bad")
	fail := listener.HandlerFunc(func(context.Context, *listener.Record) error { return errBad })
	for name, c := range map[string]struct {
		onPrice, onOrder listener.HandlerFunc
		orders           int
	}{"prices": {fail, nil, 0}, "orders": {nil, fail, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, orders, svc := listeners(t, c.onPrice, c.onOrder)
			_, wait := start(t, svc)
			err := wait()
			expect.Is(t, err, errBad)
			expect.Error(t, err, `container "`+name+`"`)
			expect.Is(t, svc.Live(), errBad)
			expect.Equal(t, "orders delivered", orders.Count(), c.orders)
			for _, name := range []string{"prices", "orders"} {
				expect.Equal(t, name, svc.Container(name).Status().State, container.Stopped)
			}
		})
	}
}
