package controlplane_test

import (
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/karmada"
)

// is checks the workload's binding.
func (w *workload) is(what string, check func(*karmada.Binding) bool) func() error {
	return func() error {
		stored, err := w.s.fleet.Dynamic.Resource(karmada.Bindings).Namespace(w.Namespace).Get(w.s.Context(), w.bindingName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if b := karmada.Recode[karmada.Binding](stored); !check(b) {
			return fmt.Errorf("%s is not %s: it is on %v, with %+v", w.Name, what, b.Shares(), b.Scheduled())
		}
		return nil
	}
}

func (w *workload) bindingName() string { return karmada.BindingName(w.Kind, w.Name) }

// placed checks the number of replicas in spec.clusters.
func (w *workload) placed(replicas int) func() error {
	return w.is(fmt.Sprint("placed with ", replicas), func(b *karmada.Binding) bool { return karmada.Total(b.Spec.Clusters) == replicas })
}

// refused checks that the scheduler's last try failed.
func (w *workload) refused() error {
	return w.is("refused", func(b *karmada.Binding) bool { return b.Scheduled().Status == metav1.ConditionFalse })()
}

// reports checks the health that a cluster gives the workload.
func (w *workload) reports(c *cluster, health string) func() error {
	return w.is(health, func(b *karmada.Binding) bool { return b.StatusOn(c.Name).Health == health })
}

// runningPods returns the pods that run and are not terminating, on all the scenario's clusters.
func (w *workload) runningPods() (uids []types.UID) {
	for _, c := range w.s.clusters {
		for _, pod := range w.podsOn(c) {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				uids = append(uids, pod.UID)
			}
		}
	}
	slices.Sort(uids)
	return uids
}

// runs checks the number of running pods.
func (w *workload) runs(pods int) func() error {
	return func() error {
		if got := len(w.runningPods()); got != pods {
			return fmt.Errorf("%s runs %d pods, want %d", w.Name, got, pods)
		}
		return nil
	}
}

// undisturbed checks that the very pods that run now still do, and that berth has evicted none.
func (w *workload) undisturbed() func() error {
	before := w.runningPods()
	return func() error {
		if now := w.runningPods(); !slices.Equal(now, before) {
			return fmt.Errorf("%s runs the pods %v, and before ran %v", w.Name, now, before)
		}
		if w.evictions() > 0 {
			return fmt.Errorf("%s was evicted", w.Name)
		}
		return nil
	}
}

// evictions counts the workload's Preempted Events.
func (w *workload) evictions() int {
	selector := metav1.ListOptions{FieldSelector: "reason=Preempted,involvedObject.name=" + w.bindingName()}
	events, err := w.s.fleet.Client.CoreV1().Events(w.Namespace).List(w.s.Context(), selector)
	must(w.s, err)
	return len(events.Items)
}

// holdsNothing checks that berth has neither a hold nor a nomination for the workload.
func (w *workload) holdsNothing() error {
	var list struct {
		Items []struct{ Namespace, Name, State string }
	}
	w.s.fleet.berth.Call(w.s, http.MethodGet, "/v1/reservations", nil).Want(w.s, http.StatusOK).Decode(w.s, &list)
	for _, r := range list.Items {
		if r.Namespace == w.Namespace && r.Name == w.bindingName() {
			return fmt.Errorf("%s has a reservation that is %s", w.Name, r.State)
		}
	}
	return nil
}
