package kube

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

// PriorityClasses are by name.
type PriorityClasses map[string]*schedulingv1.PriorityClass

// Default returns the class of the pods that name none, or nil. Of several global defaults,
// Kubernetes takes the one with the lowest value. Of those, berth takes the first by name.
func (classes PriorityClasses) Default() (lowest *schedulingv1.PriorityClass) {
	for _, class := range classes {
		if !class.GlobalDefault {
			continue
		}
		if lowest == nil || cmp.Or(cmp.Compare(class.Value, lowest.Value), cmp.Compare(class.Name, lowest.Name)) < 0 {
			lowest = class
		}
	}
	return lowest
}

// PreemptionPolicyOf returns a class's policy. One that states none preempts.
func PreemptionPolicyOf(class *schedulingv1.PriorityClass) corev1.PreemptionPolicy {
	return *cmp.Or(class.PreemptionPolicy, new(corev1.PreemptLowerPriority))
}
