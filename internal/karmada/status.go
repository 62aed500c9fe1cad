package karmada

import (
	"slices"

	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
)

// clusterStatus is what a cluster's entry in status.aggregatedStatus proves about a binding's pods.
// The zero value proves nothing.
type clusterStatus struct {
	// text is the entry as it stands, to tell a new one from an old one.
	text string
	// generation is that of the object on the cluster, or 0 if the entry does not say.
	generation int64
	// mayPredateTemplate says that the pods in created may be those of the template before that generation.
	mayPredateTemplate bool
	// applyFailed says that Karmada could not write the object. It then reports nothing else, whatever runs there.
	applyFailed bool

	// created counts the pods of the current template that exist. allCreated says that all do, without a count.
	created    int64
	allCreated bool
	// succeeded and failed count the pods of a Job that have ended.
	succeeded, failed int64
	// suspended says that there are no pods, and that all may be back at any moment without a new placement.
	suspended bool
	// finished says that no more pods will start.
	finished bool
}

// entryOn returns a cluster's entry in the status, or nil.
func (b *binding) entryOn(cluster string) *object.ClusterStatus {
	if b == nil {
		return nil
	}
	i := slices.IndexFunc(b.Status.AggregatedStatus, func(s object.ClusterStatus) bool { return s.ClusterName == cluster })
	if i < 0 {
		return nil
	}
	return &b.Status.AggregatedStatus[i]
}

func textOf(entry *object.ClusterStatus) string {
	if entry == nil {
		return ""
	}
	return entry.Health + string(entry.Status)
}

func applyFailed(entry object.ClusterStatus) bool {
	return !entry.Applied && entry.AppliedMessage != ""
}

func (b *binding) statusOn(cluster string) clusterStatus {
	entry := b.entryOn(cluster)
	if entry == nil {
		return clusterStatus{}
	}
	if applyFailed(*entry) {
		return clusterStatus{applyFailed: true}
	}
	fields, err := openapi.DecodeKubernetes[statusFields](entry.Status)
	if err != nil {
		fields = &statusFields{} // There is no status, or one of another shape.
	}
	healthy := entry.Health == "Healthy"
	status := statusReaderFor(b.Spec.Resource)(fields, healthy)
	status.text, status.generation = textOf(entry), fields.Generation
	switch {
	case fields.ObservedGeneration == nil:
		status.mayPredateTemplate = fields.Generation > 0 && !healthy
	case *fields.ObservedGeneration < fields.Generation:
		status.created, status.allCreated = 0, false // Its controller has yet to act on the change.
	}
	return status
}

// stillNeeded returns how many of the pods that are placed on the cluster run, or may yet start.
//
// A binding does not say how many completions a Job needs, so the Job's own counts have to. Its
// controller replaces a pod that succeeds at once, if there is work left, and one that fails after a
// delay. So a Job of 12 pods with 11 succeeded and 1 active needs 1, and one with 30 succeeded and 12
// active needs 12. With 30 succeeded, 10 active and 2 failed, it needs 12 too.
func (s clusterStatus) stillNeeded(placed shares) shares {
	switch {
	case s.finished:
		return nil
	case s.succeeded <= 0 || s.suspended || len(placed) != 1:
		return placed
	}
	needed := slices.Clone(placed)
	needed[0].Replicas = min(placed[0].Replicas, max(placed[0].Replicas-s.succeeded, s.created+s.failed))
	if needed[0].Replicas <= 0 {
		return nil
	}
	return needed
}

// createdOf returns the part of some wanted pods that exists.
func (s clusterStatus) createdOf(wanted shares) shares {
	switch {
	case s.suspended:
		return nil
	case s.allCreated || s.created > 0 && s.created >= wanted.pods():
		return wanted
	case s.created > 0 && len(wanted) == 1:
		return shares{{Replicas: s.created, Cost: wanted[0].Cost}}
	}
	return nil // A count does not say which of several components have their pods.
}
