package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The API groups that have a PodGroup.
const (
	kubernetesGroups   = "scheduling.k8s.io"
	coschedulingGroups = "scheduling.x-k8s.io"
)

var podGroupResources = []schema.GroupVersionResource{
	{Group: kubernetesGroups, Version: "v1beta1", Resource: "podgroups"},
	{Group: kubernetesGroups, Version: "v1alpha2", Resource: "podgroups"},
	{Group: coschedulingGroups, Version: "v1alpha1", Resource: "podgroups"},
}

// PodGroupMinimumFields has, by API group, the field in which a PodGroup says how many pods start together.
var PodGroupMinimumFields = map[string]string{
	kubernetesGroups:   "spec.schedulingPolicy.gang.minCount",
	coschedulingGroups: "spec.minMember",
}

// PodGroupGoesWholeField is the field that a PodGroup has if its pods are victims together or not at all.
const PodGroupGoesWholeField = "spec.disruptionMode.all"

// PodGroupID names a PodGroup of Kubernetes or of the coscheduling plugin.
type PodGroupID struct {
	APIGroup string
	types.NamespacedName
}

// PodGroup is what berth keeps of a PodGroup.
type PodGroup struct {
	types.NamespacedName
	// Minimum is 0 where its pods need not start together.
	Minimum int32
	// GoesWhole says that its pods are victims together or not at all.
	GoesWhole bool
}

func podGroupFrom(u *unstructured.Unstructured) PodGroup {
	group := PodGroup{NamespacedName: types.NamespacedName{Namespace: u.GetNamespace(), Name: u.GetName()}}
	// A field that is missing, or of another type in some version, reads as not set.
	for _, field := range PodGroupMinimumFields {
		minimum, _, _ := unstructured.NestedInt64(u.Object, strings.Split(field, ".")...)
		group.Minimum = max(group.Minimum, int32(minimum))
	}
	_, group.GoesWhole, _ = unstructured.NestedMap(u.Object, strings.Split(PodGroupGoesWholeField, ".")...)
	return group
}

// VictimGang returns the name of the pods that one of the group's pods is evicted with, or nothing.
// ownGang is the gang that the pod names itself, which comes first.
func (g PodGroup) VictimGang(ownGang string) string {
	if g.GoesWhole && ownGang == "" {
		return "PodGroup " + g.Name
	}
	return ownGang
}

// podGroupOf returns the PodGroup that a pod names. The name is empty if it names none.
func podGroupOf(p *corev1.Pod, namespace string) PodGroupID {
	if group := p.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return PodGroupID{kubernetesGroups, types.NamespacedName{Namespace: namespace, Name: *group.PodGroupName}}
	}
	return PodGroupID{coschedulingGroups, types.NamespacedName{Namespace: namespace, Name: p.Labels[coschedulingLabel]}}
}
