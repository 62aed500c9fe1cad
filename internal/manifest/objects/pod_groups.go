package objects

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
)

// podGroupKind describes the PodGroup of one API group, which has its minimum at a path of its own.
func podGroupKind(apiGroup, minimum string) kind {
	return kind{apiGroup, func(r *reader, d manifest.Document) error {
		root := documentField(d.JSON)
		meta := valueOf[metav1.ObjectMeta](root.at("metadata"))
		group := kube.PodGroup{Minimum: root.at(minimum).count(0), GoesWhole: root.at(kube.PodGroupGoesWholeField).exists()}
		if root.faults.first != nil {
			return root.faults.first
		}
		if err := r.registerNamespaced(d, &meta); err != nil {
			return err
		}
		if !root.at(minimum).exists() && !root.at("spec.schedulingPolicy.basic").exists() {
			r.warnings.add(unsizedGangs, d, "spec", fmt.Sprintf("PodGroup %q has no %s, so its pods make no gang", meta.Name, minimum))
		}
		group.Namespace, group.Name = meta.Namespace, meta.Name
		r.podGroups[kube.PodGroupID{APIGroup: apiGroup, NamespacedName: group.NamespacedName}] = group
		return nil
	}}
}

// podGroupOf returns the PodGroup that can make a bound pod a victim together with others. It is zero if there is none.
func (r *reader) podGroupOf(p *corev1.Pod) kube.PodGroup {
	if p.Spec.SchedulingGroup == nil {
		return kube.PodGroup{} // Only Kubernetes' own PodGroup has a disruption mode.
	}
	m, _ := kube.MembershipOf(p) // A key that cannot be read does not change the group.
	if m == nil {
		return kube.PodGroup{}
	}
	return r.podGroups[m.PodGroup]
}
