package handlers_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
)

type badInput struct{ request, body, field, cause string }

func badBody(body, field, cause string) badInput {
	return badInput{"POST /v1/schedule", body, field, cause}
}

func badWorkload(members, field, cause string) badInput {
	return badBody(`{"workload": {"name": "w", `+members+`}}`, "workload."+field, cause)
}

func badOption(members, field, cause string) badInput {
	return badBody(`{"workload": {"name": "w"}, `+members+`}`, field, cause)
}

func badAssignments(list, field, cause string) badInput {
	return badInput{"POST /v1/reserve", `{"workload": {"name": "w"}, "assignments": ` + list + `}`, field, cause}
}

func badReport(members, field, cause string) badInput {
	return badInput{"PUT /v1/targets/a", `{` + members + `}`, field, cause}
}

func badInputs() []badInput {
	long := strings.Repeat("é", 50_000)
	return []badInput{
		badBody("", "body", "is empty"),
		badBody("null", "body", "must be an object"),
		badBody("[]", "body", "must be an object"),
		badBody("workload: {}", "body", "malformed JSON at byte 0"),
		badBody(`{"workload": {"name": "w"}} {}`, "body", "after top-level value"),
		badBody(`{"workload": {"name": "w"`, "workload", "ends too early"),
		badBody(strings.Repeat("[", 1<<20), "body", "must be an object"),
		badBody(`{}`, "workload", "is required"),
		badBody(`{"workload": null}`, "workload", "is required"),
		badBody(`{"workload": {}}`, "workload.name", "is required"),
		badBody(`{"workload": {"name": 7}}`, "workload.name", "must be a string"),
		badBody(`{"workload": {"name": "`+long+`"}}`, "workload.name", "at most 253 bytes"),
		badBody("{\"workload\": {\"name\": \"\xff\"}}", "workload.name", "invalid UTF-8"),

		badWorkload(`"name": "again"`, "name", "given twice"),
		badWorkload(`"Replicas": 1`, "Replicas", "not a known field"),
		badWorkload(`"`+long+`": 1`, "é*…", "not a known field"),
		badWorkload(`"namespace": "a/b"`, "namespace", `must not contain "/"`),
		badWorkload(`"kind": ".."`, "kind", `must not be "." or ".."`),
		badWorkload(`"uid": "a\u0000"`, "uid", "control characters"),
		badWorkload(`"replicas": -1`, "replicas", "at least 0"),
		badWorkload(`"replicas": 1.5`, "replicas", "whole number"),
		badWorkload(`"replicas": "1"`, "replicas", "whole number"),
		badWorkload(`"replicas": 1000001`, "replicas", "at most 1000000"),
		badWorkload(`"replicas": 4294967297`, "replicas", "out of range"),
		badWorkload(`"preemptionPolicy": "Always"`, "preemptionPolicy", "one of Never, PreemptLowerPriority"),
		badWorkload(`"requests": []`, "requests", "object of quantities"),
		badWorkload(`"requests": {"cpu": "lots"}`, "requests.cpu", "not a quantity"),
		badWorkload(`"requests": {"cpu": -1}`, "requests.cpu", "negative"),
		badWorkload(`"requests": {"cpu": null}`, "requests.cpu", "must be a quantity"),
		badWorkload(`"requests": {"cpu": {"a": 1}}`, "requests.cpu", "must be a quantity"),
		badWorkload(`"requests": {"cpu": 1e-999999999}`, "requests.cpu", "exponent"),
		badWorkload(`"requests": {"nvidia.com/gpu": 0.5}`, "requests.nvidia.com/gpu", "whole number"),
		badWorkload(`"replicas": 1, "components": [{"name": "c"}]`, "replicas", "beside components"),
		badWorkload(`"requests": {"cpu": 1}, "components": [{"name": "c"}]`, "requests", "beside components"),
		badWorkload(`"components": [{"name": "c"}, {"name": "c"}]`, "components[1].name", "repeated"),
		badWorkload(`"components": [{"name": "c", "replicas": -1}]`, "components[0].replicas", "at least 0"),
		badWorkload(`"components": [{"name": "c", "nodeSelector": {"k": "?"}}]`, "components[0].nodeSelector.k", "not a label value"),
		badWorkload(`"components": [`+strings.Repeat(`{},`, 64)+`{}]`, "components", "at most 64"),
		badWorkload(`"assigned": [{"target": "a"}, {"target": "a"}]`, "assigned[1].target", "repeated"),
		badWorkload(`"nodeSelector": {"?": "v"}`, "nodeSelector.?", "not a label key"),
		badWorkload(`"nodeAffinity": {"nodeSelectorTerms": []}`, "nodeAffinity.nodeSelectorTerms", "at least one term"),
		badWorkload(`"nodeAffinity": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "k", "operator": "Near"}]}]}`,
			"nodeAffinity.nodeSelectorTerms[0].matchExpressions[0].operator", `"NotIn"`),
		badWorkload(`"nodeAffinity": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "k", "operator": "In"}]}]}`,
			"nodeAffinity.nodeSelectorTerms[0].matchExpressions[0].values", "empty"),
		badWorkload(`"nodeAffinity": {"nodeSelectorTerms": [{}], "requiredDuringSchedulingIgnoredDuringExecution": {}}`,
			"nodeAffinity.nodeSelectorTerms", "cannot stand beside"),
		badWorkload(`"tolerations": [null]`, "tolerations[0]", "must not be null"),
		badWorkload(`"tolerations": [{"key": "k", "operator": "Is"}]`, "tolerations[0].operator", "one of Equal"),
		badWorkload(`"tolerations": [{"key": "k", "operator": "Gt", "value": "x"}]`, "tolerations[0].value", "whole number"),
		badWorkload(`"tolerations": [{"key": "k", "effect": "Never"}]`, "tolerations[0].effect", "one of NoSchedule"),
		badWorkload(`"placement": {"clusterTolerations": [{}]}`, "placement.clusterTolerations[0].key", "is required"),
		badWorkload(`"preemptible": "no"`, "preemptible", "true or false"),
		badWorkload(`"minRuntimeSeconds": -1`, "minRuntimeSeconds", "at least 0"),
		badWorkload(`"minReplicas": -1`, "minReplicas", "at least 0"),
		badWorkload(`"gang": "a/b"`, "gang", `must not contain "/"`),
		badWorkload(`"budgets": [""]`, "budgets[0]", "is required"),
		badWorkload(`"budgets": ["b", "b"]`, "budgets[1]", "repeated"),
		badWorkload(`"onPreemption": "Retry"`, "onPreemption", "one of Requeue, Drop"),
		badWorkload(`"assigned": [{"target": "a", "requests": {"cpu": -1}}]`, "assigned[0].requests.cpu", "negative"),
		badWorkload(`"components": [{"name": "c"}], "assigned": [{"target": "a", "requests": {}}]`, "assigned[0].requests", "beside components"),

		badOption(`"wait": 1`, "wait", "true or false"),
		badOption(`"dryRun": "yes"`, "dryRun", "true or false"),
		badOption(`"ttlSeconds": 0`, "ttlSeconds", "at least 1"),
		badOption(`"ttlSeconds": 2592001`, "ttlSeconds", "at most 2592000"),
		badOption(`"profile": "other"`, "profile", "not one of default"),
		badOption(`"targets": "a"`, "targets", "must be a list"),
		badOption(`"targets": ["a", null]`, "targets[1]", "must not be null"),
		badOption(`"targets": ["a", "a"]`, "targets[1]", "repeated"),
		badOption(`"targets": ["a", "gone"]`, "targets[1]", "does not exist"),
		badOption(`"targets": [`+strings.Repeat(`"",`, 200_000)+`""]`, "targets[200000]", "at most 200000 items"),

		badAssignments(`[]`, "assignments", "at least 1"),
		badAssignments(`[{"replicas": 1}]`, "assignments[0].target", "is required"),
		badAssignments(`[{"target": "a", "replicas": -1}]`, "assignments[0].replicas", "at least 0"),
		badAssignments(`[{"target": "a"}, {"target": "a"}]`, "assignments[1].target", "repeated"),
		badAssignments(`[{"target": "a"}, {"target": "gone"}]`, "assignments[1].target", "does not exist"),

		badReport(`"allocatable": {"cpu": "1E"}`, "allocatable.cpu", "more than the limit"),
		badReport(`"labels": {"k": 1}`, "labels.k", "must be a string"),
		badReport(`"nodes": [{"name": "n"}, {"name": "n"}]`, "nodes[1].name", "repeated"),
		badReport(`"nodes": [{"name": "n", "taints": [{"key": "k"}]}]`, "nodes[0].taints[0].effect", "one of NoSchedule"),
		badReport(`"taints": [{"effect": "NoSchedule"}]`, "taints[0].key", "not a label key"),
		badReport(`"taints": [{"timeAdded": 5}]`, "taints[0].timeAdded", "must be a time"),
		badReport(`"quotas": [{}]`, "quotas[0].namespace", "is required"),
		badReport(`"running": [null]`, "running[0]", "must not be null"),
		badReport(`"running": [{"name": "r", "replicas": -1}]`, "running[0].replicas", "at least 0"),
		badReport(`"running": [{"name": "r", "startTime": "today"}]`, "running[0].startTime", "must be a time"),
		badReport(`"nodes": [{"name": "n"}], "running": [{"name": "r", "node": "m"}]`, "running[0].node", "not one of the report's nodes"),
		badReport(`"running": [{"name": "r", "minRuntimeSeconds": 5}]`, "running[0].startTime", "required beside minRuntimeSeconds"),
		badReport(`"running": [{"name": "r", "onPreemption": "Drop"}]`, "running[0].onPreemption", "not a known field"),
		badReport(`"budgets": [{"namespace": "ml", "name": "b"}], "running": [{"name": "r", "budgets": ["b"]}]`,
			"running[0].budgets[0]", "not one of the report's budgets"),
		badReport(`"budgets": [{"name": "b"}], "running": [{"name": "r", "budgets": ["b", "b"]}]`, "running[0].budgets[1]", "repeated"),
		badReport(`"budgets": [{"name": "b"}, {"namespace": "default", "name": "b"}]`, "budgets[1].name", "repeated"),
		badReport(`"budgets": [{"name": "b", "disruptionsAllowed": -1}]`, "budgets[0].disruptionsAllowed", "at least 0"),

		{"POST /v1/postfilter", `{"workload": {"name": "w"}, "wait": true}`, "wait", "not a known field"},
		{"POST /v1/postfilter", `{"workload": {"name": "w"}, "targets": ["gone"]}`, "targets[0]", "does not exist"},
		{"GET /v1/victims?target=a%2Fb", "", "target", `must not contain "/"`},
		{"GET /v1/queue?continue=e30", "", "continue", "not a token"},
		{"GET /v1/queue/default/w?waitSeconds=61", "", "waitSeconds", "at most 60"},
		{"GET /v1/queue/default/w?waitSeconds=soon", "", "waitSeconds", "whole number"},
		{"GET /v1/queue/default/w?while=Scheduled", "", "while", "one of Queued, Preempting"},
		{"DELETE /v1/queue/default/w?waitSeconds=1", "", "waitSeconds", "not a query parameter"},
		{"POST /v1/filter", `{"workload": {"name": "w"}, "dryRun": true}`, "dryRun", "not a known field"},
		{"POST /v1/score", `{"workload": {"name": "w"}, "targets": ["gone"]}`, "targets[0]", "does not exist"},
		{"POST /v1/confirm", `{}`, "name", "is required"},
		{"POST /v1/unreserve", `{"name": "held", "targets": ["a", "a"]}`, "targets[1]", "repeated"},
		{"PUT /v1/targets/a%2Fb", `{}`, "name", `must not contain "/"`},
		{"PUT /v1/targets/%FF", `{}`, "name", "valid UTF-8"},
		{"DELETE /v1/targets/a?dryRun=true", "", "dryRun", "not a query parameter"},
		{"GET /v1/targets?limit=0", "", "limit", "at least 1"},
		{"GET /v1/targets?limit=many", "", "limit", "whole number"},
		{"GET /v1/targets?limit=1&limit=2", "", "limit", "given twice"},
		{"GET /v1/targets?limit=%zz", "", "query", "escape"},
		{"GET /v1/targets?continue=e30", "", "continue", "not a token"},
		{"GET /v1/reservations?state=held", "", "state", "one of Held"},
		{"GET /v1/reservations/default/held?kind=%0A", "", "kind", "control characters"},
	}
}

