package objects

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
)

// podGroup is a PodGroup of Kubernetes or of the coscheduling plugin.
type podGroup struct {
	// minimum is 0 where its pods need not start together.
	minimum int32
	// goesWhole says that its pods are victims together or not at all.
	goesWhole bool
}

// podGroupKind describes the PodGroup of one API group, which has its minimum at a path of its own.
func podGroupKind(apiGroup, minimum string) kind {
	return kind{apiGroup, func(r *reader, d manifest.Document) error {
		root := documentField(d.JSON)
		meta := valueOf[metav1.ObjectMeta](root.at("metadata"))
		group := podGroup{minimum: root.at(minimum).count(0), goesWhole: root.at("spec.disruptionMode.all").exists()}
		if root.faults.first != nil {
			return root.faults.first
		}
		if err := r.registerNamespaced(d, &meta); err != nil {
			return err
		}
		if !root.at(minimum).exists() && !root.at("spec.schedulingPolicy.basic").exists() {
			r.warnings.add(unsizedGangs, d, "spec", fmt.Sprintf("PodGroup %q has no %s, so its pods make no gang", meta.Name, minimum))
		}
		r.podGroups[kube.PodGroupName{APIGroup: apiGroup, Namespace: meta.Namespace, Name: meta.Name}] = group
		return nil
	}}
}

// victimGroupOf names the PodGroup that a pod is evicted with, or is empty.
func (r *reader) victimGroupOf(p *corev1.Pod) string {
	if p.Spec.SchedulingGroup == nil {
		return "" // Only Kubernetes' own PodGroup has a disruption mode.
	}
	m, _ := kube.MembershipOf(p) // A key that cannot be read does not change the group.
	if m == nil || !r.podGroups[m.PodGroup].goesWhole {
		return ""
	}
	return "PodGroup " + m.PodGroup.Name
}
