package kube_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/test/internal/harness"
)

// resetReservations also removes what makes pods, and what limits them.
func (c *liveCluster) resetReservations(t *testing.T) {
	t.Helper()
	ctx, all, namespace := t.Context(), metav1.ListOptions{}, metav1.NamespaceDefault
	background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	must(t, c.Reservations(namespace).DeleteCollection(ctx, background, all))
	must(t, c.Client.AppsV1().Deployments(namespace).DeleteCollection(ctx, background, all))
	must(t, c.Client.AppsV1().ReplicaSets(namespace).DeleteCollection(ctx, background, all))
	must(t, c.Client.AppsV1().DaemonSets(namespace).DeleteCollection(ctx, background, all))
	must(t, c.Client.CoreV1().ResourceQuotas(namespace).DeleteCollection(ctx, background, all))
	c.reset(t)
	must(t, c.Client.CoreV1().Events(namespace).DeleteCollection(ctx, background, all))
}

// applyReservation creates or changes a Reservation. Its name may start with "namespace/", and its spec is the inside of a YAML mapping.
func (c *liveCluster) applyReservation(t *testing.T, name, spec string) {
	t.Helper()
	namespace, name := splitName(name)
	object := fmt.Sprintf("{apiVersion: berth.dev/v1alpha1, kind: Reservation, metadata: {name: %s}, spec: {%s}}", name, spec)
	_, err := c.Reservations(namespace).Patch(t.Context(), name, types.ApplyPatchType, []byte("---\n"+object),
		metav1.PatchOptions{FieldManager: "test", FieldValidation: metav1.FieldValidationStrict})
	must(t, err)
}

func splitName(full string) (namespace, name string) {
	if namespace, name, found := strings.Cut(full, "/"); found {
		return namespace, name
	}
	return metav1.NamespaceDefault, full
}

func gpuSlots(replicas, gpus int) string {
	return fmt.Sprintf("replicas: %d, requests: {%s: %d}", replicas, gpu, gpus)
}

func (c *liveCluster) deleteReservation(t *testing.T, name string) {
	t.Helper()
	must(t, c.Reservations(metav1.NamespaceDefault).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func (c *liveCluster) getReservation(t *testing.T, name string) (r v1alpha1.Reservation) {
	t.Helper()
	namespace, name := splitName(name)
	object, err := c.Reservations(namespace).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &r))
	return r
}

// summaryOf gives a text such as "Active Granted claimed=1 idle=2 on=n1:2,n2:1; lent=0; It has all its slots".
func summaryOf(r *v1alpha1.Reservation) string {
	ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.ObservedGeneration != r.Generation {
		return "unanswered"
	}
	var places []string
	for _, a := range r.Status.Assignments {
		places = append(places, fmt.Sprintf("%s:%d", a.Target, a.Replicas))
	}
	return fmt.Sprintf("%s %s claimed=%d idle=%d on=%s; lent=%d; %s",
		r.Status.Phase, ready.Reason, r.Status.Claimed, r.Status.Idle, strings.Join(places, ","), r.Status.Lent, ready.Message)
}

// waitReservation waits until the summary of a Reservation's status has all the parts.
func (c *liveCluster) waitReservation(t *testing.T, name string, parts ...string) (r v1alpha1.Reservation) {
	t.Helper()
	harness.Eventually(t, func() error {
		r = c.getReservation(t, name)
		summary := summaryOf(&r)
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(summary, part) }) {
			return fmt.Errorf("reservation %s is %q, want %q", name, summary, parts)
		}
		return nil
	})
	return r
}

// waitNotice waits for an Event about a reservation, however that was made.
func (c *liveCluster) waitNotice(t *testing.T, name, reason, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		events, err := c.Client.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{
			FieldSelector: "source=berth,involvedObject.kind=Reservation,involvedObject.name=" + name,
		})
		must(t, err)
		var told []string
		for _, event := range events.Items {
			if event.Reason == reason && strings.Contains(event.Message, text) {
				return nil
			}
			told = append(told, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("the Events of reservation %s are %q, want %s: %s", name, told, reason, text)
	})
}

func claiming(reservation string) trait { return labeled("berth.dev/reservation", reservation) }

func boundTo(node string) trait { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func templateOf(app, request string, traits []trait) corev1.PodTemplateSpec {
	pod := harness.Pod("", request)
	for _, apply := range append(traits, labeled("app", app)) {
		apply(pod)
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
}

func selectorOf(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func (c *liveCluster) deployment(t *testing.T, name string, replicas int32, request string, traits ...trait) {
	t.Helper()
	_, err := c.Client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selectorOf(name), Template: templateOf(name, request, traits)},
	}, metav1.CreateOptions{})
	must(t, err)
}

// roll starts a rolling update, whose pods have the label revision.
func (c *liveCluster) roll(t *testing.T, deployment string, revision int) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"labels": {"revision": "%d"}}}}}`, revision)
	_, err := c.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(t.Context(), deployment, types.MergePatchType, patch, metav1.PatchOptions{})
	must(t, err)
}

// waitRunning waits until a selector picks so many pods that are bound and not leaving, and returns them.
func (c *liveCluster) waitRunning(t *testing.T, selector string, want int) (running []*corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func() error {
		pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
		must(t, err)
		running = nil
		for i, pod := range pods.Items {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				running = append(running, &pods.Items[i])
			}
		}
		if len(running) != want {
			return fmt.Errorf("%d of the %d pods with %s run, want %d", len(running), len(pods.Items), selector, want)
		}
		return nil
	})
	return running
}

func (c *liveCluster) patchNode(t *testing.T, name, patch string) {
	t.Helper()
	if _, err := c.Client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}); !apierrors.IsNotFound(err) {
		must(t, err)
	}
}

func (c *liveCluster) setCordoned(t *testing.T, node string, cordoned bool) {
	t.Helper()
	c.patchNode(t, node, fmt.Sprintf(`{"spec": {"unschedulable": %t}}`, cordoned))
}

func (c *liveCluster) deleteNode(t *testing.T, node string) {
	t.Helper()
	must(t, c.Client.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
}

// quota limits the GPUs of the default namespace, within a priority class if one is given. It waits until the quota is in force.
func (c *liveCluster) quota(t *testing.T, name string, gpus int, classes ...string) {
	t.Helper()
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ResourceQuotaSpec{Hard: harness.Resources(fmt.Sprintf("requests.%s=%d", gpu, gpus))},
	}
	if len(classes) > 0 {
		quota.Spec.ScopeSelector = &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
			{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: classes},
		}}
	}
	quotas := c.Client.CoreV1().ResourceQuotas(metav1.NamespaceDefault)
	_, err := quotas.Create(t.Context(), quota, metav1.CreateOptions{})
	must(t, err)
	harness.Eventually(t, func() error {
		stored, err := quotas.Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && len(stored.Status.Used) == 0 {
			return fmt.Errorf("quota %s has no status", name)
		}
		return err
	})
}

// waitEvents waits until berth has recorded exactly so many Events of a reason in the default namespace.
func (c *liveCluster) waitEvents(t *testing.T, reason string, want int) {
	t.Helper()
	harness.Eventually(t, func() error {
		events, err := c.Client.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{FieldSelector: "source=berth,reason=" + reason})
		if err == nil && len(events.Items) != want {
			return fmt.Errorf("there are %d %s Events, want %d: %v", len(events.Items), reason, want, events.Items)
		}
		return err
	})
}

func stoppingIn(seconds int64) trait {
	return func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = &seconds }
}
