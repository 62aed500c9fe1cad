// Package recheck compares the snapshot that a preemption was planned on with the one that it is
// about to be stored on. It never searches, and reads only the targets that the plan uses or that have changed.
package recheck

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// Victims reports whether victims that were chosen then may still be taken now: they, and whatever
// would have to go with them, are as the search saw them, and their disruption budgets still allow it.
func Victims(then, now *fleet.Snapshot, victims []fleet.Victim) bool {
	return len(changedUnits(then, now, victims)) == 0 && budgetsRemain(then, now, victims)
}

// SameNomination reports whether two nominations, which may be nil, are one. A renewal stores a copy.
func SameNomination(a, b *fleet.Reservation) bool {
	return a == b || a != nil && b != nil && a.CreatedAt.Equal(b.CreatedAt)
}

// Future returns the fleet as a preemptor will find it: without its victims, and on its
// targets without what is leaving anyway, and without the nomination that the proposal replaces.
func Future(snapshot *fleet.Snapshot, preemptor fleet.ID, proposal policy.Proposal) *fleet.Snapshot {
	var leaving []fleet.Victim
	targets, own := sets.New[string](), snapshot.Nomination(preemptor)
	for _, a := range proposal.Assignments {
		targets.Insert(a.Target)
	}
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
	return snapshot.Without(leaving).Without(proposal.Victims)
}

// unchanged returns those victims that are to be evicted, and are as the search saw them, with all that goes with them.
func unchanged(then, now *fleet.Snapshot, victims []fleet.Victim) []fleet.Victim {
	units, changed := unitsOf(then, victims), changedUnits(then, now, victims)
	for _, v := range victims {
		if v.Fate != fleet.Evict || len(now.MarksOn(v.ID)) > 0 {
			changed.Insert(units[v.ID])
		}
	}
	return slices.DeleteFunc(slices.Clone(victims), func(v fleet.Victim) bool { return changed.Has(units[v.ID]) })
}

// HeadStart returns the fleet as if a preemptor were nominated already, with those of a stale
// plan's victims that are unchanged. A search on it counts them as leaving, takes them over, and
// looks only for what is missing.
func (p Preemption) HeadStart(now *fleet.Snapshot) *fleet.Snapshot {
	nomination := &fleet.Reservation{Workload: *p.Workload, State: fleet.Nominated, Victims: unchanged(p.Then, now, p.Victims)}
	nomination.Workload.Replicas = 0 // Otherwise the search would take it for a nomination that is still good.
	draft := now.Edit()
	if own := now.Nomination(p.Workload.ID); own != nil {
		nomination.Victims = append(nomination.Victims, own.Victims...)
		draft.DeleteNomination(own.Workload.ID)
	}
	draft.Put(nomination)
	return draft.Snapshot()
}

// changedUnits returns the units, as [unitsOf] names them, that have a member who is gone, new, marked anew or otherwise different.
func changedUnits(then, now *fleet.Snapshot, victims []fleet.Victim) sets.Set[fleet.ID] {
	affected, units, changed := affectedBy(then, victims), unitsOf(then, victims), sets.New[fleet.ID]()
	for _, v := range victims {
		sameMark := func(a, b fleet.Mark) bool {
			return SameNomination(a.By, b.By) && a.Target == b.Target && a.Keep == b.Keep
		}
		if now.Target(v.Target) == nil || !slices.EqualFunc(then.MarksOn(v.ID), now.MarksOn(v.ID), sameMark) {
			changed.Insert(units[v.ID])
		}
	}
	for _, t := range now.ChangedSince(then) {
		// A gang can gain a member on any target.
		if !affected.targets.Has(t.Name()) && len(affected.gangs) == 0 {
			continue
		}
		was, is := affected.byUnit(then.Target(t.Name())), affected.byUnit(t)
		for unit := range sets.KeySet(was).Union(sets.KeySet(is)) {
			if !reflect.DeepEqual(was[unit], is[unit]) {
				changed.Insert(unit)
			}
		}
	}
	return changed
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
