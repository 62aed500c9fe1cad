package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/berth/berth/openapi"
)

// push stores a report or a Cluster that is given as JSON.
func (s server) push(target, body string) {
	s.t.Helper()
	if answer := s.Call(s.t, http.MethodPut, "/v1/targets/"+target, body); answer.Status != http.StatusCreated {
		answer.Want(s.t, http.StatusOK)
	}
}

// post sends the members of a JSON object, and decodes a 200 answer.
func post[Answer any](s server, hook, members string) (answer Answer) {
	s.t.Helper()
	s.Call(s.t, http.MethodPost, "/v1/"+hook, "{"+members+"}").Want(s.t, http.StatusOK).Decode(s.t, &answer)
	return answer
}

// wantDecided compares a decision with a summary such as "Scheduled a=2 b=1".
func (s server) wantDecided(hook, members, want string) openapi.Decision {
	s.t.Helper()
	decision := post[openapi.Decision](s, hook, members)
	got := string(decision.Outcome)
	for _, a := range decision.Assignments {
		got += fmt.Sprintf(" %s=%d", a.Target, a.Replicas)
	}
	if got != want {
		s.t.Fatalf("%s {%s}: got %s (%s), want %s", hook, members, got, decision.Reason, want)
	}
	return decision
}

func (s server) wantFreeCPU(target string, cpu int64) {
	s.t.Helper()
	wantEqual(s.t, "free milli-CPU on "+target, s.free(target).Get("cpu"), cpu*1000)
}

func bindingOf(name, spec string) string {
	return `"binding": {"kind": "ResourceBinding", "metadata": {"namespace": "ml", "name": "` + name + `"}, "spec": {` + spec + `}}`
}

func replicasOf(replicas, cpu int) string {
	return fmt.Sprintf(`"replicas": %d, "replicaRequirements": {"resourceRequest": {"cpu": "%d"}}`, replicas, cpu)
}

const (
	aggregatedScheduling = `"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}`
	aggregatedPlacement  = `"placement": {` + aggregatedScheduling + `}`
)

func TestEveryHookTakesABindingOfEitherKind(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, c := range []struct {
		head string
		id   openapi.ID
	}{
		{`"kind": "ResourceBinding", "metadata": {"namespace": "ml", "name": "w"}`, openapi.ID{Kind: "ResourceBinding", Namespace: "ml", Name: "w"}},
		{`"kind": "ClusterResourceBinding", "metadata": {"name": "w"}`, openapi.ID{Kind: "ClusterResourceBinding", Namespace: "_", Name: "w"}},
		{`"metadata": {"name": "w", "uid": "1"}`, openapi.ID{Kind: "ClusterResourceBinding", Namespace: "_", Name: "w", UID: "1"}},
	} {
		binding := `"binding": {` + c.head + `, "spec": {"schedulePriority": {"priority": 5}, ` + replicasOf(2, 1) + `}}`
		s.push("a", `{"allocatable": {"cpu": 4}}`)
		wantEqual(t, "feasible", post[openapi.FilterResult](s, "filter", binding).Feasible, []openapi.Feasible{{Target: "a", AvailableReplicas: 4}})
		wantEqual(t, "the best", post[openapi.ScoreResult](s, "score", binding).Scores[0].Target, "a")
		s.wantDecided("postfilter", binding, "Fits a=2")
		s.wantDecided("schedule", binding, "Scheduled a=2")
		wantEqual(t, "the ID", post[openapi.Reservation](s, "reserve", binding+`, "assignments": [{"target": "a", "replicas": 3}]`).ID, c.id)
		s.wantFreeCPU("a", 1)
		s.unreserve(c.id, nil)

		s.push("a", `{"allocatable": {"cpu": 4}, "running": [{"name": "low", "requests": {"cpu": 4}}]}`)
		for _, hook := range []string{"postfilter", "schedule"} {
			s.wantDecided(hook, binding, "Unschedulable")
			decision := s.wantDecided(hook, binding+`, "preemptionPolicy": "PreemptLowerPriority", "dryRun": true`, "Preempting a=2")
			wantEqual(t, "the victim", decision.Victims[0].Name, "low")
		}
	}
}

func setOf(workers int) string {
	return `"components": [{"name": "master", ` + replicasOf(1, 2) + `}, {"name": "worker", ` + replicasOf(workers, 1) + `}]`
}

func TestComponentsAreHeldAsAWholeSet(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.push("a", `{"allocatable": {"cpu": 12}}`)
	s.push("small", `{"allocatable": {"cpu": 4}}`)
	s.wantDecided("schedule", bindingOf("first", setOf(3)), "Scheduled a=1")
	s.wantFreeCPU("a", 7)

	const asKarmadaWrites = `, "assignments": [{"target": "a", "replicas": 0}]`
	post[openapi.Reservation](s, "reserve", bindingOf("second", setOf(3))+asKarmadaWrites)
	s.wantFreeCPU("a", 2)
	s.Call(t, http.MethodPost, "/v1/reserve", "{"+bindingOf("third", setOf(3))+asKarmadaWrites+"}").Want(t, http.StatusConflict)
}

