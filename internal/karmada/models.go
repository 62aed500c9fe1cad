package karmada

import (
	"context"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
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

// hasEvictedAll reports whether a binding is nominated, and all its victims are leaving or gone.
func hasEvictedAll(snapshot *fleet.Snapshot, id fleet.ID) bool {
	nomination := snapshot.Nomination(id)
	return nomination != nil && !slices.ContainsFunc(nomination.Victims, func(v fleet.Victim) bool {
		remains, terminating := snapshot.Remains(&v)
		return remains && !terminating
	})
}

// planUsableRoom plans a preemption whose room is sure to take the preemptor's pods. If the fewest victims
// would not do, it plans again without the free room that may be scattered. usable is false if that fails too.
func (s *Source) planUsableRoom(ctx context.Context, snapshot *fleet.Snapshot, b *binding, req engine.Request) (plan *engine.Plan, usable bool, err error) {
	plan, err = s.engine.Plan(ctx, snapshot, req)
	if err != nil || !plan.ChangesNomination() {
		return plan, true, err
	}
	scattered := scatteredRoom(snapshot, b, plan.Decision())
	if scattered.IsZero() {
		return plan, true, nil
	}
	plan, err = s.engine.PlanWithLessRoom(ctx, snapshot, withoutScatteredRoom(snapshot, scattered), req)
	if err != nil {
		return nil, false, err
	}
	if decision := plan.Decision(); decision.Outcome == engine.Preempting && scatteredRoom(snapshot, b, decision).IsZero() {
		return plan, true, nil
	}
	const message = "nobody is evicted, since the room may come free in pieces too small for a replica; with --member, berth sees on which nodes the victims run"
	s.warn(b, "NotPreempting", message)
	return nil, false, nil
}

// scatteredRoom returns what one pod takes of the resources in which a preemption may leave too few pieces of that
// size. It looks at the clusters that lose victims and are known only by their summaries and models.
func scatteredRoom(snapshot *fleet.Snapshot, b *binding, decision engine.Decision) (scattered fleet.Resources) {
	if b.Spec.InSets() {
		return scattered
	}
	placed, cost := b.placed(), shares(b.workload.Shares(1)).cost()
	for _, a := range added(placed, decision.Assignments) {
		t := snapshot.Target(a.Target)
		if t == nil || len(t.Report().Models) == 0 || !slices.ContainsFunc(decision.Victims, func(v fleet.Victim) bool { return v.Target == a.Target }) {
			continue
		}
		pods := int64(a.Replicas - replicasOn(placed, a.Target))
		scarce := cost.Without(func(resource string) bool { return t.FreeOf(resource) >= cost.Times(pods).Get(resource) })
		switch {
		case scarce.IsZero():
			scarce = cost // The totals would do, so it is the nodes that lack room.
		case !b.workload.Placement.DividesByRoom():
			continue // It is placed by the totals, with victims or without.
		}
		for resource, each := range scarce.All() {
			if resource != fleet.Pods && each > 0 && podsSureToFit(t, decision.Victims, resource, each) < pods {
				scattered = scattered.With(resource, each)
			}
		}
	}
	return scattered
}

// withoutScatteredRoom returns the fleet in which modelled clusters have only the free room that is sure to come in pieces of some sizes.
func withoutScatteredRoom(snapshot *fleet.Snapshot, sizes fleet.Resources) *fleet.Snapshot {
	draft := snapshot.Edit()
	for _, t := range snapshot.Targets() {
		if len(t.Report().Models) == 0 {
			continue
		}
		report := *t.Report()
		for resource, size := range sizes.All() {
			unsure := t.FreeOf(resource) - podsSureToFit(t, nil, resource, size)*size
			report.Used = report.Used.With(resource, t.Occupied().Get(resource)+unsure)
		}
		draft.SetReport(t.Name(), &report)
	}
	return draft.Snapshot()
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
