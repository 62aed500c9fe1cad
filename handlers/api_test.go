package handlers_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/berth/berth/openapi"
)

func TestTargetLifecycle(t *testing.T) {
	a := newAPI(t)
	a.call("GET /v1/targets", "").equals(`{"items": []}`)
	const (
		common = `"labels": {"env": "prod"}, "provider": "p", "region": "r", "zones": ["z"],
			"taints": [{"key": "spot", "effect": "PreferNoSchedule"}], "used": {"cpu": "1"},
			"quotas": [{"namespace": "ml", "priorityClassNames": ["high"], "hard": {"cpu": "5"}}]`
		nodes   = `"nodes": [{"name": "n1", "allocatable": {"cpu": "10"}}]`
		running = `"name": "old", "requests": {"cpu": "3"}, "node": "n1", "startTime": "2026-01-01T00:00:00Z", "reservation": "slots"`
		report  = `{` + common + `,` + nodes + `, "running": [{` + running + `}]}`
		summary = common + `, "name": "a", "allocatable": {"cpu": "10"}, "occupied": {"cpu": "3"}, "reserved": {"cpu": "500m"}, "free": {"cpu": "6500m"}`
		whole   = `{` + summary + `,` + nodes + `, "running": [{"kind": "Workload", "namespace": "default", "replicas": 1,` + running + `}]}`
	)
	a.put("a", report)
	a.call("POST /v1/schedule", `{"workload": {"name": "w", "requests": {"cpu": 0.5}}}`).is(200)
	a.call("PUT /v1/targets/a", report).equals(whole)
	a.call("GET /v1/targets/a", "").equals(whole)
	a.call("GET /v1/targets", "").equals(`{"items": [{` + summary + `}]}`)
	a.call("DELETE /v1/targets/a", "").equals(`{}`)
	a.call("DELETE /v1/targets/a", "").problem(404, `"a"`)
	a.call("GET /v1/targets/a", "").problem(404, `"a"`)
}

func TestPathIsUnescapedOnce(t *testing.T) {
	a := newAPI(t)
	for escaped, name := range map[string]string{"a%20b": "a b", "100%25": "100%", "%2541": "%41", "%42%2541": "B%41", "%C3%A9": "é", "a+b": "a+b"} {
		same(t, read[openapi.Target](a.call("PUT /v1/targets/"+escaped, "{}").is(201)).Name, name)
	}
}

func TestReservationLifecycle(t *testing.T) {
	a := newAPI(t)
	a.put("a", `{"allocatable": {"cpu": 4}}`)
	a.put("b", `{"allocatable": {"cpu": 4}}`)
	const (
		id     = `"kind": "Job", "namespace": "ml", "name": "train", "uid": "u1"`
		common = id + `, "priority": 7, "createdAt": "2030-01-01T00:00:00Z", "advance": false, "landed": false, "requests": {"cpu": "1"}`
		onA    = `{"target": "a", "replicas": 3, "landed": false}`
		onB    = `{"target": "b", "replicas": 0, "landed": false}`
		held   = `{` + common + `, "state": "Held", "expiresAt": "2030-01-01T00:01:00Z", "assignments": [` + onA + `,` + onB + `]}`
	)
	a.call("POST /v1/reserve", `{"workload": {`+id+`, "priority": 7, "replicas": 3, "requests": {"cpu": 1}},
		"assignments": [{"target": "b", "replicas": 0}, {"target": "a"}], "ttlSeconds": 60}`).equals(held)
	same(t, a.logs.FilterMessage("granted").All()[0].ContextMap()["by"], any(a.request("GET /", nil).RemoteAddr))

	a.call("GET /v1/reservations/ml/train?kind=Job", "").equals(held)
	a.call("GET /v1/reservations/ml/train", "").problem(404, "Workload ml/train")
	a.call("GET /v1/reservations/ml/train?kind=Job&uid=u2", "").problem(404, "Job ml/train")
	a.call("POST /v1/reserve", `{"workload": {"name": "late", "requests": {"cpu": 2}}, "assignments": [{"target": "b"}, {"target": "a"}]}`).
		problem(409, `target "a"`)
	a.call("GET /v1/reservations", "").equals(`{"items": [` + held + `]}`)

	confirmed := `{` + common + `, "state": "Confirmed", "assignments": [` + onA + `,` + onB + `]}`
	a.call("POST /v1/confirm", `{`+id+`}`).equals(confirmed)
	a.call("POST /v1/unreserve", `{`+id+`, "targets": []}`).equals(`{"remaining": ` + confirmed + `}`)
	a.call("POST /v1/unreserve", `{`+id+`, "targets": ["b"]}`).equals(`{"remaining": {` + common + `, "state": "Confirmed", "assignments": [` + onA + `]}}`)
	a.call("POST /v1/unreserve", `{`+id+`}`).equals(`{}`)
	a.call("POST /v1/unreserve", `{`+id+`}`).equals(`{}`)
	a.call("POST /v1/confirm", `{`+id+`}`).problem(404, "has no reservation")
}

