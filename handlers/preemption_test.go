package handlers_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/preemption"
)

func TestPreemptionOnTheWire(t *testing.T) {
	a := newAPI(t, preemption.New(preemption.Options{}))
	a.put("a", `{"allocatable": {"cpu": 4}, "budgets": [{"name": "pdb", "disruptionsAllowed": 1}], "running": [
		{"name": "job", "replicas": 3, "requests": {"cpu": 1}, "minReplicas": 1, "gang": "g", "budgets": ["pdb"], "preemptible": true,
		 "minRuntimeSeconds": 60, "startTime": "2029-01-01T00:00:00Z"},
		{"name": "going", "requests": {"cpu": 1}, "terminating": true, "preemptible": false}]}`)
	const (
		workload = `"workload": {"name": "p", "priority": 9, "requests": {"cpu": 2}, "preemptionPolicy": "PreemptLowerPriority", "onPreemption": "Drop"}`
		id       = `"kind": "Workload", "namespace": "default", "name": "p"`
		victim   = `"kind": "Workload", "namespace": "default", "name": "job", "target": "a", "priority": 0, "replicas": 1, "remaining": 2`
	)
	a.call("POST /v1/postfilter", `{`+workload+`, "ttlSeconds": 60}`).is(200)
	a.call("POST /v1/schedule", `{`+workload+`, "wait": true}`).is(200)
	a.call("GET /v1/victims?target=a", "").equals(`{"items": [{` + victim + `, "preemptor": {` + id + `}}]}`)
	a.call("GET /v1/queue", "").equals(`{"items": [{` + id + `, "position": 1, "priority": 9, "replicas": 1, "requests": {"cpu": "2"},
		"enqueuedAt": "2030-01-01T00:00:00Z"}]}`)
	a.call("GET /v1/queue/default/p?while=Preempting", "").equals(`{"outcome": "Preempting", "assignments": [{"target": "a", "replicas": 1}],
		"victims": [{` + victim + `}], "optimal": true, "rejected": [], "expiresAt": "2030-01-01T00:01:00Z"}`)
	a.call("GET /v1/reservations?state=Nominated", "").equals(`{"items": [{` + id + `, "state": "Nominated", "priority": 9, "requests": {"cpu": "2"},
		"assignments": [{"target": "a", "replicas": 1, "landed": false}], "victims": [{` + victim + `}],
		"createdAt": "2030-01-01T00:00:00Z", "expiresAt": "2030-01-01T00:01:00Z", "advance": false, "landed": false}]}`)
	a.call("DELETE /v1/queue/default/p", "").equals(`{}`)
	a.call("GET /v1/queue/default/p", "").problem(404, "not in the queue")
}

func TestExtenderPreemptOnTheWire(t *testing.T) {
	const pod = `"Pod": {"metadata": {"namespace": "default", "name": "p", "uid": "u"},
		"spec": {"priority": 9, "containers": [{"name": "c", "resources": {"requests": {"cpu": "2"}}}]}}`
	for shape, victims := range map[string]string{
		"names": `"NodeNameToVictims": null, "NodeNameToMetaVictims": {"n": {"Pods": [{"UID": "u1"}, {"UID": "u2"}], "NumPDBViolations": 0}}`,
		"objects": `"NodeNameToMetaVictims": null,
			"NodeNameToVictims": {"n": {"Pods": [{"metadata": {"uid": "u1"}}, {"metadata": {"uid": "u2"}}], "NumPDBViolations": 0}}`,
	} {
		t.Run(shape, func(t *testing.T) {
			a, body := newAPI(t, preemption.New(preemption.Options{})), `{`+pod+`, `+victims+`}`
			a.put("n", `{"allocatable": {"cpu": 4}, "running": [{"kind": "Pod", "name": "large", "uid": "u0", "requests": {"cpu": 2}},
				{"kind": "Pod", "name": "small1", "uid": "u1", "requests": {"cpu": 1}}, {"kind": "Pod", "name": "small2", "uid": "u2", "requests": {"cpu": 1}}]}`)
			a.call("POST /extender/preempt", strings.Replace(body, `"priority": 9`, `"priority": 0`, 1)).equals(`{"NodeNameToMetaVictims": {}}`)
			for range 2 {
				a.call("POST /extender/preempt", body).equals(`{"NodeNameToMetaVictims": {"n": {"Pods": [{"UID": "u0"}], "NumPDBViolations": 0}}}`)
			}
			a.call("GET /v1/victims", "").equals(`{"items": [{"kind": "Pod", "namespace": "default", "name": "large", "uid": "u0", "target": "n",
				"priority": 0, "replicas": 1, "remaining": 0, "preemptor": {"kind": "Pod", "namespace": "default", "name": "p", "uid": "u"}}]}`)
		})
	}
}

func TestExtenderPreemptRefusesWhatItCannotRead(t *testing.T) {
	a := newAPI(t, preemption.New(preemption.Options{}))
	a.call("POST /extender/preempt", "").problem(400, "body: is empty")
	a.call("POST /extender/preempt", `{"NodeNameToMetaVictims": {}}`).problem(400, "Pod: is required")
	oversized := a.request("POST /extender/preempt", strings.NewReader("{}"))
	oversized.ContentLength = 128<<20 + 1
	a.serve(oversized).problem(413, "128 MiB")
}
