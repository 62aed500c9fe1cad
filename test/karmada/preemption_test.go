package karmada_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func TestPreemption(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	runScenarios(t,
		unschedulableBindingRunsAfterOneEviction, deniedBindingRunsAfterOneEviction, victimIsKeptOutAndMovesElsewhere,
		victimIsParked, elasticVictimShrinks, duplicatedVictimAndPreemptor, preemptionPolicyHasFourSteps,
		duplicatedPreemptorClearsOneCluster, scaleUpPreemptsForItsIncrease, victimThatIsOnlyHeldIsEvicted,
		interruptedEvictionIsFinishedOrAbandoned, movingPreemptorKeepsItsNomination,
		freedRoomWakesByPriority, roomOfAWokenBindingPassesOn)
}

func (p *plane) addClass(t *testing.T, name string, policy corev1.PreemptionPolicy, isDefault bool) {
	t.Helper()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: 100, PreemptionPolicy: &policy, GlobalDefault: isDefault}
	// The API server checks for another default in a cache, which may still have the last scenario's.
	harness.Eventually(t, func() error {
		_, err := p.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
		return err
	})
}

// allowPreemption lets every binding preempt.
func (p *plane) allowPreemption(t *testing.T) {
	t.Helper()
	p.addClass(t, "usual", corev1.PreemptLowerPriority, true)
}

// addRunning stores a binding whose pods are healthy on these shares. The summaries are the caller's to write.
func (p *plane) addRunning(t *testing.T, b *binding, shares ...string) *binding {
	t.Helper()
	b = p.submit(t, b.placedOn(shares...))
	p.report(t, b, "Healthy", shares...)
	return b
}

// addUnschedulable stores a binding as the scheduler leaves one that it could not place.
func (p *plane) addUnschedulable(t *testing.T, b *binding) *binding {
	t.Helper()
	b = p.submit(t, b)
	must(t, p.patch(t, b, string(karmada.StatusPatch(karmada.BindingStatus{Conditions: []metav1.Condition{
		{Type: "Scheduled", Status: metav1.ConditionFalse, Reason: "Unschedulable", LastTransitionTime: metav1.Now()},
	}})), "status"))
	return b
}

// wantUntouched fails unless the spec of each binding is as it was when it was stored.
func (p *plane) wantUntouched(t *testing.T, stored ...*binding) {
	t.Helper()
	for _, b := range stored {
		if now := p.get(t, b); now.Generation != b.Generation {
			t.Errorf("%s went from generation %d on %v to %d on %v", b.Name, b.Generation, b.shares(), now.Generation, now.shares())
		}
	}
}

func (p *plane) waitOneEvent(t *testing.T, b *binding, reason, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if events := p.events(t, b, reason); len(events) != 1 || !strings.Contains(events[0].Message, text) {
			return fmt.Errorf("want one %s Event on %s that says %q, got %+v", reason, b.Name, text, events)
		}
		return nil
	})
}

