package kube_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/harness"
)

// TestProtections checks that berth protects the pods that Kubernetes does, and says where it protects others.
func TestProtections(t *testing.T) {
	harness.Long(t)
	runScenarios(t,
		budgetsProtectWhatTheEvictionAPIDoes,
		criticalPodGetsPastAnOptOut,
		podSlotIsFreed,
		deletedVictimsAreDisruptionTargets,
		daemonSetPodStays,
	)
}

func budgetsProtectWhatTheEvictionAPIDoes(t *testing.T, c *cluster) {
	ready := []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	healths := []corev1.PodStatus{{Phase: corev1.PodPending}, {Phase: corev1.PodRunning}, {Phase: corev1.PodRunning, Conditions: ready}}
	policies := []*policyv1.UnhealthyPodEvictionPolicyType{nil, new(policyv1.IfHealthyBudget), new(policyv1.AlwaysAllow)}
	statuses := []policyv1.PodDisruptionBudgetStatus{
		{}, {CurrentHealthy: 1, DesiredHealthy: 2}, {CurrentHealthy: 2, DesiredHealthy: 2}, {CurrentHealthy: 3, DesiredHealthy: 2, DisruptionsAllowed: 1},
	}
	var victims []*corev1.Pod
	for _, health := range healths {
		for _, policy := range policies {
			for _, status := range statuses {
				victims = append(victims, c.coveredPod(t, fmt.Sprint("case", len(victims)), health, policy, status))
			}
		}
	}
	b, evictable := c.berth(t), 0
	for _, victim := range victims {
		refusal := c.Client.CoreV1().RESTClient().Post().MaxRetries(0).Namespace(victim.Namespace).Resource("pods").Name(victim.Name).SubResource("eviction").
			Body(&policyv1.Eviction{ObjectMeta: victim.ObjectMeta, DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}).Do(t.Context()).Error()
		answer := b.preempt(t, c.urgent(t, "for-"+victim.Name, "cpu=1"), victim)
		if (refusal == nil) != (len(answer) > 0) {
			t.Errorf("%s: the Eviction API says %v, and berth %v", victim.Name, refusal, answer)
		}
		evictable += len(answer)
	}
	// All 12 Pending pods, 8 of the unready ones, and the 3 ready ones whose budget allows it.
	if evictable != 23 {
		t.Errorf("%d of %d pods can be evicted, want 23", evictable, len(victims))
	}
}

// coveredPod fills a node of its own with a pod under a budget of its own.
func (c *cluster) coveredPod(
	t *testing.T, name string, health corev1.PodStatus, policy *policyv1.UnhealthyPodEvictionPolicyType, status policyv1.PodDisruptionBudgetStatus,
) *corev1.Pod {
	t.Helper()
	c.node(t, name, "cpu=1")
	pod := harness.Pod(name, "cpu=1")
	pod.Spec.NodeName, pod.Labels = name, map[string]string{"app": name}
	pod = c.CreatePod(t, pod)
	pod.Status.Phase, pod.Status.Conditions = health.Phase, health.Conditions
	pod, err := c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	must(t, err)

	budgets := c.Client.PolicyV1().PodDisruptionBudgets(pod.Namespace)
	budget, err := budgets.Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, UnhealthyPodEvictionPolicy: policy},
	}, metav1.CreateOptions{})
	must(t, err)
	budget.Status, budget.Status.ObservedGeneration = status, budget.Generation
	_, err = budgets.UpdateStatus(t.Context(), budget, metav1.UpdateOptions{})
	must(t, err)
	return pod
}

