package fleet

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidwall/btree"
)

// Without returns the fleet as it will be once victims have left. The result is for
// reading, and for another Without: a draft of it could not change the victims' reservations.
func (s *Snapshot) Without(victims []Victim) *Snapshot {
	future := s.Edit().Snapshot()
	byTarget := map[string][]Victim{}
	for _, v := range victims {
		byTarget[v.Target] = append(byTarget[v.Target], v)
		future.shrinkReservation(v)
	}
	for name, leaving := range byTarget {
		if i, found := future.position(name); found {
			future.targets[i] = future.targets[i].Without(leaving)
		}
	}
	return future
}

// shrinkReservation lowers a victim's reservation to the replicas that it keeps.
func (s *Snapshot) shrinkReservation(v Victim) {
	r := s.find(v.ID, v.Fate == CancelNomination)
	if v.Fate == Leaving || r.On(v.Target) == nil {
		return
	}
	rest := r.Clone()
	kept := rest.On(v.Target)
	if v.Room.IsZero() {
		kept.Replicas = min(kept.Replicas, v.Keep)
	}
	kept.Lost = kept.Lost.Add(v.Room)
	rest.Assignments = slices.DeleteFunc(rest.Assignments, func(a Assignment) bool { return a.Target == v.Target && a.Replicas == 0 })
	for _, index := range []*btree.BTreeG[*Reservation]{s.reservations, s.nominations, s.grouped, s.advances} {
		_, listed := index.Delete(r)
		if listed && len(rest.Assignments) > 0 {
			index.Set(rest)
		}
	}
}

// Without returns the target as it will be once victims have left. It ignores
// those of other targets, and those that are gone already.
func (t *Target) Without(victims []Victim) *Target {
	victims = t.victimsInOrder(victims)
	if len(victims) == 0 {
		return t
	}
	rm := removal{state: t.state, holds: t.holdsExcept(nil), podsGone: map[*Running]int32{}}
	rm.removeAll(victims)
	vacated := deriveTarget(t.name, rm.result(), slices.DeleteFunc(rm.holds, func(h *hold) bool { return h == nil }))
	if vacated.holds != nil && vacated.state.spansNodes() && !t.state.modelled {
		origin := cmp.Or(t.variantsOrNone().origin, t)
		vacated.variants = new(vacated.variantsOrNone())
		vacated.variants.origin = origin
		vacated.variants.withHoldsInPlace = sync.OnceValue(func() *Target { return vacated.withHoldsAsOn(origin) })
	}
	return vacated
}

// victimsInOrder returns those of the victims that are on the target, in the order in which they are taken out.
//
// If one preemptor shrinks a workload from 10 to 6 and another from 6 to 4, they apply in
// that order. Victims that are only terminating go last, since a mark may cover the same pods.
func (t *Target) victimsInOrder(victims []Victim) []Victim {
	victims = slices.DeleteFunc(slices.Clone(victims), func(v Victim) bool { return v.Target != t.name })
	slices.SortStableFunc(victims, func(a, b Victim) int {
		return cmp.Or(compareBools(a.Fate == Leaving, b.Fate == Leaving), cmp.Compare(b.Keep, a.Keep))
	})
	return victims
}

// removal collects what leaves a target.
type removal struct {
	state    *reportState
	holds    []*hold // nil where one has ended
	podsGone map[*Running]int32
	// unnamed is usage that leaves although the report does not say whose it is.
	unnamed []*Running
}

func (rm *removal) removeAll(victims []Victim) {
	for i := range victims {
		rm.remove(&victims[i], victims[i:])
	}
}

// remove takes a victim out of the running pods and the holds. pending is this victim and those after it.
func (rm *removal) remove(victim *Victim, pending []Victim) {
	if !victim.Fate.Cancels() {
		rm.removeRunning(victim, pending)
	}
	if victim.Fate == Leaving {
		return // a hold of the workload still stands, for the replacements
	}
	for i, h := range rm.holds {
		switch {
		case h == nil || !h.workload().Matches(victim.ID) || (h.reservation.State == Nominated) != (victim.Fate == CancelNomination):
		case victim.Room.IsZero():
			rm.holds[i] = rm.shrink(h, victim.Keep)
		default:
			less := *h.Assignment
			less.Lost = less.Lost.Add(victim.Room)
			rm.holds[i] = &hold{Assignment: &less, reservation: h.reservation, spec: h.spec}
		}
	}
}

// removeRunning takes out a victim's running pods: first those on the node that it names, and there
// the terminating ones first.
func (rm *removal) removeRunning(victim *Victim, pending []Victim) {
	entries := slices.DeleteFunc(slices.Clone(rm.state.runningNamed(victim.Name)), func(r *Running) bool { return !r.Matches(victim.ID) })
	slices.SortStableFunc(entries, func(a, b *Running) int {
		return cmp.Or(compareBools(b.Node == victim.Node, a.Node == victim.Node), compareBools(b.Terminating, a.Terminating))
	})
	live, terminating, all := rm.podsToRemove(victim, pending, entries)
	for _, r := range entries {
		most := &live
		if r.Terminating {
			most = &terminating
		}
		if n := min(all, *most, int64(r.Replicas-rm.podsGone[r])); n > 0 {
			rm.podsGone[r] += int32(n)
			all, *most = all-n, *most-n
		}
	}
}

