package karmada

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	healthy   = "Healthy"
	unhealthy = "Unhealthy"
)

// aggregateStatus copies what the members say of each workload into its binding.
func (d *driver) aggregateStatus(ctx context.Context) {
	d.mu.Lock()
	works := maps.Clone(d.works)
	d.mu.Unlock()
	for _, b := range d.bindings() {
		var statuses []ClusterStatus
		for _, cluster := range slices.Sorted(maps.Keys(d.members)) {
			key := workKeyOf(b, cluster)
			if work, found := works[key]; found {
				statuses = append(statuses, d.statusOf(key, work))
			}
		}
		_ = change(ctx, d.Dynamic.Resource(Bindings), b, func(b *Binding) {
			b.Status.AggregatedStatus = statuses
			if len(statuses) > 0 {
				meta.SetStatusCondition(&b.Status.Conditions, fullyApplied(statuses))
			}
		}, "status")
	}
}

func fullyApplied(statuses []ClusterStatus) metav1.Condition {
	if slices.ContainsFunc(statuses, func(s ClusterStatus) bool { return !s.Applied }) {
		return metav1.Condition{Type: "FullyApplied", Status: metav1.ConditionFalse, Reason: "FullyAppliedFailed", Message: "an apply failed"}
	}
	return metav1.Condition{Type: "FullyApplied", Status: metav1.ConditionTrue, Reason: "FullyAppliedSuccess", Message: "applied"}
}

// statusOf gives no status after a failed apply, even if an earlier one succeeded and its pods still run.
func (d *driver) statusOf(key workKey, work work) ClusterStatus {
	status := ClusterStatus{ClusterName: key.cluster, Applied: work.failure == nil, Health: "Unknown"}
	if work.failure != nil {
		status.AppliedMessage = work.failure.Error()
		return status
	}
	w := find(d.members[key.cluster].workloads(), func(w *workload) bool {
		return w.Namespace == key.namespace && w.Kind == key.kind && w.Name == key.name
	})
	if w == nil {
		return status
	}
	// Karmada calls any kind Healthy whose health it cannot judge, Jobs included.
	status.Status, status.Health = w.Status, healthy
	if w.Kind != "Deployment" {
		return status
	}

	// The two generations change the status before any pod does.
	status.Status.Conditions = nil
	status.Status.Generation = w.Generation
	status.Status.ResourceTemplateGeneration, _ = strconv.ParseInt(w.Annotations[templateGenerationAnnotation], 10, 64)
	if s := w.Status; s.ObservedGeneration != w.Generation || s.UpdatedReplicas < w.replicas() || s.AvailableReplicas < s.UpdatedReplicas {
		status.Health = unhealthy
	}
	return status
}
