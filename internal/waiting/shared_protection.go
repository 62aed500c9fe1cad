package waiting

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// Gangs and disruption budgets span targets, so a change on one target can free victims on another. Say that a gang's
// launcher has opted out of preemption, and ends on a small node. That node is of no use to a large preemptor, but the
// gang's workers can now be evicted. So their nodes count as changed too, although their reports are the same.

// gangID names a gang.
type gangID struct{ namespace, name string }

// gangMembers are those of one gang on one target.
type gangMembers struct {
	running  []*fleet.Running
	reserved []*fleet.Reservation
}

// targetsThatShareProtection returns the targets with a member of a gang that has changed, or with a workload whose budget allows more.
func (c change) targetsThatShareProtection() (names []string) {
	gangs, budgets := c.changedGangs(), c.refundedBudgets()
	if len(gangs)+len(budgets) == 0 {
		return nil
	}
	isConcerned := func(namespace string, p *fleet.Protection) bool {
		isRefunded := func(name string) bool { return budgets.Has(fleet.BudgetID{Namespace: namespace, Name: name}) }
		return p.Gang != "" && gangs.Has(gangID{namespace, p.Gang}) || slices.ContainsFunc(p.Budgets, isRefunded)
	}
	for _, t := range c.now.Targets() {
		found := slices.ContainsFunc(t.Report().Running, func(r *fleet.Running) bool { return isConcerned(r.Namespace, &r.Protection) })
		for r := range t.Reservations() {
			found = found || isConcerned(r.Workload.Namespace, &r.Workload.Protection)
		}
		if found {
			names = append(names, t.Name())
		}
	}
	return names
}

// refundedBudgets returns those of which nominations have given something back.
func (c change) refundedBudgets() sets.Set[fleet.BudgetID] {
	refunded, spent := sets.New[fleet.BudgetID](), c.now.Spent()
	for budget, spentEarlier := range c.earlier.Spent() {
		if spent[budget] < spentEarlier {
			refunded.Insert(budget)
		}
	}
	return refunded
}

// changedGangs returns those of which a member has come, gone or changed.
func (c change) changedGangs() sets.Set[gangID] {
	changed := sets.New[gangID]()
	for name := range namesOf(c.changed) {
		were, are := gangsOn(c.earlier.Target(name)), gangsOn(c.now.Target(name))
		for gang := range sets.KeySet(were).Union(sets.KeySet(are)) {
			if !reflect.DeepEqual(were[gang], are[gang]) {
				changed.Insert(gang)
			}
		}
	}
	return changed
}

func namesOf(targets []*fleet.Target) sets.Set[string] {
	names := sets.New[string]()
	for _, t := range targets {
		names.Insert(t.Name())
	}
	return names
}

// gangsOn returns the members on a target, which may be nil.
func gangsOn(t *fleet.Target) map[gangID]*gangMembers {
	if t == nil {
		return nil
	}
	gangs := map[gangID]*gangMembers{}
	membersOf := func(gang gangID) *gangMembers {
		if gangs[gang] == nil {
			gangs[gang] = &gangMembers{}
		}
		return gangs[gang]
	}
	for _, r := range t.Report().Running {
		if r.Gang != "" {
			members := membersOf(gangID{r.Namespace, r.Gang})
			members.running = append(members.running, r)
		}
	}
	for r := range t.Reservations() {
		if r.Workload.Gang != "" {
			members := membersOf(gangID{r.Workload.Namespace, r.Workload.Gang})
			members.reserved = append(members.reserved, r)
		}
	}
	return gangs
}
