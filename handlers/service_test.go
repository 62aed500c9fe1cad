package handlers_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/policy"
)

func TestSpecIsValidAndListsExactlyTheRoutes(t *testing.T) {
	a := newAPI(t)
	must(t, a.spec.Validate(t.Context()))
	var served, specified []string
	must(t, chi.Walk(a.handler.(chi.Routes), func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		served = append(served, method+" "+pattern)
		return nil
	}))
	for pattern, item := range a.spec.Paths.Map() {
		for method := range item.Operations() {
			specified = append(specified, method+" "+pattern)
		}
	}
	slices.Sort(served)
	slices.Sort(specified)
	same(t, specified, served)
	same(t, a.call("GET /openapi.yaml", "").is(200).Body.String(), openapi.Spec())
}

func TestUnknownRoutesAreProblemsAndMetricsGoByPattern(t *testing.T) {
	a := newAPI(t)
	a.call("GET /v2/made-up", "").problem(404, "no such route")
	a.call("MADEUP /v1/filter", "").problem(405, "POST")
	wrong := a.call("POST /v1/targets/made-up", "{}")
	wrong.problem(405, "GET, PUT, DELETE")
	same(t, wrong.Header().Get("Allow"), "GET, PUT, DELETE")
	a.call("GET /v1/targets/made-up", "").problem(404, `"made-up"`)

	metrics := a.call("GET /metrics", "").is(200).Body.String()
	for _, line := range []string{
		`berth_http_requests_total{code="404",method="GET",route="/v1/targets/{name}"} 1`,
		`berth_http_requests_total{code="405",method="other",route="unmatched"} 2`,
		`berth_http_request_duration_seconds_count{method="GET",route="/v1/targets/{name}"} 1`,
	} {
		if !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if strings.Contains(metrics, "made-up") || strings.Contains(metrics, "MADEUP") {
		t.Error("a caller's text became a label")
	}
}

type panicking struct{}

func (panicking) Name() string { return "panicking" }

func (panicking) PreFilter(c *policy.Cycle) error {
	if c.Workload.Name == "boom" {
		panic("a secret of the plugin")
	}
	return nil
}

func TestPanicIsLoggedAndAnsweredWith500(t *testing.T) {
	a := newAPI(t, panicking{})
	a.put("a", `{"allocatable": {"cpu": 1}}`)
	for _, route := range []string{"POST /v1/filter", "POST /v1/schedule"} {
		a.logs.TakeAll()
		if problem := a.call(route, `{"workload": {"name": "boom"}}`).problem(500, "log"); strings.Contains(problem.Detail, "secret") {
			t.Errorf("the answer gives away the cause: %s", problem.Detail)
		}
		logged := a.logs.FilterMessage("a request failed").All()
		if len(logged) != 1 || !strings.Contains(logged[0].ContextMap()["error"].(string), "a secret of the plugin") {
			t.Errorf("logged %v", logged)
		}
		a.call(route, `{"workload": {"name": "fine"}}`).is(200)
	}
}

// brokenSource is asked nothing but its health.
type brokenSource struct{ engine.Source }

func (brokenSource) Health() error { return errors.New("the watch is down") }

func TestFailureIsNotAnAnswer(t *testing.T) {
	a := newAPI(t)
	a.call("GET /readyz", "").is(200)
	must(t, a.engine.Attach(brokenSource{}))

	for _, route := range []string{"GET /readyz", "GET /v1/targets", "GET /v1/targets/a"} {
		a.call(route, "").problem(503, "the watch is down")
	}
	for _, route := range []string{"POST /v1/filter", "POST /v1/score", "POST /v1/schedule"} {
		a.call(route, `{"workload": {"name": "w"}}`).problem(503, "the watch is down")
	}
	a.call("POST /extender/prioritize", `{"Pod": {}, "NodeNames": []}`).problem(503, "the watch is down")
	a.call("PUT /v1/targets/a", "{}").problem(409, "watched source")
	a.call("GET /v1/reservations", "").equals(`{"items": []}`)

	a.ledger.Close()
	a.call("POST /v1/unreserve", `{"name": "w"}`).problem(503, "the store is unavailable")
	a.call("GET /healthz", "").is(200)
}
