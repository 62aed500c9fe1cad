package objects

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/manifest"
)

const kindFederatedQuota = "FederatedResourceQuota"

func (r *reader) addFederatedQuota(d manifest.Document) error {
	root := documentField(d.JSON)
	meta := valueOf[metav1.ObjectMeta](root.at("metadata"))
	hard := valueOf[corev1.ResourceList](root.at("spec.overall"))
	used := valueOf[corev1.ResourceList](root.at("status.overallUsed"))
	isDivided := len(root.at("spec.staticAssignments").items()) > 0
	if !root.at("spec.overall").exists() && !isDivided {
		root.at("spec.overall").fail("is required")
	}
	if root.faults.first != nil {
		return root.faults.first
	}
	if err := r.registerNamespaced(d, &meta); err != nil {
		return err
	}
	if isDivided {
		text := fmt.Sprintf("the static assignments of %s %q are not applied, and only its overall limits are", d.Kind, meta.Name)
		r.warnings.add(unappliedQuotas, d, "spec.staticAssignments", text)
	}
	delete(hard, corev1.ResourcePods) // Karmada does not count pods.
	r.quotas[meta.Namespace] = append(r.quotas[meta.Namespace], newQuota(d.Kind+" "+meta.Name, hard, used))
	return nil
}

// federatedChargesOf returns what each replica of a binding or a reservation counts against the federated quotas of its namespace.
func (r *reader) federatedChargesOf(w *fleet.Workload) (charges []charge) {
	if w.Kind == object.KindClusterBinding {
		return nil
	}
	requests := engine.RequestsOf(w)
	for _, q := range r.quotas[w.Namespace] {
		if q.isFederated() {
			charges = append(charges, charge{q, q.limited(requests)})
		}
	}
	return charges
}

// addPendingBinding adds a binding that waits, with what it counts against quotas.
func (r *reader) addPendingBinding(d manifest.Document, p Pending) {
	p.charges = r.federatedChargesOf(p.Workload)
	r.Pending = append(r.Pending, p)
	quotas := r.quotas[p.Workload.Namespace]
	if i := slices.IndexFunc(quotas, func(q *resourceQuota) bool { return !q.isFederated() }); i >= 0 {
		text := fmt.Sprintf("%s limits pods within one cluster, so it is not applied to %s; a %s would be", quotas[i].name, p.Workload.ID, kindFederatedQuota)
		r.warnings.add(unappliedQuotas, d, "", text)
	}
}

// warnOfFederatedQuotas is for pods that no binding stands for.
func (r *reader) warnOfFederatedQuotas(d manifest.Document, p *corev1.Pod) {
	quotas := r.quotas[p.Namespace]
	if i := slices.IndexFunc(quotas, (*resourceQuota).isFederated); i >= 0 {
		text := fmt.Sprintf("%s limits bindings, so it is not applied to %s %q, which no policy in the files propagates", quotas[i].name, d.Kind, p.Name)
		r.warnings.add(unappliedQuotas, d, "", text)
	}
}

// DependsOnPlacement reports whether only the placement tells how much quota a workload takes.
// A binding of 4 replicas that is duplicated on 3 clusters takes that of 12.
func (p Pending) DependsOnPlacement() bool { return p.Subject.Binding != nil && len(p.charges) > 0 }

// PlacedOn returns a copy to give to [Admit] and [Charge] once the placement is known.
func (p Pending) PlacedOn(assignments []fleet.Assignment) Pending {
	if !p.DependsOnPlacement() {
		return p
	}
	return p.withReplicas(replicasIn(assignments))
}

func replicasIn(assignments []fleet.Assignment) (replicas int32) {
	for _, a := range assignments {
		replicas += a.Replicas
	}
	return replicas
}