func (b *berth) wantMetric(t *testing.T, name string, want float64) {
	t.Helper()
	if got := b.metric(t, name); got != want {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

const (
	victimsMetric = "berth_victim_replicas_total"
	wakesMetric   = "berth_binding_wakes_total"
)

func unschedulableBindingRunsAfterOneEviction(t *testing.T, p *plane) {
	runsAfterOneEviction(t, p, karmada.Aggregated(), "Unschedulable")
}

// The scheduler does not look at room for static weights.
func deniedBindingRunsAfterOneEviction(t *testing.T, p *plane) {
	runsAfterOneEviction(t, p, karmada.StaticWeight(), "QuotaExceeded")
}

func runsAfterOneEviction(t *testing.T, p *plane, d karmada.Division, reason string) {
	p.addCluster(t, "c1", "cpu=15", "memory=1Gi")
	p.allowPreemption(t)
	scoped := p.addRunning(t, newBinding("scoped", 5, "cpu=1").clusterScoped(), "c1=5")
	low := p.addRunning(t, newBinding("low", 5, "cpu=1").withPriority(1), "c1=5")
	middle := p.addRunning(t, newBinding("middle", 5, "cpu=1").withPriority(2), "c1=5")
	p.summarise(t, "c1", "cpu=15")
	b := p.startBerth(t)
	p.StartScheduler(t)

	urgent := p.submit(t, newBinding("urgent", 5, "cpu=1").withPriority(100).divided(d))
	if got := p.waitRefused(t, urgent).scheduled(); got.Reason != reason {
		t.Errorf("urgent was refused with %+v, want %s", got, reason)
	}
	p.waitPlaced(t, low)
	p.waitRefused(t, low)
	p.waitOneEvent(t, low, "Preempted", "urgent")
	p.waitOneEvent(t, urgent, "Preempting", "5 of default/low on c1")

	// Summaries come that do not show the eviction yet, and then only part of it.
	p.summarise(t, "c1", "cpu=15", "memory=1Mi")
	b.waitFree(t, "c1", "memory=1023Mi")
	p.summarise(t, "c1", "cpu=13", "memory=2Mi")
	b.waitFree(t, "c1", "memory=1022Mi")
	b.wantMetric(t, wakesMetric, 0)
	p.waitPlaced(t, urgent)

	p.summarise(t, "c1", "cpu=10")
	p.waitPlaced(t, urgent, "c1=5")
	p.waitFor(t, urgent, "scheduled", func(b *binding) bool { return b.scheduled().Status == metav1.ConditionTrue })
	b.waitNominees(t)
	p.wantUntouched(t, scoped, middle)
	p.waitPlaced(t, low)
	b.wantMetric(t, victimsMetric, 5)
	if wakes := b.metric(t, wakesMetric); wakes > 1 {
		t.Errorf("berth woke bindings %v times, want once at most", wakes)
	}
}

// waitNominees waits until just the bindings of these names, in order, are nominated.
func (b *berth) waitNominees(t *testing.T, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		var list struct{ Items []struct{ Name string } }
		resp := b.Call(t, http.MethodGet, "/v1/reservations?state=Nominated", nil).Want(t, http.StatusOK)
		if resp.Decode(t, &list); !slices.EqualFunc(list.Items, want, func(r struct{ Name string }, name string) bool { return r.Name == name }) {
			return fmt.Errorf("want the nominees %v, got %v", want, resp)
		}
		return nil
	})
}

// A Duplicated binding is placed once it has one cluster, so it takes no more victims than that needs.
func duplicatedPreemptorClearsOneCluster(t *testing.T, p *plane) {
	p.allowPreemption(t)
	var victims []*binding
	for i, name := range []string{"c1", "c2"} {
		p.addCluster(t, name, "cpu=10")
		victims = append(victims, p.addRunning(t, newBinding("low-"+name, 10, "cpu=1").within(name).withPriority(i), name+"=10"))
		p.summarise(t, name, "cpu=10")
	}
	b := p.startBerth(t)
	p.StartScheduler(t)

	urgent := p.submit(t, newBinding("urgent", 6, "cpu=1").withPriority(100).divided(karmada.Duplicated()))
	p.waitPlaced(t, victims[0])
	p.summarise(t, "c1", "cpu=0")
	p.waitPlaced(t, urgent, "c1=6")
	b.waitNominees(t)
	p.wantUntouched(t, victims[1])
}

func scaleUpPreemptsForItsIncrease(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	low := p.addRunning(t, newBinding("low", 3, "cpu=1"), "c1=3")
	middle := p.addRunning(t, newBinding("middle", 3, "cpu=1").withPriority(1), "c1=3")
	urgent := p.addRunning(t, newBinding("urgent", 4, "cpu=1").withPriority(100), "c1=4")
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t)
	p.StartScheduler(t)

	must(t, p.patch(t, urgent, `{"spec": {"replicas": 7}}`))
	p.waitPlaced(t, low)
	p.summarise(t, "c1", "cpu=7")
	p.waitPlaced(t, urgent, "c1=7")
	b.waitNominees(t)
	p.wantUntouched(t, middle)
	b.wantMetric(t, victimsMetric, 3)
}

