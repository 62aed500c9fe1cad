package kube_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
)

// TestPreemption has unmodified kube-schedulers preempt with berth.
func TestPreemption(t *testing.T) {
	harness.Long(t)
	runScenarios(t,
		fewestVictimsLeaveAndTheRoomIsKept,
		remadeVictimWaits,
		budgetIsSpentOnce,
		declinedCallOutlastsARestart,
		berthEvictsWhereOnlyItSeesTheShortage,
		victimsOfOtherRulesStayInTheSet,
		noEvictionOnAReservedNode,
		protectionsHold,
		shortageThatOnlyTheSchedulerSeesIsBelieved,
		schedulerChoosesWhenPreemptionIsOff,
		refusedEvictionSparesThePod,
		interruptedEvictionIsFinished,
		heldPodKeepsItsOptOut,
		restCallerPreemptsPods,
	)
}

func (c *cluster) preemptingBerth(t *testing.T, flags ...string) *berth {
	t.Helper()
	b := c.berth(t, flags...)
	c.scheduler(t, corev1.DefaultSchedulerName, b)
	return b
}

// crowd fills 4 CPU with an old large pod and four young small ones.
func (c *cluster) crowd(t *testing.T, node string) (old *corev1.Pod, young []*corev1.Pod) {
	t.Helper()
	for i := range 4 {
		young = append(young, c.running(t, node, fmt.Sprint("young", i), "cpu=500m"))
	}
	return c.running(t, node, "old", "cpu=2", aged(time.Hour)), young
}

func fewestVictimsLeaveAndTheRoomIsKept(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	old, _ := c.crowd(t, "n1")
	b := c.berth(t)
	config := harness.SchedulerConfig(t, c.Kubeconfig, corev1.DefaultSchedulerName, b.Address)
	first := harness.StartSchedulers(t, config, harness.SchedulerConfig(t, c.Kubeconfig, "second", b.Address))[0]

	pod := c.urgent(t, "urgent", "cpu=2")
	c.waitLeaving(t, old)
	c.waitEvent(t, old, "Preempted", "by Pod default/urgent (priority 100, over 0) to make room on node n1")
	c.waitEvent(t, pod, "Preempting", "node n1, by evicting pods of lower priority: default/old")

	// With the preemptor's scheduler away, only the nomination keeps the room.
	first.Kill()
	c.RemovePod(t, old)
	c.waitRejected(t, c.urgent(t, "rival", "cpu=2", func(p *corev1.Pod) {
		p.Spec.SchedulerName, p.Spec.PriorityClassName = "second", patientClass
	}))
	harness.StartScheduler(t, config)
	c.wantPreemption(t, pod, "n1")
	b.waitHolds(t)
}

func remadeVictimWaits(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	first, second := c.running(t, "n1", "a", "cpu=2"), c.running(t, "n1", "b", "cpu=2")
	b := c.preemptingBerth(t)
	pod := c.urgent(t, "urgent", "cpu=4")
	c.waitLeaving(t, first, second)

	c.RemovePod(t, first)
	remade := c.pod(t, "a", "cpu=2")
	c.waitUnschedulable(t, remade)
	b.wantNoRoom(t, remade, "n1", "cpu")
	c.wantPreemption(t, pod, "n1", second)
	c.wantNode(t, remade, "")
}

func budgetIsSpentOnce(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=2")
	c.node(t, "n2", "cpu=2")
	first, second := c.running(t, "n1", "a", "cpu=2", labeled("app", "db")), c.running(t, "n2", "b", "cpu=2", labeled("app", "db"))
	c.budget(t, "db", 1)
	b := c.preemptingBerth(t)

	pod := c.urgent(t, "first", "cpu=2", only("n1"))
	c.waitLeaving(t, first)
	late := c.urgent(t, "second", "cpu=2", only("n2"))
	c.waitUnschedulable(t, late)
	c.wantPreemption(t, pod, "n1", first)
	b.waitHolds(t)
	// The victim and its mark are gone, and the status still allows one disruption.
	if answer := b.preempt(t, late, second); len(answer) > 0 {
		t.Fatalf("the budget was spent again: %v", answer)
	}

	// Nothing that the scheduler watches changes now, so it is berth that tries again.
	must(t, c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Delete(t.Context(), "db", metav1.DeleteOptions{}))
	c.wantPreemption(t, late, "n2", second)
}

