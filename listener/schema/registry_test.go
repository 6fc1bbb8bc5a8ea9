package schema_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server is a registry whose answers a test writes.
type server struct {
	*httptest.Server
	requests atomic.Int64
}

func serve(t *testing.T, h http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		h(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

var (
	aString = answer(http.StatusOK, `{"schema":"\"string\""}`)
	unknown = answer(http.StatusNotFound, `{"error_code":40403,"message":"Schema not found"}`)
)

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func connect(t *testing.T, c schema.Config) *schema.Registry {
	t.Helper()
	r, err := schema.NewRegistry(c)
	expect.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

// lookUp decodes a string with a new decoder, so that only the registry's cache can spare a request.
func lookUp(ctx context.Context, r *schema.Registry, id int) error {
	_, err := avro.Decoder[string](r)(ctx, registrytest.Record(id, "\x02a"))
	return err
}

func eventually(t *testing.T, f func() error) {
	t.Helper()
	for end := time.Now().Add(time.Minute); f() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal(f())
		}
	}
}

func TestTheSchemaIDIsInAHeaderOrInFront(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	r.Register("s", schematest.Avro, `"string"`)
	const id, payload = "\x00\x00\x00\x00\x01", "\x02a"
	decode := func(value string, headers ...listener.Header) error {
		_, err := avro.Decoder[string](r.Client())(t.Context(), &listener.Record{Value: []byte(value), Headers: headers})
		return err
	}
	header := func(value string) listener.Header {
		return listener.Header{Key: "__value_schema_id", Value: []byte(value)}
	}
	expect.NoError(t, decode(payload, header("older"), header(id)))
	expect.NoError(t, decode(id+payload, listener.Header{Key: "__key_schema_id", Value: []byte("x")}))
	expect.NoError(t, decode(id+payload, listener.Header{Key: "__value_schema_id"}))
	registrytest.Bad(t, decode(id+payload, header("\x01short")), "header is malformed")
	registrytest.Bad(t, decode(payload, header("\x01"+strings.Repeat("\xab", 16))), "abababab-abab-abab-abab-abababababab", "no such schema")
	for _, value := range []string{"", id[:4], registrytest.Secret} {
		registrytest.Bad(t, decode(value), "without a registry")
	}
}

func TestManyGoroutinesMakeOneRequestThatOutlivesItsFirstCaller(t *testing.T) {
	t.Parallel()
	first, giveUp := context.WithCancel(t.Context())
	var started, done sync.WaitGroup
	started.Add(256)
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		giveUp()
		started.Wait()
		aString(w, r)
	})
	r := connect(t, schema.Config{URL: s.URL, Timeout: time.Minute})
	registrytest.Outage(t, lookUp(first, r, 1), "no answer yet")
	for range 256 {
		done.Go(func() {
			started.Done()
			if err := lookUp(t.Context(), r, 1); err != nil {
				t.Error(err)
			}
		})
	}
	done.Wait()
	expect.Equal(t, "requests", s.requests.Load(), 1)
}

func TestAStreamOfUnknownIDsIsNoStreamOfRequests(t *testing.T) {
	t.Parallel()
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/schemas/ids/1") {
			aString(w, r)
		} else {
			unknown(w, r)
		}
	})
	r, start := connect(t, schema.Config{URL: s.URL}), time.Now()
	// The limits are rates, so a slow machine is allowed more.
	atMost := func(n int64, andOneEvery time.Duration) {
		t.Helper()
		if got, limit := s.requests.Load(), n+int64(time.Since(start)/andOneEvery); got > limit {
			t.Errorf("%d requests, want at most %d", got, limit)
		}
	}
	expect.NoError(t, lookUp(t.Context(), r, 1))
	for i := range 1000 {
		registrytest.Bad(t, lookUp(t.Context(), r, 2), "schema 2: the registry has no such schema")
		registrytest.Bad(t, lookUp(t.Context(), r, -i), "no such schema") // no registry has these
	}
	atMost(2, 5*time.Second)
	for i := range 1000 {
		if err := lookUp(t.Context(), r, 2000+i); strings.Contains(err.Error(), "too many") {
			registrytest.Outage(t, err) // since this id may be a good one
		} else {
			registrytest.Bad(t, err)
		}
	}
	atMost(22, 100*time.Millisecond)
	expect.NoError(t, lookUp(t.Context(), r, 1))
	eventually(t, func() error { return lookUp(t.Context(), r, 10) })
}

func TestWhatSaysNothingOfTheRecordIsAnOutage(t *testing.T) {
	t.Parallel()
	elsewhere := serve(t, aString)
	for want, h := range map[string]http.HandlerFunc{
		`404 Not Found: "404 page not found"; is the URL`: http.NotFound,
		"HTTP 404":               answer(http.StatusNotFound, `{"error_code":404,"message":"HTTP 404"}`),
		"check the login":        answer(http.StatusUnauthorized, ""),
		"403 Forbidden":          answer(http.StatusForbidden, `{"error_code":40403}`),
		"429 Too Many":           answer(http.StatusTooManyRequests, ""),
		"store":                  answer(http.StatusInternalServerError, `{"error_code":50001,"message":"store"}`),
		"holds no schema":        answer(http.StatusOK, `{}`),
		"unable to decode":       answer(http.StatusOK, `<html>`),
		"EOF":                    hangUp,
		"too large":              answer(http.StatusOK, strings.Repeat(" ", 17<<20)),
		"307 Temporary Redirect": http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP,
	} {
		address := strings.Replace(serve(t, h).URL, "//", "//user:"+registrytest.Secret+"@", 1)
		registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: address}), 1), want)
	}
	expect.Equal(t, "requests that followed a redirect", elsewhere.requests.Load(), 0)
	slow := map[string]string{"schema.registry.url": serve(t, silent).URL, "http.read.timeout.ms": "20"}
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{Properties: slow}), 1), "exceeded")
}