func criticalPodGetsPastAnOptOut(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=2")
	optOut := labeled("berth.dev/preemptible", "false")
	c.running(t, "n1", "forged", "cpu=1", optOut, aged(0), annotated(corev1.MirrorPodAnnotationKey, "static"))
	victim := c.running(t, "n1", "tenant", "cpu=1", optOut, annotated("berth.dev/spared-until", "2999-01-01T00:00:00Z"))
	b := c.preemptingBerth(t)

	ordinary := c.urgent(t, "ordinary", "cpu=2")
	c.waitEvent(t, ordinary, "VictimsProtected", "default/forged (a static pod), default/tenant (berth.dev/preemptible")
	must(t, c.checkLeaving(t))

	agent := harness.Pod("agent", "cpu=1")
	agent.Spec.PriorityClassName = "system-node-critical"
	c.wantPreemption(t, c.CreatePod(t, agent), "n1", victim)

	// Here only berth sees the shortage, and the ceiling is the operator's.
	b.Kill()
	c.node(t, "n2", "cpu=2")
	victim = c.running(t, "n2", "second", "cpu=1", labeled("berth.dev/min-runtime", "1d"))
	b = c.berth(t, "--protection-ceiling", fmt.Sprint(urgentPriority))
	c.scheduler(t, "second", b)
	b.reserveAbove(t, "team", "cpu=1", "n2")
	below := harness.Pod("below-the-ceiling", "cpu=1")
	below.Spec.SchedulerName, below.Spec.PriorityClassName = "second", c.priorityClass(t, "lower", urgentPriority-1)
	only("n2")(below)
	c.waitEvent(t, c.createOnceAdmitted(t, below), "VictimsProtected", `default/second (berth.dev/min-runtime is "1d", which cannot be read)`)
	pod := c.urgent(t, "at-the-ceiling", "cpu=1", only("n2"), func(p *corev1.Pod) { p.Spec.SchedulerName = "second" })
	c.wantPreemption(t, pod, "n2", victim)
	c.waitEvent(t, pod, "RoomReserved", "held by reservation default/team (until ")
}

func podSlotIsFreed(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4", "pods=2")
	c.running(t, "n1", "old", "cpu=0")
	young := c.running(t, "n1", "young", "cpu=0", aged(0))
	c.preemptingBerth(t)
	c.wantPreemption(t, c.urgent(t, "urgent", "cpu=1"), "n1", young)
}

// Only berth sees the shortage, and the Eviction API would refuse both victims.
func deletedVictimsAreDisruptionTargets(t *testing.T, c *cluster) {
	c.budget(t, "spent", 0)
	c.budget(t, "db", 1)
	c.budget(t, "second", 1)
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	_, err := budgets.Patch(t.Context(), "second", types.MergePatchType, []byte(`{"spec": {"selector": {"matchLabels": {"app": "db"}}}}`), metav1.PatchOptions{})
	must(t, err)
	_, err = budgets.Patch(t.Context(), "second", types.MergePatchType, []byte(`{"status": {"observedGeneration": 2}}`), metav1.PatchOptions{}, "status")
	must(t, err)
	for _, app := range []string{"db", "spent"} {
		c.node(t, app, "cpu=2")
	}
	b := c.preemptingBerth(t, "--violate-budgets")

	for _, app := range []string{"db", "spent"} {
		victim := c.running(t, app, app, "cpu=1", labeled("app", app))
		b.waitFree(t, app, "cpu=1")
		b.reserveAbove(t, app, "cpu=1", app)
		pod := c.urgent(t, "for-"+app, "cpu=1", only(app))
		c.waitLeaving(t, victim)
		conditions := c.GetPod(t, victim).Status.Conditions
		isTarget := func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler
		}
		if len(conditions) != 2 || !slices.ContainsFunc(conditions, isTarget) {
			t.Errorf("the conditions of %s are %+v, want Ready and DisruptionTarget", victim.Name, conditions)
		}
		c.wantPreemption(t, pod, app, victim)
	}
}

func daemonSetPodStays(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=2")
	c.running(t, "n1", "agent", "cpu=1", aged(0), func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "1", Controller: new(true)}}
	})
	movable := c.running(t, "n1", "web", "cpu=1")
	c.preemptingBerth(t)
	c.wantPreemption(t, c.urgent(t, "urgent", "cpu=1"), "n1", movable)
}
