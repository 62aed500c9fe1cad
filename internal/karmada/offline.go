package karmada

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
)

// Standing is where a binding stands, as far as the object alone can tell.
type Standing struct {
	Workload *fleet.Workload
	// Running are its pods, by cluster.
	Running map[string][]*fleet.Running
	// Pending says that the scheduler has yet to place it, or to place it again.
	Pending bool
	// Suspended says that it has no clusters, and would be pending if its scheduling were not suspended.
	Suspended bool
	// Binding is the object with the settings that it inherits.
	Binding *object.Binding
}

// Declarations are the berth.dev/ settings of the workloads and policies in some files. They go by
// kind without its group, since a hand-written object may leave its apiVersion out.
type Declarations map[kube.Owner]settings

// Add notes an object's settings, if it has any.
func (d Declarations) Add(kind string, meta object.Metadata) {
	if declared := settingsIn(meta.Labels, meta.Annotations); !declared.none() {
		d[declarationKey(kind, meta.Namespace, meta.Name)] = declared
	}
}

func declarationKey(kind, namespace, name string) kube.Owner {
	return kube.Owner{Namespace: cmp.Or(namespace, corev1.NamespaceDefault), Kind: kind, Name: name}
}

// StandingOf translates a binding that comes from a file rather than a watch.
func StandingOf(stored *object.Binding, declared Declarations) Standing {
	b := bindingOf(stored)
	owner := b.owner()
	inherited := declared[declarationKey(owner.Kind, owner.Namespace, owner.Name)]
	if policy, found := b.policy(); found {
		inherited = inherited.over(declared[declarationKey(policy.kind.Kind, policy.name.Namespace, policy.name.Name)])
	}
	b = b.inheriting(inherited)
	standing := Standing{Workload: b.workload, Running: map[string][]*fleet.Running{}, Pending: b.pending(), Binding: b.Binding}
	standing.Suspended = b.suspended() && len(b.workload.Assigned) == 0
	for _, a := range b.placed() {
		pods := a.Base
		if pods == nil {
			pods = b.workload.Shares(a.Replicas)
		}
		for _, share := range b.statusOn(a.Target).stillNeeded(pods) {
			standing.Running[a.Target] = append(standing.Running[a.Target], (&bindingUsage{binding: b}).entry(share.Replicas, share.Cost))
		}
	}
	for _, a := range b.underGracefulEviction() {
		usage := bindingUsage{binding: b, draining: b.statusOn(a.Target).stillNeeded(b.workload.Shares(a.Replicas))}
		for _, share := range usage.draining {
			standing.Running[a.Target] = append(standing.Running[a.Target], usage.entry(share.Replicas, share.Cost))
		}
	}
	return standing
}

func (b *binding) pending() bool {
	w := b.workload
	switch {
	case b.suspended() || !b.Metadata.DeletionTimestamp.IsZero() || w.Replicas == 0 && !w.HasNoReplicas():
		return false
	case len(w.Assigned) == 0 || b.unscheduled() || w.Rescheduling.TriggeredAt.After(w.Rescheduling.LastScheduled):
		return true
	case w.Placement.Division() == fleet.Duplicated:
		return slices.ContainsFunc(w.Assigned, func(a fleet.Assignment) bool { return a.Replicas != w.Replicas })
	}
	var placed int64
	for _, a := range w.Assigned {
		placed += int64(a.Replicas)
	}
	return placed != int64(w.Replicas)
}
