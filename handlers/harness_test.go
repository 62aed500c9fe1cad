package handlers_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/go-chi/chi/v5"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/berth/berth/handlers"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// now is the engine's clock, which stands still.
var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// api is the handlers on a real ledger. Every answer that passes through it is
// checked against the served spec, and so is every request that was accepted.
type api struct {
	t       *testing.T
	handler http.Handler
	spec    *openapi3.T
	engine  *engine.Engine
	ledger  *reservation.Ledger
	logs    *observer.ObservedLogs
}

func newAPI(t *testing.T, extra ...policy.Plugin) *api {
	t.Helper()
	var members []policy.Member
	for _, plugin := range append([]policy.Plugin{
		policy.NodeAffinity(), policy.Taints(), policy.AdvanceSlots(), policy.Quota(), policy.Capacity(),
		policy.LeastAllocated(), policy.AvailableReplicas(),
	}, extra...) {
		members = append(members, policy.Member{Plugin: plugin})
	}
	profile, err := policy.NewProfile(members...)
	must(t, err)
	return newAPIWith(t, profile)
}

func newAPIWith(t *testing.T, profile *policy.Profile) *api {
	t.Helper()
	t.Parallel()
	ledger, err := reservation.Open(t.Context(), reservation.Config{DataDir: t.TempDir()})
	must(t, err)
	t.Cleanup(ledger.Close)

	core, logs := observer.New(zap.InfoLevel)
	a := &api{t: t, ledger: ledger, logs: logs}
	a.engine = engine.New(engine.Config{
		Ledger: ledger, Profiles: map[string]*policy.Profile{engine.DefaultProfile: profile},
		Logger: zap.New(core), Now: func() time.Time { return now },
	})
	a.handler = handlers.New(handlers.Config{Engine: a.engine, Logger: zap.New(core)})

	served := httptest.NewRecorder()
	a.handler.ServeHTTP(served, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/openapi.yaml", nil))
	a.spec, err = openapi3.NewLoader().LoadFromData(served.Body.Bytes())
	must(t, err)
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// in returns the same server, reporting to a subtest.
func (a *api) in(t *testing.T) *api {
	sub := *a
	sub.t = t
	return &sub
}

type reply struct {
	t *testing.T
	*httptest.ResponseRecorder
}

// call sends a request such as "GET /healthz", without a Content-Type.
func (a *api) call(line, body string) reply {
	a.t.Helper()
	request := a.request(line, strings.NewReader(body))
	r := a.serve(request)
	if r.Code < http.StatusMultipleChoices {
		a.checkRequest(request, []byte(body))
	}
	return r
}

func (a *api) request(line string, body io.Reader) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	return httptest.NewRequestWithContext(a.t.Context(), method, target, body)
}

// serve checks only the answer, for requests that break the spec on purpose.
func (a *api) serve(request *http.Request) reply {
	a.t.Helper()
	r := reply{a.t, httptest.NewRecorder()}
	a.handler.ServeHTTP(r, request)
	if length := r.Header().Get("Content-Length"); length != strconv.Itoa(r.Body.Len()) {
		a.t.Errorf("Content-Length is %q for %d bytes", length, r.Body.Len())
	}
	if input := a.route(request); input != nil {
		err := openapi3filter.ValidateResponse(a.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: r.Code, Header: r.Header(), Body: io.NopCloser(bytes.NewReader(r.Body.Bytes())),
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		})
		if err != nil {
			a.t.Errorf("%s %s: the answer breaks the spec: %v", request.Method, request.URL, err)
		}
	}
	return r
}

func (a *api) checkRequest(request *http.Request, body []byte) {
	a.t.Helper()
	request.Header.Set("Content-Type", "application/json")
	request.Body, request.GetBody = io.NopCloser(bytes.NewReader(body)), nil
	input := a.route(request)
	input.Options = &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	if err := openapi3filter.ValidateRequest(a.t.Context(), input); err != nil {
		a.t.Errorf("%s %s: an accepted request breaks the spec: %v", request.Method, request.URL, err)
	}
}

// route finds a request's operation in the spec. It is nil where the server has no route.
func (a *api) route(request *http.Request) *openapi3filter.RequestValidationInput {
	a.t.Helper()
	match := chi.NewRouteContext()
	pattern := a.handler.(chi.Routes).Find(match, request.Method, request.URL.EscapedPath())
	if pattern == "" {
		return nil
	}
	item := a.spec.Paths.Value(pattern)
	if item == nil || item.GetOperation(request.Method) == nil {
		a.t.Fatalf("%s %s is not in the spec", request.Method, pattern)
	}
	params := map[string]string{}
	for i, key := range match.URLParams.Keys {
		params[key] = match.URLParams.Values[i]
	}
	return &openapi3filter.RequestValidationInput{
		Request: request, PathParams: params, Options: &openapi3filter.Options{SkipSettingDefaults: true},
		Route: &routers.Route{Spec: a.spec, Path: pattern, PathItem: item, Method: request.Method, Operation: item.GetOperation(request.Method)},
	}
}

// RoundTrip lets a client's calls pass through the same checks.
func (a *api) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body) // it is in memory
	}
	return a.call(request.Method+" "+request.URL.RequestURI(), string(body)).Result(), nil
}

func (a *api) put(name, report string) {
	a.t.Helper()
	a.call("PUT /v1/targets/"+name, report).is(http.StatusCreated)
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.Code != status {
		r.t.Fatalf("status %d, want %d: %.2000s", r.Code, status, r.Body)
	}
	return r
}

// equals compares a 200 answer with the whole of a JSON document.
func (r reply) equals(document string) {
	r.t.Helper()
	var want any
	must(r.t, json.Unmarshal([]byte(document), &want))
	same(r.t, read[any](r.is(http.StatusOK)), want)
}

func (r reply) problem(status int, cause string) openapi.Problem {
	r.t.Helper()
	problem := read[openapi.Problem](r.is(status))
	if r.Header().Get("Content-Type") != openapi.ProblemType || problem.Status != status || !strings.Contains(problem.Detail, cause) {
		r.t.Errorf("got %s %s, want a problem that says %q", r.Header().Get("Content-Type"), r.Body, cause)
	}
	return problem
}

// read decodes as kube-scheduler and most Go clients do.
func read[T any](r reply) (value T) {
	r.t.Helper()
	must(r.t, json.Unmarshal(r.Body.Bytes(), &value))
	return value
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
