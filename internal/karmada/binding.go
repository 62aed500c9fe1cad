package karmada

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
)

const (
	// ignoreLabel, set to "true", lets a binding's writes pass. It is still charged.
	ignoreLabel = "berth.dev/ignore"
	// onPreemptionKey, a label or an annotation set to Park, suspends a victim rather than rescheduling it.
	onPreemptionKey = "berth.dev/on-preemption"
	park            = "Park"
	// parkedAnnotation names the preemptor of a victim that berth has suspended.
	parkedAnnotation = "berth.dev/parked-by"
	// clustersBeforeAnnotation is how many clusters a Duplicated victim had. It waits until it has as many again.
	clustersBeforeAnnotation = "berth.dev/clusters-before-preemption"
	fenceAnnotation          = "berth.dev/fenced"
)

// binding is a binding of either kind, as it was at one resourceVersion. It is immutable.
type binding struct {
	*object.Binding
	workload *fleet.Workload
}

func bindingOf(b *object.Binding) *binding {
	w, meta := b.Workload(), &b.Metadata
	w.Version, w.Claim = feed.Version(meta.ResourceVersion), meta.Labels[kube.ReservationLabel]
	w.Protection = kube.DeclaredProtection(meta.Labels, meta.Annotations)
	w.MaxRuntimeSeconds, _ = kube.DeclaredRuntime(meta.Labels, meta.Annotations)
	kept := &binding{b, w}
	w.Protection = kept.limitEviction(w.Protection)
	if w.Placement.Division() == fleet.Duplicated {
		w.MinReplicas = nil // it has all its replicas on a cluster, or none
	}
	return kept
}

func (b *binding) id() fleet.ID  { return b.workload.ID }
func (b *binding) ignored() bool { return b.Metadata.Labels[ignoreLabel] == "true" }

func (b *binding) suspended() bool {
	return b.Spec.Suspension.Scheduling != nil && *b.Spec.Suspension.Scheduling
}

func (b *binding) parks() bool {
	return cmp.Or(b.Metadata.Annotations[onPreemptionKey], b.Metadata.Labels[onPreemptionKey]) == park
}

func (b *binding) parked() bool {
	return b.suspended() && b.Metadata.Annotations[parkedAnnotation] != ""
}

// clustersBeforePreemption returns 0 unless the binding has lost clusters that it is to get back.
func (b *binding) clustersBeforePreemption() int {
	if b == nil {
		return 0
	}
	count, _ := strconv.Atoi(b.Metadata.Annotations[clustersBeforeAnnotation])
	return count
}

// schedulable reports whether the scheduler would place the binding, and berth would have a say.
func (b *binding) schedulable() bool {
	return b.managed() && !b.ignored() && !b.suspended() && b.Metadata.DeletionTimestamp.IsZero() && b.workload.Replicas > 0
}

// unscheduled reports whether the scheduler's last try failed.
func (b *binding) unscheduled() bool {
	return slices.ContainsFunc(b.Status.Conditions, func(c object.Condition) bool { return c.Type == "Scheduled" && c.Status == "False" })
}

// owner names the resource in a member cluster.
func (b *binding) owner() kube.Owner {
	r := b.Spec.Resource
	return kube.Owner{Namespace: cmp.Or(r.Namespace, b.Metadata.Namespace), Kind: r.Kind, Name: r.Name}
}

// placed returns the clusters where the binding has pods.
func (b *binding) placed() []fleet.Assignment {
	if b == nil || b.workload.HasNoReplicas() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.workload.Assigned), func(a fleet.Assignment) bool { return a.Replicas == 0 })
}

func (b *binding) placedAt() time.Time {
	if b.Status.LastScheduledTime.IsZero() {
		return b.Metadata.CreationTimestamp
	}
	return b.Status.LastScheduledTime
}

func replicasOn(assignments []fleet.Assignment, cluster string) int32 {
	if i := slices.IndexFunc(assignments, func(a fleet.Assignment) bool { return a.Target == cluster }); i >= 0 {
		return assignments[i].Replicas
	}
	return 0
}

// added returns the assignments of after that have more replicas than before.
func added(before, after []fleet.Assignment) []fleet.Assignment {
	return slices.DeleteFunc(slices.Clone(after), func(a fleet.Assignment) bool { return a.Replicas <= replicasOn(before, a.Target) })
}

// clustersFor writes assignments as spec.clusters.
func (b *binding) clustersFor(assignments []fleet.Assignment) []object.TargetCluster {
	clusters := make([]object.TargetCluster, len(assignments))
	for i, a := range assignments {
		clusters[i] = object.TargetCluster{Name: a.Target, Replicas: a.Replicas}
		if b.Spec.InSets() && len(b.Spec.Clusters) > 0 {
			clusters[i].Replicas, clusters[i].Components = b.Spec.Clusters[0].Replicas, b.Spec.Clusters[0].Components
		}
	}
	return clusters
}