// The scheduler's own rules reject the pod, so nothing but the stored call says that it waits for berth.
func declinedCallOutlastsARestart(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=2")
	victim := c.running(t, "n1", "a", "cpu=2", labeled("app", "db"))
	c.budget(t, "db", 0)
	b := c.preemptingBerth(t)
	pod := c.urgent(t, "urgent", "cpu=2")
	c.waitUnschedulable(t, pod)

	b.Kill()
	must(t, c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Delete(t.Context(), "db", metav1.DeleteOptions{}))
	b.Restart()
	c.wantPreemption(t, pod, "n1", victim)
}

func berthEvictsWhereOnlyItSeesTheShortage(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=6")
	c.node(t, "unoffered", "cpu=2")
	// The cheapest victim is on a node that the scheduler rules out.
	c.running(t, "unoffered", "youngest", "cpu=2", aged(0))
	needed := c.running(t, "n1", "cache", "cpu=1", aged(0), labeled("app", "cache"))
	victim := c.running(t, "n1", "victim", "cpu=1")
	b := c.preemptingBerth(t)
	b.reserveAbove(t, "team", "cpu=4", "n1")
	near := func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termFor(needed)}}
	}

	patient := c.urgent(t, "patient", "cpu=1", near, func(p *corev1.Pod) { p.Spec.PriorityClassName = patientClass })
	c.waitRejected(t, patient)
	pod := c.urgent(t, "urgent", "cpu=1", near)
	c.waitEvent(t, victim, "Preempted", "by Pod default/urgent")
	c.wantPreemption(t, pod, "n1", victim)
	c.wantNode(t, patient, "")
}

func termFor(pod *corev1.Pod) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}}}
}

func victimsOfOtherRulesStayInTheSet(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	c.running(t, "n1", "young", "cpu=1", aged(0))
	c.running(t, "n1", "younger", "cpu=500m", aged(0))
	port := c.running(t, "n1", "port", "cpu=250m", hostPort)
	rival := c.running(t, "n1", "rival", "cpu=250m", labeled("app", "rival"))
	old := c.running(t, "n1", "old", "cpu=2", aged(time.Hour))
	c.preemptingBerth(t)

	// For room alone, the old pod would do.
	pod := c.urgent(t, "urgent", "cpu=2", hostPort, func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termFor(rival)}}
	})
	c.wantPreemption(t, pod, "n1", old, port, rival)
}

func noEvictionOnAReservedNode(t *testing.T, c *cluster) {
	for _, flag := range []string{"--preemption=true", "--preemption=false"} {
		t.Run(flag, func(t *testing.T) {
			c.empty(t)
			c.node(t, "reserved", "cpu=4")
			c.node(t, "open", "cpu=4")
			b := c.preemptingBerth(t, flag)
			b.reserveAbove(t, "team", "cpu=2", "reserved")
			// The scheduler prefers the node with the one young victim.
			c.running(t, "reserved", "young", "cpu=2", aged(0))
			first, second := c.running(t, "open", "a", "cpu=2"), c.running(t, "open", "b", "cpu=2")
			b.waitFree(t, "open", "cpu=0")
			c.wantPreemption(t, c.urgent(t, "urgent", "cpu=4"), "open", first, second)
		})
	}
}