func TestReportLandsAHold(t *testing.T) {
	a := newAPI(t)
	a.put("a", `{"allocatable": {"cpu": 4}}`)
	const workload = `{"name": "w", "requests": {"cpu": 1}}`
	a.call("POST /v1/schedule", `{"workload": `+workload+`}`).is(200)
	a.call("PUT /v1/targets/a", `{"allocatable": {"cpu": 4}, "running": [`+workload+`]}`).is(200)
	r := read[openapi.Reservation](a.call("GET /v1/reservations/default/w", "").is(200))
	same(t, r.Landed, true)
	same(t, r.Assignments, []openapi.Holding{{Target: "a", Replicas: 1, Landed: true}})
}

func TestSchedule(t *testing.T) {
	a := newAPI(t)
	a.put("a", `{"allocatable": {"cpu": 4}}`)
	const (
		workload  = `"workload": {"name": "w", "replicas": 4, "requests": {"cpu": 1}}`
		scheduled = `"outcome": "Scheduled", "assignments": [{"target": "a", "replicas": 4}], "victims": [], "optimal": true, "rejected": []`
	)
	a.call("POST /v1/schedule", `{`+workload+`, "dryRun": true}`).equals(`{` + scheduled + `}`)
	a.call("GET /v1/reservations", "").equals(`{"items": []}`)
	same(t, read[openapi.Decision](a.call("POST /v1/schedule", `{`+workload+`, "targets": []}`)).Outcome, openapi.Unschedulable)
	a.call("POST /v1/schedule", `{`+workload+`, "advance": true}`).equals(`{` + scheduled + `, "expiresAt": "2030-01-01T00:05:00Z"}`)

	outsider := read[openapi.Decision](a.call("POST /v1/schedule", `{"workload": {"name": "outsider", "requests": {"cpu": 1}}}`).is(200))
	if outsider.Outcome != openapi.Unschedulable || outsider.Reason == "" || len(outsider.Rejected) != 1 || len(outsider.Assignments) != 0 {
		t.Errorf("an outsider got %+v", outsider)
	}
	a.call("POST /v1/schedule", `{"workload": {"name": "claimant", "replicas": 4, "requests": {"cpu": 1}, "reservation": "w"}, "ttlSeconds": 1}`).
		equals(`{` + scheduled + `, "expiresAt": "2030-01-01T00:00:01Z"}`)
}

func TestFilterReadsEveryRuleOfAWorkload(t *testing.T) {
	a := newAPI(t)
	a.put("hdd", `{"nodes": [{"name": "n", "labels": {"disk": "hdd"}, "allocatable": {"cpu": 4}}]}`)
	a.put("ssd", `{"nodes": [{"name": "n", "labels": {"disk": "ssd"}, "allocatable": {"cpu": 8}}]}`)
	a.put("taintedNode", `{"nodes": [{"name": "n", "taints": [{"key": "k", "effect": "NoSchedule"}], "allocatable": {"cpu": 2}}]}`)
	a.put("taintedTarget", `{"taints": [{"key": "k", "effect": "NoSchedule"}], "allocatable": {"cpu": 2}}`)
	const (
		cpu   = `"requests": {"cpu": 1}, `
		terms = `{"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}]}`
	)
	for _, test := range []struct{ workload, feasible string }{
		{cpu + `"nodeAffinity": {}, "placement": {}, "nodeSelector": {}, "tolerations": []`, "hdd=4 ssd=8"},
		{cpu + `"nodeSelector": {"disk": "hdd"}`, "hdd=4"},
		{cpu + `"nodeAffinity": ` + terms, "ssd=8"},
		{cpu + `"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ` + terms + `}`, "ssd=8"},
		{cpu + `"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {}}]}`, "hdd=4 ssd=8"},
		{cpu + `"tolerations": [{"key": "k", "operator": "Exists"}]`, "hdd=4 ssd=8 taintedNode=2 taintedTarget=2"},
		{cpu + `"placement": {"clusterTolerations": [{"operator": "Exists"}]}`, "hdd=4 ssd=8 taintedTarget=2"},
		{`"components": [{"name": "x", "requests": {"cpu": 2}}, {"name": "y", "replicas": 2, "requests": {"cpu": 1}}]`, "hdd=1 ssd=2"},
		{`"nodeSelector": {"disk": "ssd"}, "components": [{"name": "x", "requests": {"cpu": 1}}]`, "ssd=8"},
		{`"nodeSelector": {"disk": "ssd"}, "components": [{"name": "x", "requests": {"cpu": 1}, "nodeSelector": {"disk": "hdd"}}]`, "hdd=4"},
	} {
		result := read[openapi.FilterResult](a.call("POST /v1/filter", `{"workload": {"name": "w", `+test.workload+`}}`).is(200))
		var feasible []string
		for _, f := range result.Feasible {
			feasible = append(feasible, fmt.Sprintf("%s=%d", f.Target, f.AvailableReplicas))
		}
		if got := strings.Join(feasible, " "); got != test.feasible || len(feasible)+len(result.Rejected) != 4 {
			t.Errorf("%s: feasible %q, want %q; rejected %v", test.workload, got, test.feasible, result.Rejected)
		}
	}
	a.call("POST /v1/filter", `{"workload": {"name": "w"}, "targets": []}`).equals(`{"feasible": [], "rejected": []}`)
}

