package karmada_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func TestAdmission(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	runScenarios(t,
		denialReachesTheCondition,
		steeringStaysWithinTheTerm,
		growthIsSteeredAroundWhatItHas,
		proposalIsKeptUnlessBerthAlwaysPlaces,
		duplicatedSecondPassIsIdle,
		onlyGrowthNeedsBerth,
		reserveIsTheAuthority,
		dryRunHoldsNothing,
		repeatsAreHarmless,
		optedOutBindingPassesAndIsCharged,
		creationIsJudged,
		admissionDoesNotOvertakeTheQueue,
		longListsPassTheMatchConditions,
	)
}

// review asks berth to admit a write of spec.clusters that is never made, and returns the denial or "".
func (b *berth) review(t *testing.T, stored *binding, shares ...string) string {
	t.Helper()
	return b.reviewOf(t, stored, karmada.Recode[binding](stored).placedOn(shares...))
}

func (b *berth) reviewOf(t *testing.T, stored, changed *binding) string {
	t.Helper()
	request := &admissionv1.AdmissionRequest{UID: "review", Kind: metav1.GroupVersionKind{Kind: stored.Kind}, Operation: admissionv1.Update}
	request.OldObject.Raw, request.Object.Raw = karmada.Marshal(stored), karmada.Marshal(changed)
	var answer admissionv1.AdmissionReview
	b.Call(t, http.MethodPost, "/admission/reserve", admissionv1.AdmissionReview{Request: request}).Want(t, http.StatusOK).Decode(t, &answer)
	if answer.Response.Allowed {
		return ""
	}
	return answer.Response.Result.Message
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func denialReachesTheCondition(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	b := p.startBerth(t)
	first := p.submit(t, newBinding("first", 8, "cpu=1").placedOn("c1=8"))
	p.StartScheduler(t)
	second := p.waitRefused(t, p.submit(t, newBinding("second", 5, "cpu=1")))
	t.Log(second.scheduled().Message)
	for _, text := range []string{"berth: ", "room for 2", "lower its replicas"} {
		if c := second.scheduled(); c.Reason != "QuotaExceeded" || !strings.Contains(c.Message, text) {
			t.Errorf("the condition is %+v, want QuotaExceeded and %q", c, text)
		}
	}
	var why openapi.Explanation
	b.Call(t, http.MethodPost, "/v1/explain", `{"pending": {"name": "second"}}`).Want(t, http.StatusOK).Decode(t, &why)
	if why.Decision.Outcome != openapi.Unschedulable || why.Feasible[0].AvailableReplicas != 2 {
		t.Errorf("the explanation is %+v, want one of room for 2", why)
	}
	if !strings.Contains(why.Preemption, "names no PriorityClass") {
		t.Errorf("it is told %q of preemption, want that it has no class", why.Preemption)
	}
	p.remove(t, first)
	p.waitPlaced(t, second, "c1=5")
}

func steeringStaysWithinTheTerm(t *testing.T, p *plane) {
	p.addFleet(t)
	p.addCluster(t, "c4", "cpu=8")
	b := p.startBerth(t)
	p.submit(t, newBinding("filler", 10, "cpu=1").placedOn("c2=10"))
	p.StartScheduler(t)
	ordered := func(name string, terms ...karmada.Affinity) *binding {
		ordered := newBinding(name, 5, "cpu=1")
		ordered.Spec.Placement.ClusterAffinities = terms
		return p.submit(t, ordered)
	}
	wantTerm := func(b *binding, term string) {
		p.waitFor(t, b, "in the term "+term, func(b *binding) bool { return b.Status.AffinityName == term })
	}
	backup := karmada.Affinity{AffinityName: "backup", ClusterNames: []string{"c3"}}

	// The scheduler finds the first term full, and proposes c2 from the second.
	p.summarise(t, "c1", "cpu=10")
	b.waitFree(t, "c1", "cpu=0")
	steered := ordered("steered", karmada.Affinity{AffinityName: "full", ClusterNames: []string{"c1"}}, karmada.Affinity{AffinityName: "main", ClusterNames: []string{"c2", "c4"}}, backup)
	wantTerm(p.waitPlaced(t, steered, "c4=5"), "main")

	// Only berth knows that c2 is full, so the scheduler stays in this term until the summary shows it.
	stuck := p.waitRefused(t, ordered("stuck", karmada.Affinity{AffinityName: "main", ClusterNames: []string{"c2"}}, backup))
	p.waitPlaced(t, stuck)
	p.summarise(t, "c2", "cpu=10")
	wantTerm(p.waitPlaced(t, stuck, "c3=5"), "backup")

	// A proposal from a later term is steered within it, although the first has room.
	p.summarise(t, "c1", "cpu=0")
	b.waitFree(t, "c1", "cpu=10")
	byHand := newBinding("by-hand", 3, "cpu=1")
	byHand.Spec.Placement.ClusterAffinities = []karmada.Affinity{{AffinityName: "first", ClusterNames: []string{"c1"}}, {AffinityName: "second", ClusterNames: []string{"c2", "c4"}}}
	byHand.Spec.Suspension.Scheduling = new(true)
	must(t, p.propose(t, p.submit(t, byHand), "c2=3"))
	p.waitPlaced(t, byHand, "c4=3")
}

func growthIsSteeredAroundWhatItHas(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.addCluster(t, "c2", "cpu=10")
	b := p.startBerth(t)
	held := p.submit(t, newBinding("held", 4, "cpu=1").placedOn("c1=4"))
	running := p.submit(t, newBinding("running", 4, "cpu=1").placedOn("c1=4"))
	p.report(t, running, "Healthy", "c1=4")
	p.catchUp(t, b)
	p.summarise(t, "c1", "cpu=4")
	b.waitHolds(t, "held")
	p.StartScheduler(t)

	must(t, p.patch(t, running, `{"spec": {"replicas": 6}}`))
	p.waitPlaced(t, running, "c1=6")
	must(t, p.patch(t, held, `{"spec": {"replicas": 7}}`))
	p.waitPlaced(t, held, "c1=4", "c2=3")
	must(t, b.checkFree(t, "c1", "cpu=0"))
	must(t, b.checkFree(t, "c2", "cpu=7"))
}

func proposalIsKeptUnlessBerthAlwaysPlaces(t *testing.T, p *plane) {
	p.addCluster(t, "small", "cpu=5")
	p.addCluster(t, "large", "cpu=50")
	for flag, want := range map[string]string{"--always-place=false": "small=5", "--always-place": "large=5"} {
		p.startBerth(t, flag)
		web := p.submit(t, newBinding("web", 5, "cpu=1"))
		must(t, p.propose(t, web, "small=5"))
		p.waitPlaced(t, web, want)
		p.remove(t, web)
		p.removeWebhooks(t)
	}
}

func duplicatedSecondPassIsIdle(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startBerth(t)
	p.submit(t, newBinding("filler", 10, "cpu=1").placedOn("c2=10"))
	cycles := b.metric(t, "berth_cycles_total")
	p.StartScheduler(t)
	web := p.waitPlaced(t, p.submit(t, newBinding("web", 5, "cpu=1").divided(karmada.Duplicated())), "c1=5", "c3=5")
	// The one worker has made its second pass by the time that it has served a later binding.
	pass := func(name string) {
		p.waitRefused(t, p.submit(t, newBinding(name, 1000, "cpu=1")))
		p.catchUp(t, b)
	}
	p.waitFor(t, web, "observed", func(b *binding) bool { return b.Status.ObservedGeneration == b.Generation })
	must(t, p.propose(t, web, "c1=5", "c2=5", "c3=5"))
	if got := b.metric(t, "berth_cycles_total") - cycles; got != 1 {
		t.Errorf("berth ran %v cycles, want 1", got)
	}
	pass("later")
	calls := b.metric(t, "berth_http_requests_total", "/admission/")
	pass("last")
	if more := b.metric(t, "berth_http_requests_total", "/admission/") - calls; more != 0 {
		t.Errorf("berth was called %v more times", more)
	}
	if now := p.get(t, web); now.Generation != 2 || now.scheduled().Status != metav1.ConditionTrue {
		t.Errorf("the binding is at generation %d with %+v, want 2 and scheduled", now.Generation, now.scheduled())
	}
}

func onlyGrowthNeedsBerth(t *testing.T, p *plane) {
	p.addFleet(t)
	both := []*binding{newBinding("web", 6, "cpu=1"), newBinding("wide", 6, "cpu=1").clusterScoped()}
	for _, web := range both {
		p.submit(t, web.placedOn("c1=3", "c2=3"))
	}
	b := p.startBerth(t)
	b.Kill()
	const blocked = "failed calling webhook"
	for _, web := range both {
		must(t, p.patch(t, web, `{"metadata": {"labels": {"team": "a"}}, "spec": {"replicas": 9}}`))
		must(t, p.patch(t, web, `{"spec": {"replicaRequirements": {"resourceRequest": {"cpu": "2"}}}}`))
		p.report(t, web, "Healthy", "c1=3")
		must(t, p.propose(t, web, "c2=3", "c1=3"))
		wantError(t, p.propose(t, web, "c1=4", "c2=2"), blocked)
		wantError(t, p.propose(t, web, "c1=3", "c3=1"), blocked)
		must(t, p.propose(t, web, "c1=3", "c2=2"))
		must(t, p.propose(t, web, "c1=2"))
	}
	must(t, p.propose(t, both[1]))
	wantError(t, p.propose(t, both[1], "c1=1"), blocked)
	p.remove(t, both[1])
	p.submit(t, newBinding("unplaced", 1, "cpu=1"))
	p.submit(t, newBinding("config-map", 0).placedOn("c1=0"))

	b.Restart()
	must(t, b.checkFree(t, "c1", "cpu=6"))
	must(t, b.checkFree(t, "c2", "cpu=10"))
}

func reserveIsTheAuthority(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startReplica(t)
	p.InstallWebhooks(t, nil, b.Berth)
	web := p.submit(t, newBinding("web", 20, "cpu=1").within("c1", "c2"))
	// berth wakes a denied binding, and the API server repeats admission if the binding has changed
	// meanwhile. So one write can be refused more than once.
	countsAsRefusal := func(denial string, shares ...string) bool {
		t.Helper()
		before := b.metric(t, "berth_refusals_total")
		wantError(t, p.propose(t, web, shares...), denial)
		return b.metric(t, "berth_refusals_total") > before
	}
	if !countsAsRefusal("short by cpu=1", "c1=9", "c2=11") {
		t.Error("the refusal for room is not counted")
	}
	if !countsAsRefusal(`"c3"`, "c3=1") {
		t.Error("the refusal for the affinity is not counted")
	}
	if countsAsRefusal("is repeated", "c1=1", "c1=11") {
		t.Error("a malformed write is counted as a refusal")
	}
	must(t, b.checkHolds(t))
	must(t, p.propose(t, web, "c1=10", "c2=10"))
	must(t, b.checkFree(t, "c2", "cpu=0"))
}

func dryRunHoldsNothing(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=4")
	p.addCluster(t, "c2", "cpu=10")
	b := p.startBerth(t)
	web := p.submit(t, newBinding("web", 5, "cpu=1"))
	answer, err := p.resourceOf(web).Patch(t.Context(), web.Name, types.MergePatchType, karmada.PlacementPatch(web.Spec.Placement, []karmada.Share{{Name: "c1", Replicas: 5}}),
		metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	must(t, err)
	if got := karmada.Recode[binding](answer).shares(); fmt.Sprint(got) != "[c2=5]" {
		t.Errorf("the dry run placed it on %v, want c2", got)
	}
	must(t, b.checkHolds(t))
}

func repeatsAreHarmless(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startBerth(t)
	web := p.submit(t, newBinding("web", 6, "cpu=1"))
	admit := func(shares ...string) {
		t.Helper()
		if denial := b.review(t, web, shares...); denial != "" {
			t.Fatal(denial)
		}
	}
	// Any one of these writes may land.
	for _, proposal := range []string{"c1=6", "c1=6", "c2=6", "c1=6"} {
		admit(proposal)
	}
	must(t, b.checkFree(t, "c1", "cpu=4"))
	must(t, b.checkFree(t, "c2", "cpu=4"))
	larger := karmada.Recode[binding](web).placedOn("c1=6")
	larger.Spec.ReplicaRequirements.ResourceRequest = harness.Resources("cpu=2")
	if b.reviewOf(t, web, larger) == "" {
		t.Error("a repeat with larger pods was admitted without room")
	}

	must(t, p.propose(t, web, "c2=6"))
	b.waitFree(t, "c1", "cpu=10")
	admit("c1=6") // late, and bound to fail
	p.catchUp(t, b)
	must(t, b.checkFree(t, "c1", "cpu=10"))
	must(t, b.checkFree(t, "c2", "cpu=4"))
}

func optedOutBindingPassesAndIsCharged(t *testing.T, p *plane) {
	p.addFleet(t)
	b := p.startBerth(t)
	free := newBinding("free", 12, "cpu=1")
	free.Labels["berth.dev/ignore"] = "true"
	must(t, p.propose(t, p.submit(t, free), "c1=12"))
	p.waitPlaced(t, free, "c1=12")
	b.waitFree(t, "c1", "cpu=0")
	b.Kill()
	must(t, p.propose(t, free, "c1=13"))
}

func creationIsJudged(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.addCluster(t, "c2", "cpu=8")
	b := p.startBerth(t)
	p.waitPlaced(t, p.submit(t, newBinding("kept", 8, "cpu=1").placedOn("c1=8")), "c1=8")
	p.waitPlaced(t, p.submit(t, newBinding("steered", 8, "cpu=1").clusterScoped().placedOn("c1=8")), "c2=8")
	denied := newBinding("denied", 8, "cpu=1").placedOn("c1=8")
	_, err := p.resourceOf(denied).Create(t.Context(), karmada.Recode[unstructured.Unstructured](denied), metav1.CreateOptions{})
	wantError(t, err, "berth: ")
	must(t, b.checkHolds(t, "kept", "steered"))
}

// An expression over the API server's cost limit would fail every write, whatever berth said.
func longListsPassTheMatchConditions(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	var shares []string
	for i := range 1000 {
		shares = append(shares, fmt.Sprintf("a-member-cluster-with-a-name-as-long-as-any-%04d=2", i))
	}
	long := p.submit(t, newBinding("long", 2000, "cpu=1").placedOn(shares...))
	edge := p.submit(t, newBinding("edge", 400, "cpu=1").placedOn(shares[:200]...))
	b := p.startBerth(t)
	must(t, p.propose(t, long, shares[1:]...))
	must(t, p.propose(t, long, append(shares[2:], "c1=2")...))
	must(t, b.checkFree(t, "c1", "cpu=8"))

	b.Kill()
	must(t, p.patch(t, long, `{"spec": {"replicas": 1998}}`))
	shares[199] = strings.Replace(shares[199], "=2", "=1", 1)
	must(t, p.propose(t, edge, shares[:200]...))
}

// The waiting loop rests between passes, so in most rounds the admission is the first to see the room.
func admissionDoesNotOvertakeTheQueue(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=2")
	b, low := p.startBerth(t), p.submit(t, newBinding("low", 2, "cpu=1"))
	queue := func(i int) {
		request := fmt.Sprintf(`{"workload": {"name": "team%d", "priority": 100, "requests": {"cpu": 2}}, "advance": true, "wait": true}`, i)
		b.Call(t, http.MethodPost, "/v1/schedule", request).Want(t, http.StatusOK)
	}
	queue(0)
	for i := range 10 {
		queue(i + 1)
		b.Call(t, http.MethodPost, "/v1/unreserve", fmt.Sprintf(`{"name": "team%d"}`, i)).Want(t, http.StatusOK)
		if denial := b.review(t, low, "c1=2"); !strings.Contains(denial, "cpu") {
			t.Fatalf("round %d: the admission answered %q, want a lack of cpu", i, denial)
		}
	}
}
