package kube_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/test/internal/harness"
)

// trait changes a pod before it is created.
type trait func(*corev1.Pod)

func labeled(key, value string) trait {
	return func(p *corev1.Pod) { metav1.SetMetaDataLabel(&p.ObjectMeta, key, value) }
}

func annotated(key, value string) trait {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

func hostPort(p *corev1.Pod) {
	p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
}

func only(node string) trait {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node} }
}

func aged(age time.Duration) trait {
	return func(p *corev1.Pod) { p.Status.StartTime = new(metav1.NewTime(time.Now().Add(-age))) }
}

// running makes a pod of priority 0 that is Running and Ready: the Eviction API applies budgets only to those.
func (c *cluster) running(t *testing.T, node, name, request string, traits ...trait) *corev1.Pod {
	t.Helper()
	pod := harness.Pod(name, request)
	pod.Spec.NodeName = node
	for _, apply := range append([]trait{aged(time.Minute)}, traits...) {
		apply(pod)
	}
	stored := c.CreatePod(t, pod)
	stored.Status.Phase, stored.Status.StartTime = corev1.PodRunning, pod.Status.StartTime
	stored.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	stored, err := c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), stored, metav1.UpdateOptions{})
	must(t, err)
	return stored
}

const (
	urgentPriority = 100
	// patientClass has the priority of an urgent pod, and never preempts.
	patientClass = "patient"
)

func (c *cluster) urgent(t *testing.T, name, request string, traits ...trait) *corev1.Pod {
	t.Helper()
	pod := harness.Pod(name, request)
	pod.Spec.PriorityClassName = "urgent"
	for _, apply := range traits {
		apply(pod)
	}
	c.priorityClass(t, pod.Spec.PriorityClassName, urgentPriority)
	return c.createOnceAdmitted(t, pod)
}

// priorityClass makes a class, unless it exists, and returns its name.
func (c *cluster) priorityClass(t *testing.T, name string, value int32) string {
	t.Helper()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}
	if name == patientClass {
		class.PreemptionPolicy = new(corev1.PreemptNever)
	}
	if _, err := c.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		must(t, err)
	}
	return name
}

// createOnceAdmitted is for a pod of a new class, which admission learns of a moment later.
func (c *cluster) createOnceAdmitted(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	var stored *corev1.Pod
	harness.Eventually(t, func() (err error) {
		stored, err = c.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	})
	return stored
}

// budget covers the pods labeled app=name. No controller runs, so its status stays as it is set here.
func (c *cluster) budget(t *testing.T, name string, allowed int32) {
	t.Helper()
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	stored, err := budgets.Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(allowed)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	stored.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: stored.Generation, DisruptionsAllowed: allowed}
	_, err = budgets.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{})
	must(t, err)
}

// checkLeaving returns nil if just these pods are terminating. With no kubelet, they stay so.
func (c *cluster) checkLeaving(t *testing.T, want ...*corev1.Pod) error {
	t.Helper()
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	var leaving, wanted []string
	for i := range pods.Items {
		if pods.Items[i].DeletionTimestamp != nil {
			leaving = append(leaving, pods.Items[i].Name)
		}
	}
	for _, pod := range want {
		wanted = append(wanted, pod.Name)
	}
	if slices.Sort(wanted); !slices.Equal(leaving, wanted) {
		return fmt.Errorf("the terminating pods are %v, want %v", leaving, wanted)
	}
	return nil
}

func (c *cluster) waitLeaving(t *testing.T, want ...*corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func() error { return c.checkLeaving(t, want...) })
}

// wantPreemption checks that a pod gets a node at the cost of just these victims.
func (c *cluster) wantPreemption(t *testing.T, pod *corev1.Pod, node string, victims ...*corev1.Pod) {
	t.Helper()
	c.waitLeaving(t, victims...)
	for _, victim := range victims {
		c.RemovePod(t, victim)
	}
	if got := c.WaitBound(t, pod); got != node {
		t.Fatalf("pod %s is on %s, want %s", pod.Name, got, node)
	}
	must(t, c.checkLeaving(t))
}

// waitEvent waits until berth has recorded exactly one Event of a reason on a pod, and that has the text.
func (c *cluster) waitEvent(t *testing.T, pod *corev1.Pod, reason, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		events, err := c.Client.CoreV1().Events(pod.Namespace).List(t.Context(), metav1.ListOptions{
			FieldSelector: "source=berth,reason=" + reason + ",involvedObject.uid=" + string(pod.UID),
		})
		must(t, err)
		if len(events.Items) != 1 || !strings.Contains(events.Items[0].Message, text) {
			return fmt.Errorf("the Events of %s are %+v, want %s: %s", pod.Name, events.Items, reason, text)
		}
		return nil
	})
}

// preempt calls the verb with victims on their nodes, and returns the UIDs in the answer.
func (b *berth) preempt(t *testing.T, pod *corev1.Pod, victims ...*corev1.Pod) map[string][]string {
	t.Helper()
	args := extenderv1.ExtenderPreemptionArgs{Pod: pod, NodeNameToVictims: map[string]*extenderv1.Victims{}}
	for _, victim := range victims {
		node := victim.Spec.NodeName
		if args.NodeNameToVictims[node] == nil {
			args.NodeNameToVictims[node] = &extenderv1.Victims{}
		}
		args.NodeNameToVictims[node].Pods = append(args.NodeNameToVictims[node].Pods, victim)
	}
	var result extenderv1.ExtenderPreemptionResult
	b.Call(t, http.MethodPost, "/extender/preempt", args).Want(t, http.StatusOK).Decode(t, &result)
	answer := map[string][]string{}
	for node, chosen := range result.NodeNameToMetaVictims {
		answer[node] = []string{}
		for _, p := range chosen.Pods {
			answer[node] = append(answer[node], p.UID)
		}
	}
	return answer
}

// reserveAbove holds room at a priority that no pod of these tests can preempt.
func (b *berth) reserveAbove(t *testing.T, name, request, node string) {
	t.Helper()
	s := slotsFor(name, 1, request, node)
	s.Workload.Priority = 10 * urgentPriority
	b.reserve(t, s)
}

func (c *cluster) waitUnschedulable(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func() error {
		if _, is := unschedulable(c.GetPod(t, pod)); !is {
			return fmt.Errorf("the scheduler has not given up pod %s", pod.Name)
		}
		return nil
	})
}
