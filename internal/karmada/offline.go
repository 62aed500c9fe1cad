package karmada

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
)

// Standing is where a binding stands, as far as the object alone can tell.
type Standing struct {
	Workload *fleet.Workload
	// Running are its pods, by cluster.
	Running map[string][]*fleet.Running
	// Pending says that the scheduler has yet to place it, or to place it again.
	Pending bool
}

// StandingOf translates a binding that comes from a file rather than a watch.
func StandingOf(stored *object.Binding) Standing {
	b := bindingOf(stored)
	standing := Standing{Workload: b.workload, Running: map[string][]*fleet.Running{}, Pending: b.pending()}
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