func TestASetThatGrowsIsChargedItsGrowth(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.push("a", `{"allocatable": {"cpu": 8}, "used": {"cpu": 5}}`)
	const placed = `, "clusters": [{"name": "a", "components": [{"name": "master", "replicas": 1}, {"name": "worker", "replicas": 3}]}]`
	s.wantDecided("schedule", bindingOf("job", setOf(7)+placed), "Unschedulable")
	s.wantDecided("schedule", bindingOf("job", setOf(5)+placed), "Scheduled a=1")
	s.wantFreeCPU("a", 1)
}

func TestAResourceWithoutReplicasGoesEverywhereAndTakesNoRoom(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.push("a", `{"allocatable": {"cpu": 1}}`)
	s.push("full", `{"allocatable": {"cpu": 1, "pods": 1}, "used": {"cpu": 1, "pods": 1}}`)
	binding := bindingOf("settings", `"resource": {"apiVersion": "v1", "kind": "ConfigMap"}`)
	s.wantDecided("schedule", binding, "Scheduled a=0 full=0")
	s.wantUnchanged(binding, "a=0 full=0")
	wantEqual(t, "held", len(post[openapi.Reservation](s, "reserve", binding+`, "assignments": [{"target": "full"}]`).Assignments), 1)
	s.wantFreeCPU("a", 1)
}

func TestAClustersHeadroomAndModelsSurviveARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	const elastic = `{"kind": "Cluster", "metadata": {"annotations": {"berth.dev/headroom": %q}}, "status": {"resourceSummary":
		{"allocatable": {"cpu": "4"}, "allocated": {"cpu": "1"}, "allocating": {"cpu": "1"}}}}`
	s.push("pairs", fmt.Sprintf(elastic, "cpu=6, memory=1Gi"))
	s.push("json", fmt.Sprintf(elastic, `{"cpu": 8}`))
	// Of its 14 free CPUs, only the two large nodes are sure to have 2 in one place.
	s.push("modelled", `{"kind": "Cluster", "metadata": {"name": "modelled"}, "spec": {"resourceModels": [
		{"grade": 0, "ranges": [{"name": "cpu", "min": "1", "max": "3"}]},
		{"grade": 1, "ranges": [{"name": "cpu", "min": "3", "max": "9223372036854775807"}]}]},
		"status": {"resourceSummary": {"allocatable": {"cpu": "14"}, "allocatableModelings": [{"grade": 0, "count": 8}, {"grade": 1, "count": 2}]}}}`)
	check := func() {
		wantEqual(t, "feasible", post[openapi.FilterResult](s, "filter", bindingOf("w", replicasOf(1, 2)+","+aggregatedPlacement)).Feasible, []openapi.Feasible{
			{Target: "json", AvailableReplicas: 5}, {Target: "modelled", AvailableReplicas: 2}, {Target: "pairs", AvailableReplicas: 4},
		})
		// Duplicated is not held to that, since the other nodes may have 2 as well.
		s.wantDecided("schedule", bindingOf("w", replicasOf(7, 2))+`, "targets": ["modelled"], "dryRun": true`, "Scheduled modelled=7")
		s.wantDecided("schedule", bindingOf("w", replicasOf(2, 2)+","+aggregatedPlacement)+`, "dryRun": true`, "Scheduled modelled=2")
		s.wantDecided("schedule", bindingOf("w", replicasOf(4, 2))+`, "targets": ["pairs"], "dryRun": true`, "Scheduled pairs=4")
	}
	check()
	s.Restart()
	check()
}

func TestReplicasOnNodesThatAreNoLongerSelectedAreNotRoom(t *testing.T) {
	t.Parallel()
	s := start(t)
	const selected = `{"name": "new", "labels": {"pool": "new"}, "allocatable": {"cpu": %d}}`
	s.push("a", `{"nodes": [{"name": "old", "allocatable": {"cpu": 20}}, `+fmt.Sprintf(selected, 3)+`], "running": [
		{"name": "w", "replicas": 10, "requests": {"cpu": 1}, "node": "old"},
		{"kind": "ResourceBinding", "namespace": "ml", "name": "w", "replicas": 10, "requests": {"cpu": 1}, "node": "old"}]}`)
	s.push("b", `{"nodes": [`+fmt.Sprintf(selected, 12)+`]}`)
	workload := `"workload": {"name": "w", "replicas": 12, "requests": {"cpu": 1}, "nodeSelector": {"pool": "new"}, "assigned": [{"target": "a", "replicas": 10}]}`
	binding := bindingOf("w", aggregatedPlacement+`, "replicas": 12, "clusters": [{"name": "a", "replicas": 10}],
		"replicaRequirements": {"resourceRequest": {"cpu": 1}, "nodeClaim": {"nodeSelector": {"pool": "new"}}}`)
	for _, subject := range []string{workload, binding} {
		s.wantDecided("schedule", subject+`, "dryRun": true`, "Scheduled b=12")
	}
}

// with replaces a part of a request, which must be there.
func with(request, old, replacement string) string {
	if !strings.Contains(request, old) {
		panic("no " + old + " in " + request)
	}
	return strings.Replace(request, old, replacement, 1)
}
