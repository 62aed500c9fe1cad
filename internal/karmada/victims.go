package karmada

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
)

// limitEviction adds to a binding's declared protection what follows from how Karmada would evict it.
func (b *binding) limitEviction(p fleet.Protection) fleet.Protection {
	p.NeverEvict = p.NeverEvict || b.cannotBeEvicted()
	if b.goesWhole() {
		// The search for victims takes a gang from all its clusters at once. In a gang of the user's, it does so already.
		p.Gang, p.MinReplicas = cmp.Or(p.Gang, "job-"+cmp.Or(b.Metadata.UID, b.Metadata.Name)), nil
	}
	if slices.ContainsFunc(b.Status.AggregatedStatus, applyFailed) {
		p.MinReplicas = nil // Fewer replicas would not be applied either, while a deletion needs no apply.
	}
	return p
}

// cannotBeEvicted reports whether an eviction would free no room for the preemptor, or do lasting harm. Unlike
// an opt-out, that holds against any priority. An ignored binding would be placed again at once, unchecked.
func (b *binding) cannotBeEvicted() bool {
	return b.ignored() || b.keepsPodsWhenRemoved() || b.dispatchIsSuspended() || b.wouldRedoFinishedWork()
}

// goesWhole reports whether the binding must lose all its replicas or none.
//
// Karmada divides a Job's completions as it does its replicas, and a Job's completions are immutable.
// Say that one of 8 runs as 4 and 4. Without its first cluster, the second is to have all 8, and refuses.
func (b *binding) goesWhole() bool {
	return b.Spec.Resource.Kind == "Job" && b.workload.Placement.Division() != fleet.Duplicated
}

// clusterWithOldJob returns a cluster of a placement that still has the Work of a Divided Job which has lost all
// its replicas, or "". Karmada would update that Work instead of deleting it, and the cluster would refuse the new
// completions. The wait ends with the cluster's entry in the status, or when berth stops expecting the pods to leave.
func (w *watchedState) clusterWithOldJob(stored *binding, after []fleet.Assignment) string {
	if !stored.goesWhole() || len(stored.placed()) > 0 {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range after {
		if stored.entryOn(a.Target) != nil && w.usage[a.Target][stored.id()] != nil {
			return a.Target
		}
	}
	return ""
}

// wouldRedoFinishedWork reports whether the binding could only go together with a part that has finished, which would run again.
func (b *binding) wouldRedoFinishedWork() bool {
	return b.goesWhole() && slices.ContainsFunc(b.Spec.Clusters, func(c object.TargetCluster) bool { return b.statusOn(c.Name).finished })
}

// keepsPodsWhenRemoved reports whether the resource may stay on a cluster that is taken out of spec.clusters.
func (b *binding) keepsPodsWhenRemoved() bool {
	return b.Spec.PreserveResourcesOnDeletion || len(b.Spec.RequiredBy) > 0
}

// dispatchIsSuspended reports whether Karmada holds back changes from some cluster. A victim might then not shrink, or not come back.
func (b *binding) dispatchIsSuspended() bool {
	return b.Spec.Suspension.Dispatching || len(b.Spec.Suspension.DispatchingOnClusters.ClusterNames) > 0
}

// underGracefulEviction returns the clusters that a failover has taken out of spec.clusters, and where
// the pods run on until their replacements are healthy: for 10 minutes by default, or without end.
func (b *binding) underGracefulEviction() (assignments []fleet.Assignment) {
	if b == nil || b.workload.HasNoReplicas() {
		return nil
	}
	for _, task := range b.Spec.GracefulEvictionTasks {
		replicas := task.Replicas
		if b.Spec.InSets() {
			replicas = 1
		}
		if task.PurgeMode != "Directly" && replicas > 0 {
			assignments = append(assignments, fleet.Assignment{Target: task.FromCluster, Replicas: replicas})
		}
	}
	return assignments
}

// CanEvict implements [engine.Source]. It takes no lock of the watched state, since the committer calls it.
func (s *Source) CanEvict(t *fleet.Tenant) bool {
	r := t.Reservation
	if r != nil && (r.Advance || r.State == fleet.Nominated) {
		return true // These have no pods, and are only cancelled.
	}
	if t.Kind != object.KindBinding || r != nil && r.Write == nil {
		return false
	}
	if s.isSparedForNow(t) {
		s.timesSpared.Add(1)
		return false
	}
	b := s.origins.inForce(t.ID)
	return b == nil || t.Terminating || !b.cannotBeEvicted() && s.schedulers.couldComeBack(b)
}

// isSparedForNow reports whether a tenant is no victim for a reason that passes with no change to any
// report: a webhook has just denied its eviction, or the tenant may not have all its settings yet.
func (s *Source) isSparedForNow(t *fleet.Tenant) bool {
	_, denied := s.evictionDenied.Get(t.ID)
	if denied || !s.settingsKnown(t.ID) {
		return true
	}
	b := s.origins.inForce(t.ID)
	return b != nil && !t.Terminating && b.isMoreProtectedThan(t)
}

// isMoreProtectedThan reports whether a tenant lacks some of its binding's protection. Settings reach a snapshot a moment after they are known.
func (b *binding) isMoreProtectedThan(t *fleet.Tenant) bool {
	own := b.workload.Protection
	mayShrinkTooFar := own.MinReplicas != nil && (t.MinReplicas == nil || *t.MinReplicas < *own.MinReplicas)
	return own.NeverEvict && !t.NeverEvict || own.MinRuntimeSeconds > t.MinRuntimeSeconds || own.Gang != "" && t.Gang == "" || mayShrinkTooFar
}