func protectionsHold(t *testing.T, c *cluster) {
	for _, node := range []string{"opted-out", "gang", "gang-too", "elastic", "fresh"} {
		c.node(t, node, "cpu=2")
	}
	c.running(t, "opted-out", "opted-out", "cpu=1", aged(0), labeled("berth.dev/preemptible", "false"))
	plain := c.running(t, "opted-out", "plain", "cpu=1")
	member := c.running(t, "gang", "member", "cpu=2", labeled("berth.dev/gang", "job"))
	remote := c.running(t, "gang-too", "remote", "cpu=2", annotated("berth.dev/gang", "job"))
	elastic := []trait{labeled("berth.dev/gang", "pool"), labeled("berth.dev/min-replicas", "1")}
	c.running(t, "elastic", "floor", "cpu=1", elastic...)
	spare := c.running(t, "elastic", "spare", "cpu=1", append(elastic, aged(0))...)
	c.preemptingBerth(t)

	c.wantPreemption(t, c.urgent(t, "first", "cpu=1", only("opted-out")), "opted-out", plain)
	c.wantPreemption(t, c.urgent(t, "second", "cpu=2", only("gang")), "gang", member, remote)
	c.wantPreemption(t, c.urgent(t, "third", "cpu=1", only("elastic")), "elastic", spare)

	// The scheduler is declined, and nothing but time changes.
	fresh := c.running(t, "fresh", "fresh", "cpu=2", aged(0), annotated("berth.dev/min-runtime", "2s"))
	pod := c.urgent(t, "fourth", "cpu=2", only("fresh"))
	c.waitLeaving(t, fresh)
	leaving := c.GetPod(t, fresh)
	if ran := leaving.DeletionTimestamp.Unix() - *leaving.DeletionGracePeriodSeconds - fresh.Status.StartTime.Unix(); ran < 2 {
		t.Errorf("the pod was evicted after %d s", ran)
	}
	c.wantPreemption(t, pod, "fresh", fresh)
}

// The test plays a scheduler with a rule that berth knows nothing of.
func shortageThatOnlyTheSchedulerSeesIsBelieved(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	victim := c.running(t, "n1", "victim", "cpu=2")
	b := c.berth(t)
	b.waitFree(t, "n1", "cpu=2")
	pod := c.urgent(t, "urgent", "cpu=2")
	if answer := b.preempt(t, pod, victim); len(answer) > 0 {
		t.Fatalf("berth named victims where it sees room: %v", answer)
	}
	c.waitLeaving(t, victim)
	if c.GetPod(t, pod).Annotations["berth.dev/woken"] == "" {
		t.Error("berth evicted before it had woken the pod")
	}

	// The room comes free, and the scheduler keeps turning to other nodes.
	c.RemovePod(t, victim)
	harness.Eventually(t, func() error {
		woken := c.GetPod(t, pod).Annotations["berth.dev/woken"]
		b.filter(t, c.GetPod(t, pod), "elsewhere")
		harness.Eventually(t, func() error {
			if c.GetPod(t, pod).Annotations["berth.dev/woken"] == woken && b.checkHolds(t) != nil {
				return errors.New("the nominee is neither woken nor given up")
			}
			return nil
		})
		return b.checkHolds(t)
	})
}

func schedulerChoosesWhenPreemptionIsOff(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	_, young := c.crowd(t, "n1")
	c.preemptingBerth(t, "--preemption=false")
	c.wantPreemption(t, c.urgent(t, "urgent", "cpu=2"), "n1", young...)
}

func evicts(e *harness.Exchange, pod *corev1.Pod) bool {
	return strings.HasSuffix(e.Request.URL.Path, "/pods/"+pod.Name+"/eviction")
}

