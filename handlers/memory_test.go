package handlers_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestEveryRouteRefusesABodyOfEmptyItems(t *testing.T) {
	const cause = "too many empty or tiny items"
	empty := "[" + strings.Repeat("{},", 190_000) + "{}]"
	pod := `{"Pod": {"spec": {"containers": ` + empty + `}}}`
	binding := `{"metadata": {"name": "b"}, "spec": {"placement": {"clusterAffinities": ` + empty + `}}}`
	a := newWebhooks(t)
	for _, tc := range []struct {
		line, body string
		status     int
	}{
		{"POST /extender/filter", pod, http.StatusOK}, // with the error in the result
		{"POST /extender/prioritize", pod, http.StatusBadRequest},
		{"POST /extender/preempt", `{"NodeNameToVictims": {"n": {"Pods": ` + empty + `}}}`, http.StatusBadRequest},
		{"POST /admission/place", reviewOf("ResourceBinding", "null", binding), http.StatusOK},
		{"POST /admission/reserve", reviewOf("ResourceBinding", "null", binding), http.StatusOK},
		{"POST /v1/schedule", `{"binding": ` + binding + `}`, http.StatusBadRequest},
		{"POST /v1/schedule", `{"workload": {"components": ` + empty + `}}`, http.StatusBadRequest},
		{"PUT /v1/targets/c1", `{"kind": "Cluster", "spec": {"resourceModels": [{"ranges": ` + empty + `}]}}`, http.StatusBadRequest},
		{"PUT /v1/targets/c1", `{"nodes": ` + empty + `}`, http.StatusBadRequest},
	} {
		got := a.serve(a.request(tc.line, strings.NewReader(tc.body)))
		if got.Code != tc.status || !strings.Contains(got.Body.String(), cause) {
			t.Errorf("%s: got %d %.300s, want %d with %q", tc.line, got.Code, got.Body, tc.status, cause)
		}
	}
}