func preemptionPolicyHasFourSteps(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.addClass(t, "eager", corev1.PreemptLowerPriority, false)
	p.addClass(t, "polite", corev1.PreemptNever, false)
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, `{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy,
  metadata: {namespace: default, name: polite}, spec: {schedulePriority: {priorityClassName: polite}}}`))
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, `{apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy,
  metadata: {name: eager}, spec: {schedulePriority: {priorityClassName: eager}}}`))
	for i := range 10 {
		p.addRunning(t, newBinding(fmt.Sprint("low-", i), 1, "cpu=1"), "c1=1")
	}
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t)

	// Priorities fall, so that each binding is looked at after all those before it.
	priority := 100
	wait := func(name, policyKey, policy, podClass string) {
		priority--
		waiting := newBinding(name, 1, "cpu=1").withPriority(priority)
		if waiting.Spec.ReplicaRequirements.PriorityClassName = podClass; policy != "" {
			waiting.Annotations[policyKey] = policy
		}
		p.addUnschedulable(t, waiting)
	}
	const namespaced, clusterWide = "propagationpolicy.karmada.io/name", "clusterpropagationpolicy.karmada.io/name"
	wait("no-class", "", "", "")
	wait("polite-policy", namespaced, "polite", "eager")
	wait("polite-pod", "", "", "polite")
	wait("eager-policy", clusterWide, "eager", "polite")
	wait("eager-pod", namespaced, "deleted", "eager")
	b.waitNominees(t, "eager-pod", "eager-policy")

	p.allowPreemption(t)
	b.waitNominees(t, "eager-pod", "eager-policy", "no-class")
	b.wantMetric(t, victimsMetric, 3)
}

func interruptedEvictionIsFinishedOrAbandoned(t *testing.T, p *plane) {
	p.allowPreemption(t)
	var victims []*binding
	for _, name := range []string{"c1", "c2"} {
		p.addCluster(t, name, "cpu=10")
		victims = append(victims,
			p.addRunning(t, newBinding("low-"+name, 5, "cpu=1").within(name), name+"=5"),
			p.addRunning(t, newBinding("middle-"+name, 5, "cpu=1").within(name).withPriority(1), name+"=5"))
		p.summarise(t, name, "cpu=10")
	}
	proxy := p.StartProxy(t, berthUser)
	proxy.SetHook(func(e *harness.Exchange) {
		if e.Request.Method == http.MethodPatch && !e.Request.URL.Query().Has("dryRun") {
			e.Drop()
		}
	})
	b := p.startBerth(t, "--kubeconfig", proxy.Kubeconfig)
	p.StartScheduler(t)
	stays := p.submit(t, newBinding("stays", 5, "cpu=1").withPriority(100).within("c1"))
	goes := p.submit(t, newBinding("goes", 5, "cpu=1").withPriority(100).within("c2"))
	b.waitNominees(t, "goes", "stays")

	b.Kill()
	p.wantUntouched(t, victims...)
	p.remove(t, goes)
	proxy.SetHook(nil)
	b.Restart()
	b.waitNominees(t, "stays")
	p.waitPlaced(t, victims[0])
	p.waitOneEvent(t, victims[0], "Preempted", "stays")

	// Now the summary has the victim's pods, and nothing says that they are leaving.
	b.Restart()
	p.summarise(t, "c1", "cpu=5")
	p.waitPlaced(t, stays, "c1=5")
	b.waitNominees(t)
	p.wantUntouched(t, victims[1:]...)
	if events := p.events(t, victims[2], "Preempted"); len(events) > 0 {
		t.Errorf("an eviction that never happened has Events: %+v", events)
	}
}

// Having as many replicas elsewhere as it is nominated for does not make a binding placed.
func movingPreemptorKeepsItsNomination(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.addCluster(t, "c2", "cpu=10")
	p.allowPreemption(t)
	low := p.addRunning(t, newBinding("low", 10, "cpu=1").within("c1"), "c1=10")
	urgent := p.addRunning(t, newBinding("urgent", 10, "cpu=1").withPriority(100).within("c2"), "c2=10")
	p.summarise(t, "c1", "cpu=10")
	p.summarise(t, "c2", "cpu=10")
	b := p.startBerth(t)
	p.StartScheduler(t)

	must(t, p.patch(t, urgent, `{"spec": {"placement": {"clusterAffinity": {"clusterNames": ["c1"]}}}}`))
	p.waitPlaced(t, low)
	p.report(t, urgent, "Unhealthy", "c2=10")
	p.summarise(t, "c1", "cpu=0")
	p.waitPlaced(t, urgent, "c1=10")
	b.waitNominees(t)
	p.waitOneEvent(t, urgent, "Preempting", "low")
}
