package karmada

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth/berth/internal/kube"
)

// A binding says neither how long its workload runs nor how long its pods take to stop. For Kubernetes'
// own kinds, berth reads both from the workload's spec. Of any other kind it knows only the metadata.

// podSpecPaths says where the kinds that are read whole have their pod's spec.
var podSpecPaths = map[schema.GroupKind][]string{
	{Group: "apps", Kind: "Deployment"}:  {"spec", "template", "spec"},
	{Group: "apps", Kind: "StatefulSet"}: {"spec", "template", "spec"},
	{Group: "apps", Kind: "ReplicaSet"}:  {"spec", "template", "spec"},
	{Group: "batch", Kind: "Job"}:        {"spec", "template", "spec"},
	{Kind: "Pod"}:                        {"spec"},
}

// timing is what a workload's spec says about its end.
type timing struct {
	// known is false where the spec has not been read.
	known bool
	// deadlineSeconds is a Job's or a Pod's activeDeadlineSeconds, or 0.
	deadlineSeconds, graceSeconds int32
}

// declarationWithTiming is [declarationOf] for a workload of a kind in podSpecPaths.
func declarationWithTiming(kind schema.GroupKind, workload *unstructured.Unstructured) declaration {
	d := declarationOf(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: workload.GetNamespace(), Name: workload.GetName(), Labels: workload.GetLabels(), Annotations: workload.GetAnnotations(),
	}})
	// A deadline in a template says nothing of the workload, since its controller replaces the pod.
	deadline, _, _ := unstructured.NestedInt64(workload.Object, "spec", "activeDeadlineSeconds")
	grace, found, _ := unstructured.NestedInt64(workload.Object, slices.Concat(podSpecPaths[kind], []string{"terminationGracePeriodSeconds"})...)
	if !found {
		grace = corev1.DefaultTerminationGracePeriodSeconds
	}
	d.settings.timing = timing{known: true, deadlineSeconds: kube.SecondsOf(&deadline), graceSeconds: kube.SecondsOf(&grace)}
	return d
}

// timed returns the binding with its workload's deadline and grace period. The room of pods that have
// stopped is of use only once a summary shows it, so the wait for that counts as part of the grace period.
func (b *binding) timed(t timing) *binding {
	if b.workload.HasNoReplicas() {
		return b
	}
	t = cmp.Or(t, timing{graceSeconds: corev1.DefaultTerminationGracePeriodSeconds})
	w := *b.workload
	w.MaxRuntimeSeconds = kube.ShorterRuntime(w.MaxRuntimeSeconds, t.deadlineSeconds)
	w.GraceSeconds = kube.SecondsOf(new(int64(t.graceSeconds) + int64(summaryPeriod/time.Second)))
	return &binding{b.Binding, &w}
}

// startedAt returns from when the pods' runtime counts. A Job's deadline starts again when it is resumed.
func (u *bindingUsage) startedAt() time.Time {
	placedAt := u.binding.placedAt()
	if u.binding.workload.MaxRuntimeSeconds > 0 && u.resumedAt.After(placedAt) {
		return u.resumedAt.UTC()
	}
	return placedAt.UTC()
}

func (s *Source) warnOfInvalidRuntime(b *binding) {
	_, fault := kube.DeclaredRuntime(b.Metadata.Labels, b.Metadata.Annotations)
	if fault != nil && !b.workload.HasNoReplicas() {
		s.warn(b, "InvalidRuntime", fault.Error()+". It is ignored")
	}
}
