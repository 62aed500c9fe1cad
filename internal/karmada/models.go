package karmada

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
)

// karmada-scheduler divides by a cluster's resource models, which round each node's free room down to
// its grade. Say that victims free 3 CPU on one node. The default models count that as 2, so the
// scheduler proposes nothing for a pod of 3 CPU, and the victims have left in vain. Two rules prevent it:
//
//   - Where the models hide a nominee's room, berth writes the placement itself.
//   - Where berth has no nodes to see that room on, it evicts only if the room is sure to come in pieces
//     that are large enough.

// appliedPlacementAnnotation is where the scheduler notes the placement rules that it has served.
const appliedPlacementAnnotation = "policy.karmada.io/applied-placement"

// modelsHideRoom reports whether the scheduler will find too little room for a placement that fits.
func (w *watchedState) modelsHideRoom(b *binding, assignments []fleet.Assignment) bool {
	if !b.workload.Placement.DividesByRoom() {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	placed, cost := b.placed(), shares(b.workload.Shares(1)).cost()
	return slices.ContainsFunc(assignments, func(a fleet.Assignment) bool {
		summary := w.summaries[a.Target]
		return summary != nil && len(summary.Models) > 0 && podsOnModels(summary.Models, cost) < int64(a.Replicas-replicasOn(placed, a.Target))
	})
}

// podsOnModels returns how many pods the scheduler finds room for. A model has none of a resource that it does not list.
func podsOnModels(models []fleet.Model, cost fleet.Resources) (pods int64) {
	for _, model := range models {
		pods = min(fleet.Unlimited, pods+int64(model.Nodes)*min(fleet.Unlimited, podsIn(model.Free, cost)))
	}
	return pods
}

// placeNominee writes a placement in the scheduler's stead. It passes the webhooks like any other. Without
// its annotation the scheduler looks at the binding again, applies its own filters, keeps a placement
// that has all the replicas, and sets the Scheduled condition.
func (s *Source) placeNominee(ctx context.Context, b *binding, assignments []fleet.Assignment) error {
	return s.patch(ctx, b, bindingPatch{clusters: new(b.clustersFor(assignments)), annotations: map[string]*string{appliedPlacementAnnotation: nil}})
}

// clusterWithScatteredRoom names a cluster, known only by its summary and its models, on which the room
// that victims free may be in pieces too small for the preemptor's pods. It returns "" if there is none.
func clusterWithScatteredRoom(snapshot *fleet.Snapshot, b *binding, assignments []fleet.Assignment, victims []fleet.Victim) string {
	if b.Spec.InSets() {
		return ""
	}
	cost := shares(b.workload.Shares(1)).cost()
	for _, a := range added(b.placed(), assignments) {
		t := snapshot.Target(a.Target)
		if t == nil || len(t.Report().Models) == 0 || !slices.ContainsFunc(victims, func(v fleet.Victim) bool { return v.Target == a.Target }) {
			continue
		}
		pods := int64(a.Replicas - replicasOn(b.placed(), a.Target))
		scarce := cost.Without(func(resource string) bool { return t.FreeOf(resource) >= cost.Times(pods).Get(resource) })
		switch {
		case scarce.IsZero():
			scarce = cost // The totals would do, so it is the nodes that lack room.
		case !b.workload.Placement.DividesByRoom():
			continue // It is placed by the totals, with victims or without.
		}
		for resource, each := range scarce.All() {
			if resource != fleet.Pods && each > 0 && podsSureToFit(t, victims, resource, each) < pods {
				return a.Target
			}
		}
	}
	return ""
}

// podsSureToFit returns how many pods that take so much of one resource find a node once victims have left,
// wherever those ran. It is the better of two bounds.
//
// Each victim's pod leaves its room in one piece, and the models promise further pieces. So 3 victims of 2
// CPU make room for 6 pods of 1 CPU, or 3 of 2. And each node wastes less than one pod's worth. So 3 nodes
// with 9 CPU free in all take 2 pods of 2 CPU at least: after one, some node still has over 2.
func podsSureToFit(t *fleet.Target, victims []fleet.Victim, resource string, each int64) int64 {
	var nodes, inPieces int64
	for _, model := range t.Report().Models {
		nodes += int64(model.Nodes)
		inPieces += int64(model.Nodes) * min(fleet.Unlimited, model.Free.Get(resource)/each)
	}
	inPieces = min(inPieces, t.FreeOf(resource)/each) // Holds may have taken what the models show.
	vacated := t.Without(victims)
	inPieces += piecesTaken(t, resource, each) - piecesTaken(vacated, resource, each)

	free := vacated.FreeOf(resource)
	byWaste := free/each - nodes + 1
	return max(inPieces, byWaste)
}

// piecesTaken returns how many pieces of a size the named pods on a target would leave, each pod by itself.
func piecesTaken(t *fleet.Target, resource string, size int64) (pieces int64) {
	for _, tenant := range t.Tenants() {
		for _, pods := range tenant.Stakes {
			pieces += pods.Count * min(fleet.Unlimited, pods.Cost.Get(resource)/size)
		}
	}
	return pieces
}

// noteScatteredRoom tells a binding's owner why it evicts nobody.
func (s *Source) noteScatteredRoom(ctx context.Context, b *binding, cluster string) {
	message := fmt.Sprintf("evicting on cluster %s may free room in pieces too small for a replica, so nobody is evicted; "+
		"with --member, berth sees on which nodes the victims run", cluster)
	s.events.Record(ctx, events.Warning(events.BindingAPI, b.id(), s.engine.Now(), "NotPreempting", message))
}
