package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// conflicts are the ways, other than room, in which a pod can keep another off its node.
type conflicts uint8

const (
	hostPorts conflicts = 1 << iota
	// volumes are those that are attached, counted or exclusive.
	volumes
	resourceClaims
	hasAntiAffinity
)

func conflictsOf(p *corev1.Pod) (t conflicts) {
	for _, containers := range [][]corev1.Container{p.Spec.InitContainers, p.Spec.Containers} {
		for i := range containers {
			if slices.ContainsFunc(containers[i].Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 }) {
				t |= hostPorts
			}
		}
	}
	if slices.ContainsFunc(p.Spec.Volumes, canConflict) {
		t |= volumes
	}
	if len(p.Spec.ResourceClaims) > 0 {
		t |= resourceClaims
	}
	if a := p.Spec.Affinity; a != nil && a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		t |= hasAntiAffinity
	}
	return t
}

// canConflict lists the harmless kinds of volume, so that a new kind counts as one that can.
func canConflict(v corev1.Volume) bool {
	return v.ConfigMap == nil && v.Secret == nil && v.Projected == nil && v.DownwardAPI == nil &&
		v.EmptyDir == nil && v.HostPath == nil && v.Image == nil && v.NFS == nil
}

// podConstraints are what a pending pod requires of other pods. Only the scheduler
// enforces them, so berth errs toward seeing a constraint where there is none.
type podConstraints struct {
	conflicts conflicts
	// affinity selects the pods that it must be near, and antiAffinity those that can keep it away, by a spread too.
	affinity, antiAffinity []podSelector
}

type podSelector struct {
	labels labels.Selector
	// namespaces is nil for any.
	namespaces []string
}

func constraintsOf(p *corev1.Pod, namespace string) *podConstraints {
	t, own := &podConstraints{conflicts: conflictsOf(p)}, []string{namespace}
	selectors := func(terms []corev1.PodAffinityTerm) (all []podSelector) {
		for _, term := range terms {
			s := podSelector{selectorOf(term.LabelSelector), term.Namespaces}
			if term.NamespaceSelector != nil {
				s.namespaces = nil // berth does not watch the labels of namespaces
			} else if len(term.Namespaces) == 0 {
				s.namespaces = own
			}
			all = append(all, s)
		}
		return all
	}
	if a := p.Spec.Affinity; a != nil && a.PodAffinity != nil {
		t.affinity = selectors(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if a := p.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		t.antiAffinity = selectors(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, spread := range p.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			t.antiAffinity = append(t.antiAffinity, podSelector{selectorOf(spread.LabelSelector), own})
		}
	}
	return t
}

func selects(selectors []podSelector, p *pod) bool {
	return slices.ContainsFunc(selectors, func(s podSelector) bool {
		return (s.namespaces == nil || slices.Contains(s.namespaces, p.running.Namespace)) && (p.specUnknown || s.labels.Matches(p.labels))
	})
}

// mayConflict reports whether a pod may be in the way for something other than room.
func (t *podConstraints) mayConflict(p *pod) bool {
	if p.specUnknown {
		return t.conflicts != 0 || selects(t.antiAffinity, p)
	}
	return (t.conflicts|hasAntiAffinity)&p.conflicts != 0 || selects(t.antiAffinity, p)
}