// podsToRemove returns the most live pods, terminating pods and pods in all that leave with a victim.
//
// A victim that is [Leaving] is terminating pods only, and one that keeps nothing takes all
// the pods with it. For one that shrinks, the report does not say which terminating pods are
// the evicted ones. Say that a job of 10 pods is marked to lose 4 and keep 6:
//
//	live  terminating  leave with the victim
//	10    0            4 live: none is evicted yet
//	7     3            1 live and 3 terminating: the eviction is under way
//	10    2            4 live: the 2 terminate for another reason, and are not counted
func (rm *removal) podsToRemove(victim *Victim, pending []Victim, entries []*Running) (live, terminating, all int64) {
	for _, r := range entries {
		if left := int64(r.Replicas - rm.podsGone[r]); r.Terminating {
			terminating += left
		} else {
			live += left
		}
	}
	live = max(0, live-int64(victim.Keep))
	all = min(live+terminating, int64(victim.Replicas))
	switch {
	case victim.Fate == Leaving:
		return 0, terminating, all
	case victim.Keep == 0:
		return live, terminating, live + terminating
	}
	return live, max(0, markedReplicas(victim, pending)-live), all
}

// markedReplicas adds up the replicas of a shrinking victim, which has an entry per node.
func markedReplicas(victim *Victim, pending []Victim) (replicas int64) {
	for i := range pending {
		if o := &pending[i]; o.Keep == victim.Keep && o.ID == victim.ID {
			replicas += int64(o.Replicas)
		}
	}
	return replicas
}

// shrink returns a hold with at most keep replicas, or nil for none. The part of its base that goes is
// in the report's usage without a name, and is noted so that it can be taken out of that.
func (rm *removal) shrink(h *hold, keep int32) *hold {
	less := *h.Assignment
	less.Replicas = min(less.Replicas, keep)
	if less.Base != nil && h.reservation.State != Nominated {
		less.Base = limitShares(h.Base, h.spec.cost.Times(int64(less.Replicas)))
		seen, _ := totalOf(rm.state.runningPodsOf(h.reservation, h.spec))
		before, _ := totalOf(batchesOf(rm.state.unnamedPodsOf(h)))
		after, _ := totalOf(batchesOf(less.Base))
		if freed := before.Sub(seen.Max(after)).nonZero(); !freed.IsZero() {
			w := h.workload()
			rm.unnamed = append(rm.unnamed, &Running{ID: w.ID, PriorityClassName: w.PriorityClassName, Replicas: 1, Requests: freed})
		}
	}
	if keep == 0 {
		return nil
	}
	return &hold{Assignment: &less, reservation: h.reservation, spec: h.spec}
}

// result returns the state of the report without the removed pods. It adjusts the old sums rather than
// adding them up again, since a search for victims derives many states that differ in a few pods.
func (rm *removal) result() *reportState {
	if len(rm.podsGone) == 0 && len(rm.unnamed) == 0 {
		return rm.state
	}
	report := *rm.state.report
	report.Models = nil // resource models cannot say on which node room comes free
	s := &reportState{
		report: &report, calendar: rm.state.calendar, nodes: slices.Clone(rm.state.nodes[:len(report.Nodes)]),
		runningSum: rm.state.runningSum, quotaRunningSums: slices.Clone(rm.state.quotaRunningSums),
		asReported: cmp.Or(rm.state.asReported, rm.state),
	}
	report.Nodes, report.Quotas = make([]Node, len(s.nodes)), slices.Clone(report.Quotas)
	for i := range s.nodes {
		report.Nodes[i], s.nodes[i].Node = *rm.state.nodes[i].Node, &report.Nodes[i]
	}
	for r, n := range rm.podsGone {
		rm.release(&report, r, n)
		s.forEachSum(r, func(sum *Resources) { *sum = sum.Sub(podCost(r.Requests).Times(int64(n))) })
	}
	for _, r := range rm.unnamed {
		rm.release(&report, r, 1)
	}
	s.running = rm.remaining(rm.state.running)
	report.Running = s.running
	s.deriveFromSums()
	return s
}

// remaining returns running entries without the removed pods.
func (rm *removal) remaining(running []*Running) []*Running {
	rest := make([]*Running, 0, len(running))
	for _, r := range running {
		switch gone := rm.podsGone[r]; {
		case gone == 0:
			rest = append(rest, r)
		case gone < r.Replicas:
			fewer := *r
			fewer.Replicas -= gone
			rest = append(rest, &fewer)
		}
	}
	return rest
}

// release takes pods out of the usage that includes them.
func (rm *removal) release(report *Report, r *Running, replicas int32) {
	freed := podCost(r.Requests).Times(int64(replicas))
	report.Used = report.Used.Sub(freed)
	if i := rm.state.nodeOf(r); i != noNode {
		report.Nodes[i].Used = report.Nodes[i].Used.Sub(freed)
	}
	for i := range report.Quotas {
		if q := &report.Quotas[i]; q.Applies(r.Namespace, r.PriorityClassName) {
			q.release(freed)
		}
	}
}