func TestTheNextURLIsTriedWhenOneIsDown(t *testing.T) {
	t.Parallel()
	good := serve(t, func(w http.ResponseWriter, r *http.Request) {
		expect.Equal(t, "the path", r.URL.Path, "/api/schemas/ids/1")
		aString(w, r)
	})
	broken, busy := serve(t, hangUp), serve(t, answer(http.StatusServiceUnavailable, ""))
	expect.NoError(t, lookUp(t.Context(), connect(t, schema.Config{URL: broken.URL + ", " + busy.URL + "," + good.URL + "/api/"}), 1))
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: broken.URL + "," + busy.URL}), 1), "503 Service Unavailable")
	for _, status := range []int{http.StatusRequestTimeout, http.StatusTooManyRequests} {
		expect.NoError(t, lookUp(t.Context(), connect(t, schema.Config{URL: serve(t, answer(status, "")).URL + "," + good.URL + "/api"}), 1))
	}
	r := connect(t, schema.Config{URL: serve(t, silent).URL + "," + good.URL + "/api", Timeout: 200 * time.Millisecond})
	eventually(t, func() error { return lookUp(t.Context(), r, 1) })
}

func TestTheCacheKeepsTheLastThousandSchemas(t *testing.T) {
	t.Parallel()
	s := serve(t, aString)
	r := connect(t, schema.Config{URL: s.URL})
	for id := range 1001 {
		expect.NoError(t, lookUp(t.Context(), r, 1+id))
	}
	expect.NoError(t, lookUp(t.Context(), r, 2))
	expect.Equal(t, "requests", s.requests.Load(), 1001)
	expect.NoError(t, lookUp(t.Context(), r, 1))
	expect.Equal(t, "requests", s.requests.Load(), 1002)
}

func TestADiamondOfReferencesIsFetchedOnce(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	register := func(name string, uses ...string) int {
		fields := `{"name":"n","type":"int"}`
		var references []schematest.Reference
		for _, used := range uses {
			fields += fmt.Sprintf(`,{"name":%q,"type":%[1]q}`, used)
			references = append(references, schematest.Reference{Name: used, Subject: used})
		}
		return r.Register(name, schematest.Avro, fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, fields), references...)
	}
	register("Base")
	register("Left", "Base")
	register("Right", "Base")
	type top struct {
		Right struct{ Base struct{ N int } }
	}
	v, err := avro.Decoder[top](r.Client())(t.Context(), registrytest.Record(register("Top", "Left", "Right"), "\x02\x04\x06\x08\x0a"))
	expect.NoError(t, err)
	expect.Equal(t, "the last number", v.Right.Base.N, 5)
	expect.Equal(t, "requests", r.Requests(), 4)
}

func TestReferencesThatAreMissingOrHaveNoEndAreAnOutage(t *testing.T) {
	t.Parallel()
	referringTo := func(version int64) http.HandlerFunc {
		return answer(http.StatusOK, fmt.Sprintf(`{"schema":"\"string\"","references":[{"name":"a","subject":"a","version":%d}]}`, version))
	}
	missing := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/schemas/ids/1" {
			referringTo(3)(w, r)
			return
		}
		expect.Equal(t, "the query", r.URL.RawQuery, "deleted=true")
		unknown(w, r)
	})
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: missing.URL}), 1), `version 3 of subject "a"`)
	standIn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/schemas/ids/1" {
			referringTo(3)(w, r)
			return
		}
		answer(http.StatusOK, `{"status":"maintenance"}`)(w, r)
	})
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: standIn.URL}), 1), "holds no schema")
	var version atomic.Int64
	endless := serve(t, func(w http.ResponseWriter, r *http.Request) { referringTo(version.Add(1))(w, r) })
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: endless.URL}), 1), "over 200 schemas")
	expect.NoError(t, lookUp(t.Context(), connect(t, schema.Config{URL: serve(t, referringTo(1)).URL}), 1))
}

func TestAnIDIsLookedUpInTheContextOfItsTopic(t *testing.T) {
	t.Parallel()
	const order = `{"subject":":.linked:orders-value","references":[{"name":"Money","subject":"money","version":1}],
		"schema":"{\"type\":\"record\",\"name\":\"Order\",\"fields\":[{\"name\":\"total\",\"type\":\"Money\"}]}"}`
	const money = `{"schema":"{\"type\":\"record\",\"name\":\"Money\",\"fields\":[{\"name\":\"cents\",\"type\":\"int\"}]}"}`
	answers := map[string]http.HandlerFunc{
		"/schemas/ids/1 ":                      aString,
		"/schemas/ids/1 orders-value":          answer(http.StatusOK, order),
		"/schemas/ids/1 guarded-value":         answer(http.StatusForbidden, ""),
		"/subjects/:.linked:money/versions/1 ": answer(http.StatusOK, money),
	}
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if h := answers[r.URL.Path+" "+r.URL.Query().Get("subject")]; h != nil {
			h(w, r)
		} else {
			unknown(w, r)
		}
	})
	decode := avro.Decoder[any](connect(t, schema.Config{URL: s.URL}))
	for _, c := range []struct{ topic, payload, want string }{
		{"notes", "\x02a", "a"}, {"orders", "\x0e", "map[total:map[cents:7]]"}, {"guarded", "\x02b", "b"}, {"notes", "\x02c", "c"},
	} {
		record := registrytest.Record(1, c.payload)
		record.Topic = c.topic
		v, err := decode(t.Context(), record)
		expect.NoError(t, err)
		expect.Equal(t, c.topic, fmt.Sprint(v), c.want)
	}
}
