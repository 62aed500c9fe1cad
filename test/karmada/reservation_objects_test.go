package karmada_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// reservation is a Reservation object of the default namespace.
type reservation struct {
	t    *testing.T
	p    *plane
	name string
}

// reserve stores a Reservation, whose spec is given as the fields of a YAML map, until the test ends.
func (p *plane) reserve(t *testing.T, name, spec string) reservation {
	t.Helper()
	object := karmada.ParseObject(t, fmt.Sprintf(`{apiVersion: berth.dev/v1alpha1, kind: Reservation, metadata: {name: %s}, spec: {%s}}`, name, spec))
	client := p.Reservations(metav1.NamespaceDefault)
	_, err := client.Create(t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	must(t, err)
	t.Cleanup(func() {
		named := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
		must(t, client.DeleteCollection(context.WithoutCancel(t.Context()), metav1.DeleteOptions{}, named))
	})
	return reservation{t, p, name}
}

// edit sends a merge patch for the spec.
func (r reservation) edit(spec string) {
	r.t.Helper()
	_, err := r.p.Reservations(metav1.NamespaceDefault).Patch(r.t.Context(), r.name, types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{})
	must(r.t, err)
}

func (r reservation) remove() {
	r.t.Helper()
	must(r.t, r.p.Reservations(metav1.NamespaceDefault).Delete(r.t.Context(), r.name, metav1.DeleteOptions{}))
}

// waitFor waits until check accepts the status of the current spec.
func (r reservation) waitFor(what string, check func(v1alpha1.ReservationStatus) bool) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		stored, err := r.p.Reservations(metav1.NamespaceDefault).Get(r.t.Context(), r.name, metav1.GetOptions{})
		must(r.t, err)
		status := karmada.Recode[v1alpha1.Reservation](stored).Status
		if status.ObservedGeneration != stored.GetGeneration() || !check(status) {
			return fmt.Errorf("%s is not %s: %s", r.name, what, karmada.Marshal(status))
		}
		return nil
	})
}

// waitReason waits for a reason of the Ready condition, and for slots on just these shares, such as "c1=5".
func (r reservation) waitReason(reason string, shares ...string) {
	r.t.Helper()
	r.waitFor(fmt.Sprint(reason, " on ", shares), func(status v1alpha1.ReservationStatus) bool {
		var got []string
		for _, a := range status.Assignments {
			got = append(got, fmt.Sprintf("%s=%d", a.Target, a.Replicas))
		}
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.Reason == reason && (ready.Status == metav1.ConditionTrue) == (reason == "Granted") &&
			(status.Phase == v1alpha1.PhasePending) == (len(shares) == 0) && slices.Equal(got, shares)
	})
}

func (r reservation) waitReady(shares ...string) {
	r.t.Helper()
	r.waitReason("Granted", shares...)
}

func (r reservation) waitClaimed(slots int32) {
	r.t.Helper()
	r.waitFor(fmt.Sprint("claimed ", slots, " times"), func(status v1alpha1.ReservationStatus) bool { return status.Claimed == slots })
}

func (r reservation) waitUsable(slots int32) {
	r.t.Helper()
	r.waitFor(fmt.Sprint("left with ", slots, " slots"), func(status v1alpha1.ReservationStatus) bool { return status.Slots == slots })
}

func (b *binding) claiming(name string) *binding {
	b.Labels["berth.dev/reservation"] = name
	return b
}

// limit stores a FederatedResourceQuota of so many CPU, or changes it, until the test ends. Only berth enforces it.
func (p *plane) limit(t *testing.T, cpu int) {
	t.Helper()
	quota := karmada.ParseObject(t, fmt.Sprintf(`{apiVersion: policy.karmada.io/v1alpha1, kind: FederatedResourceQuota,
  metadata: {namespace: default, name: team}, spec: {overall: {cpu: "%d"}}}`, cpu))
	_, err := p.Dynamic.Resource(karmada.Quotas).Namespace(quota.GetNamespace()).Apply(t.Context(), quota.GetName(), quota, metav1.ApplyOptions{FieldManager: "test"})
	must(t, err)
	t.Cleanup(func() { karmada.Delete(t, p.APIServer, quota) })
}
