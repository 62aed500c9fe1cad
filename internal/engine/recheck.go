package engine

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// stillHolds reports whether a plan that was made on an earlier snapshot may be stored on this one.
//
// It does not ask whether the plan is still the best, only whether what it relies on is still so.
// A plan to evict two pods from node a survives a thousand grants on other nodes. It is stale
// if a grant takes the room on a that it counted on, if one of the two has gained a protection or
// been chosen by another preemptor, or if their disruption budget has been spent.
func (e *Engine) stillHolds(plan *Plan, now *fleet.Snapshot) bool {
	then, id := plan.cycle.Snapshot, plan.request.Workload.ID
	switch {
	case then.Reservation(id) != now.Reservation(id), !sameNomination(then.Nomination(id), now.Nomination(id)):
		return false
	case plan.places():
		return e.roomRemains(plan, now, now, plan.placement.Assignments)
	case !plan.preempts() || plan.proposal.Stands:
		return true
	}
	victims := plan.proposal.Victims
	return sameVictims(then, now, victims) && budgetsRemain(then, now, victims) &&
		e.roomRemains(plan, now, withoutVictims(now, plan), plan.proposal.Assignments)
}

// sameNomination holds across a renewal, which stores a copy.
func sameNomination(a, b *fleet.Reservation) bool {
	return a == b || a != nil && b != nil && a.CreatedAt.Equal(b.CreatedAt)
}

// roomRemains reports whether the assignments pass the filters in future, which is now without
// the plan's victims, and whether the targets that have changed still have room for them.
func (e *Engine) roomRemains(plan *Plan, now, future *fleet.Snapshot, assignments []fleet.Assignment) bool {
	cycle, err := e.cycleOn(future, plan, assignments)
	if err != nil || refusedByRule(cycle, assignments) != nil {
		return false
	}
	return !slices.ContainsFunc(assignments, func(a fleet.Assignment) bool {
		changed := now.Target(a.Target) != plan.cycle.Snapshot.Target(a.Target)
		return changed && a.Replicas > cycle.Candidate(a.Target).Room.Total()
	})
}

// cycleOn filters only the targets that a plan has chosen.
func (e *Engine) cycleOn(snapshot *fleet.Snapshot, plan *Plan, assignments []fleet.Assignment) (*policy.Cycle, error) {
	req := plan.request
	req.Targets = targetsOf(assignments)
	profile, cycle, err := e.begin(snapshot, req, "targets[%d]")
	if err != nil {
		return nil, err
	}
	return cycle, profile.Filter(cycle)
}

// withoutVictims returns the fleet as a preemptor will find it: without its victims, and on its
// targets without what is leaving anyway, and without the nomination that the plan replaces.
func withoutVictims(snapshot *fleet.Snapshot, plan *Plan) *fleet.Snapshot {
	var leaving []fleet.Victim
	targets, own := sets.New(targetsOf(plan.proposal.Assignments)...), snapshot.Nomination(plan.request.Workload.ID)
	for mark := range snapshot.Marks(fleet.ID{}) {
		if targets.Has(mark.Target) {
			leaving = append(leaving, *mark.Victim)
		}
	}
	for name := range targets {
		if own.On(name) != nil {
			leaving = append(leaving, fleet.Victim{ID: own.Workload.ID, Fate: fleet.CancelNomination, Target: name})
		}
		if t := snapshot.Target(name); t != nil && t.HasTerminating() {
			for _, tenant := range t.Tenants() {
				if tenant.Terminating {
					leaving = append(leaving, fleet.Victim{ID: tenant.ID, Fate: fleet.Leaving, Target: name, Replicas: int32(min(tenant.Pods, fleet.Unlimited))})
				}
			}
		}
	}
	return snapshot.Without(leaving).Without(plan.proposal.Victims)
}

// sameVictims reports whether the victims, and whatever would have to go with them, are as the search saw them.
func sameVictims(then, now *fleet.Snapshot, victims []fleet.Victim) bool {
	affected := affectedBy(then, victims)
	for _, v := range victims {
		sameMark := func(a, b fleet.Mark) bool {
			return sameNomination(a.By, b.By) && a.Target == b.Target && a.Keep == b.Keep
		}
		if now.Target(v.Target) == nil || !slices.EqualFunc(then.MarksOn(v.ID), now.MarksOn(v.ID), sameMark) {
			return false
		}
	}
	for _, t := range now.ChangedSince(then) {
		// A gang, or the claimants of a reservation, can gain a member on any target.
		if affected.targets.Has(t.Name()) || len(affected.gangs)+len(affected.advances) > 0 {
			if !reflect.DeepEqual(affected.on(then.Target(t.Name())), affected.on(t)) {
				return false
			}
		}
	}
	return true
}

// affected is the workloads that a preemption touches. Gangs and advance reservations go by namespace and name.
type affected struct {
	targets                    sets.Set[string]
	workloads, gangs, advances sets.Set[fleet.ID]
}

func affectedBy(snapshot *fleet.Snapshot, victims []fleet.Victim) affected {
	a := affected{sets.New[string](), sets.New[fleet.ID](), sets.New[fleet.ID](), sets.New[fleet.ID]()}
	for _, v := range victims {
		if v.Fate != fleet.Leaving {
			a.targets.Insert(v.Target)
			a.workloads.Insert(v.ID)
		}
	}
	for name := range a.targets {
		for _, tenant := range a.on(snapshot.Target(name)) {
			if tenant.Gang != "" {
				a.gangs.Insert(fleet.ID{Namespace: tenant.Namespace, Name: tenant.Gang})
			}
			if tenant.Reservation != nil && tenant.Reservation.Advance {
				a.advances.Insert(fleet.ID{Namespace: tenant.Namespace, Name: tenant.Name})
			}
		}
	}
	return a
}

// on returns the affected tenants of a target, which may be nil.
func (a affected) on(t *fleet.Target) (tenants []fleet.Tenant) {
	if t == nil {
		return nil
	}
	for _, tenant := range t.Tenants() {
		if a.workloads.Has(tenant.ID) || a.gangs.Has(fleet.ID{Namespace: tenant.Namespace, Name: tenant.Gang}) ||
			a.advances.Has(fleet.ID{Namespace: tenant.Namespace, Name: tenant.Claim}) {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// budgetsRemain reports whether each disruption budget still allows what the plan takes from it.
func budgetsRemain(then, now *fleet.Snapshot, victims []fleet.Victim) bool {
	spentThen, spentNow, taken := then.Spent(), now.Spent(), map[fleet.BudgetID]int32{}
	for _, v := range victims {
		if slices.ContainsFunc(then.MarksOn(v.ID), func(m fleet.Mark) bool { return m.Target == v.Target && m.Keep == v.Keep }) {
			continue // It is an earlier nomination's victim, and counts as spent already.
		}
		for _, name := range v.Budgets {
			id := fleet.BudgetID{Namespace: v.Namespace, Name: name}
			taken[id] += v.Replicas
			allowedThen := then.Budget(then.Target(v.Target), id).DisruptionsAllowed - spentThen[id]
			allowedNow := now.Budget(now.Target(v.Target), id).DisruptionsAllowed - spentNow[id]
			// A plan that goes beyond a budget on purpose is stale only if it would now go further.
			if allowedNow < min(taken[id], allowedThen) {
				return false
			}
		}
	}
	return true
}