func TestBadInputNamesTheFieldAndStoresNothing(t *testing.T) {
	a := newAPI(t)
	a.put("a", `{"allocatable": {"cpu": 4}}`)
	a.call("POST /v1/schedule", `{"workload": {"name": "held"}}`).is(200)
	commits := a.ledger.Stats().Commits
	goWords := regexp.MustCompile(`json:|jsontext|\bGo\b|int32|\[\]string|struct|openapi\.|fleet\.|v1\.`)

	for _, test := range badInputs() {
		t.Run(test.field, func(t *testing.T) {
			problem := a.in(t).call(test.request, test.body).problem(400, test.cause)
			head, tail, _ := strings.Cut(test.field, "*")
			named := problem.Field == test.field || tail != "" && strings.HasPrefix(problem.Field, head) && strings.HasSuffix(problem.Field, tail)
			if !named || !strings.HasPrefix(problem.Detail, problem.Field+": ") {
				t.Errorf("field %q, detail %q", problem.Field, problem.Detail)
			}
			if len(problem.Detail) > 1000 || goWords.MatchString(problem.Detail) {
				t.Errorf("the detail is not short and plain: %.2000s", problem.Detail)
			}
			same(t, a.ledger.Stats().Commits, commits)
		})
	}
}

func TestByteOrderMarkAndFormContentTypeAreAccepted(t *testing.T) {
	a := newAPI(t)
	request := a.request("PUT /v1/targets/a", strings.NewReader("\uFEFF{}\r\n"))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	a.serve(request).is(201)
}

func TestBodyLimits(t *testing.T) {
	a := newAPI(t)
	padded := func(body string, size int) string { return body + strings.Repeat(" ", size-len(body)) }
	const schedule = `{"workload": {"name": "w"}}`
	a.call("POST /v1/schedule", padded(schedule, 4<<20)).is(200)
	a.call("POST /v1/schedule", padded(schedule, 4<<20+1)).problem(413, "4 MiB")
	lengthUnknown := io.MultiReader(strings.NewReader(padded(schedule, 4<<20+1)))
	a.serve(a.request("POST /v1/schedule", lengthUnknown)).problem(413, "4 MiB")

	a.call("PUT /v1/targets/a", padded("{}", 32<<20+1)).problem(413, "32 MiB")
	var noise strings.Builder
	for noise.Len() < 2<<20 {
		noise.WriteString(rand.Text())
	}
	a.call("PUT /v1/targets/b", fmt.Sprintf(`{"provider": %q}`, &noise)).is(201)
	a.put("a", padded("{}", 4<<20+1))
}