func refusedEvictionSparesThePod(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=6")
	first, guarded := c.running(t, "n1", "a", "cpu=1", aged(0)), c.running(t, "n1", "guarded", "cpu=1", aged(0))
	older := c.running(t, "n1", "older", "cpu=1")
	b, proxy := c.proxiedBerth(t)
	b.reserveAbove(t, "team", "cpu=3", "n1")
	var refusals atomic.Int32
	proxy.SetHook(func(e *harness.Exchange) {
		if evicts(e, guarded) {
			refusals.Add(1)
			e.Fail(http.StatusForbidden, metav1.StatusReasonForbidden)
		}
	})

	// All three would have to go, so none does.
	large := c.urgent(t, "large", "cpu=3")
	must(t, b.checkFit(t, large, "n1", false))
	harness.Eventually(t, func() error {
		if c.GetPod(t, guarded).Annotations["berth.dev/spared-until"] == "" {
			return errors.New("the pod is not spared")
		}
		return b.checkHolds(t, advanceHold("team"))
	})
	must(t, c.checkLeaving(t))

	pod := c.urgent(t, "urgent", "cpu=2")
	must(t, b.checkFit(t, pod, "n1", false))
	c.waitLeaving(t, first, older)
	if n := refusals.Load(); n != 1 {
		t.Errorf("the refused eviction was tried %d times", n)
	}
	c.RemovePod(t, pod)
	c.RemovePod(t, large)
	b.waitHolds(t, advanceHold("team"))
}

func interruptedEvictionIsFinished(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	first, second := c.running(t, "n1", "a", "cpu=1"), c.running(t, "n1", "b", "cpu=1")
	b, proxy := c.proxiedBerth(t)
	b.reserveAbove(t, "team", "cpu=2", "n1")
	c.scheduler(t, corev1.DefaultSchedulerName, b)
	var calls atomic.Int32
	proxy.SetHook(func(e *harness.Exchange) {
		if evicts(e, second) && calls.Add(1) > 1 { // the first is the dry run
			e.Hold(nil)
		}
	})
	pod := c.urgent(t, "urgent", "cpu=2")
	c.waitLeaving(t, first)
	b.Kill()
	must(t, c.checkLeaving(t, first))

	proxy.Cut(func(e *harness.Exchange) bool { return evicts(e, second) })
	proxy.SetHook(nil)
	b.Restart()
	c.waitEvent(t, first, "Preempted", "by Pod default/urgent")
	c.wantPreemption(t, pod, "n1", first, second)
}

func heldPodKeepsItsOptOut(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=2")
	b, proxy := c.proxiedBerth(t)
	held := harness.Pod("held", "cpu=1")
	labeled("berth.dev/preemptible", "false")(held)
	plain := c.running(t, "n1", "plain", "cpu=1")
	b.waitFree(t, "n1", "cpu=1")
	late := newLimbo(proxy).bind(t, b, c.CreatePod(t, held), "n1")

	// The held pod has done no work, and would be the cheaper victim.
	answer := b.preempt(t, c.urgent(t, "urgent", "cpu=1"), plain)
	if diff := cmp.Diff(map[string][]string{"n1": {string(plain.UID)}}, answer); diff != "" {
		t.Error(diff)
	}
	late.arrive(t, http.StatusCreated)
}

func restCallerPreemptsPods(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=3")
	c.budget(t, "db", 0)
	c.budget(t, "web", 1)
	db, web := c.running(t, "n1", "db", "cpu=1", labeled("app", "db")), c.running(t, "n1", "web", "cpu=1", labeled("app", "web"))
	b := c.berth(t, "--violate-budgets")
	b.Call(t, http.MethodPost, "/v1/postfilter", json.RawMessage(
		`{"workload": {"name": "job", "priority": 5, "preemptionPolicy": "PreemptLowerPriority", "replicas": 1, "requests": {"cpu": "3"}}}`,
	)).Want(t, http.StatusOK)
	c.waitLeaving(t, db, web)
	c.waitEvent(t, db, "Preempted", "beyond its disruption budget")
	// Only an Eviction, not a deletion, is taken off the budget's status.
	budget, err := c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Get(t.Context(), "web", metav1.GetOptions{})
	must(t, err)
	if budget.Status.DisruptionsAllowed != 0 {
		t.Errorf("the pod within its budget was not evicted: %+v", budget.Status)
	}
}