func TestAssignedReplicasNeedNoNewRoom(t *testing.T) {
	a := newAPI(t)
	a.put("a", `{"allocatable": {"cpu": 4}, "used": {"cpu": 3}}`)
	const request = `{"assignments": [{"target": "a"}], "workload": {"name": "w", "replicas": 4, "requests": {"cpu": 1}`
	a.call("POST /v1/reserve", request+`}}`).is(409)
	a.call("POST /v1/reserve", request+`, "assigned": [{"target": "a", "replicas": 3}]}}`).is(200)
}

func TestScoresAreBestFirstThenByName(t *testing.T) {
	a := newAPI(t)
	for name, used := range map[string]int{"a": 6, "b": 0, "c": 0, "full": 8} {
		a.put(name, fmt.Sprintf(`{"allocatable": {"cpu": 8}, "used": {"cpu": %d}}`, used))
	}
	var order []string
	for _, s := range read[openapi.ScoreResult](a.call("POST /v1/score", `{"workload": {"name": "w", "requests": {"cpu": 1}}}`).is(200)).Scores {
		order = append(order, s.Target)
		same(t, s.Score, (s.Plugins["least-allocated"]+s.Plugins["available-replicas"])/2)
	}
	same(t, order, []string{"b", "c", "a"})
}

// pages follows a listing to its end, and describes each page.
func pages[T any](a *api, request string, describe func(T) string) (all []string) {
	a.t.Helper()
	for token := ""; len(all) < 10; {
		list := read[openapi.List[T]](a.call(request+"&continue="+url.QueryEscape(token), "").is(200))
		var page []string
		for _, item := range list.Items {
			page = append(page, describe(item))
		}
		if all, token = append(all, strings.Join(page, " ")), list.Continue; token == "" {
			break
		}
	}
	return all
}

func TestTargetPaging(t *testing.T) {
	a := newAPI(t)
	for _, name := range []string{"d", "b", "a", "c"} {
		a.put(name, "{}")
	}
	name := func(t openapi.Target) string { return t.Name }
	same(t, pages(a, "GET /v1/targets?", name), []string{"a b c d"})
	same(t, pages(a, "GET /v1/targets?limit=2", name), []string{"a b", "c d"})
	same(t, pages(a, "GET /v1/targets?limit=3", name), []string{"a b c", "d"})

	token := read[openapi.List[openapi.Target]](a.call("GET /v1/targets?limit=2", "")).Continue
	a.call("GET /v1/reservations?continue="+token, "").problem(400, "continue: ")
	a.call("DELETE /v1/targets/a", "").is(200)
	a.call("DELETE /v1/targets/c", "").is(200)
	a.call("GET /v1/targets?continue="+token, "").equals(`{"items": [{"name": "d", "occupied": {}, "reserved": {}, "free": {}}]}`)
}

func TestReservationPagingAndFilters(t *testing.T) {
	a := newAPI(t)
	a.put("a", "{}")
	a.put("b", "{}")
	for i, id := range []string{`"name": "w", "kind": "Job"`, `"name": "w"`, `"name": "w", "kind": "Job", "namespace": "ml"`, `"name": "x", "namespace": "ml"`} {
		a.call("POST /v1/reserve", fmt.Sprintf(`{"workload": {%s, "uid": "%d"}, "assignments": [{"target": "%c"}]}`, id, i, "abba"[i])).is(200)
	}
	a.call("POST /v1/confirm", `{"name": "w"}`).is(200)
	for query, want := range map[string][]string{
		"":                     {"0 1 2 3"},
		"limit=1":              {"0", "1", "2", "3"},
		"namespace=ml":         {"2 3"},
		"kind=Job&limit=1":     {"0", "2"},
		"state=Confirmed":      {"1"},
		"target=b&state=Held":  {"2"},
		"target=gone&limit=10": {""},
	} {
		same(t, pages(a, "GET /v1/reservations?"+query, func(r openapi.Reservation) string { return r.UID }), want)
	}
}
