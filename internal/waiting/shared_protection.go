package waiting

import (
	"iter"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// Gangs, disruption budgets and advance reservations span targets, so a change on one target can free victims on another.
// Say that a gang's launcher has opted out of preemption, and ends on a small node. That node is of no use to a large preemptor,
// but the gang's workers can now be evicted. So their nodes count as changed too, although their reports are the same.
//
// This can take two steps. If the launcher stays, but its budget allows more or the reservation that it claims has ended,
// then its gang has lost that protection too. There is no third step, since a workload is in at most one gang.

// namespacedName names a gang or an advance reservation.
type namespacedName struct{ namespace, name string }

// gangMembers are the running workloads and the reservations that one gang has on one target.
type gangMembers struct {
	running  []*fleet.Running
	reserved []*fleet.Reservation
}

// sharedProtection is what a running workload or a reservation may have in common with those on other targets.
type sharedProtection struct {
	namespace, gang, claim string
	budgets                []string
}

// targetsThatShareProtection returns the targets with a workload that may have lost protection through a change elsewhere.
func (c change) targetsThatShareProtection() []string {
	names, gangs := sets.New[string](), c.changedGangs()
	if budgets, claims := c.budgetsThatAllowMore(), c.changedAdvances(); len(budgets)+len(claims) > 0 {
		for t, p := range sharedProtectionsIn(c.now) {
			allowsMore := func(name string) bool { return budgets.Has(fleet.BudgetID{Namespace: p.namespace, Name: name}) }
			if !slices.ContainsFunc(p.budgets, allowsMore) && !claims.Has(namespacedName{p.namespace, p.claim}) {
				continue
			}
			names.Insert(t.Name())
			if p.gang != "" {
				gangs.Insert(namespacedName{p.namespace, p.gang})
			}
		}
	}
	if len(gangs) > 0 {
		for t, p := range sharedProtectionsIn(c.now) {
			if p.gang != "" && gangs.Has(namespacedName{p.namespace, p.gang}) {
				names.Insert(t.Name())
			}
		}
	}
	return names.UnsortedList()
}

// sharedProtectionsIn yields the gang, claim and budgets of every running workload and reservation, with its target.
func sharedProtectionsIn(snapshot *fleet.Snapshot) iter.Seq2[*fleet.Target, sharedProtection] {
	return func(yield func(*fleet.Target, sharedProtection) bool) {
		for _, t := range snapshot.Targets() {
			for _, r := range t.Report().Running {
				if !yield(t, sharedProtection{r.Namespace, r.Gang, r.Claim, r.Budgets}) {
					return
				}
			}
			for r := range t.Reservations() {
				if w := &r.Workload; !yield(t, sharedProtection{w.Namespace, w.Gang, w.Claim, w.Budgets}) {
					return
				}
			}
		}
	}
}

// budgetsThatAllowMore returns the disruption budgets of which nominations have given something back, and those that a report has raised.
// A change to a watched budget needs no care here, since it counts as a change to every target.
func (c change) budgetsThatAllowMore() sets.Set[fleet.BudgetID] {
	budgets, spent := sets.New[fleet.BudgetID](), c.now.Spent()
	for budget, spentEarlier := range c.earlier.Spent() {
		if spent[budget] < spentEarlier {
			budgets.Insert(budget)
		}
	}
	for _, t := range c.changed {
		was, is := c.earlier.Target(t.Name()), c.now.Target(t.Name())
		if was == nil || is == nil || was.Report() == is.Report() {
			continue
		}
		for _, b := range t.Report().Budgets {
			if c.now.Budget(is, b.BudgetID).DisruptionsAllowed > c.earlier.Budget(was, b.BudgetID).DisruptionsAllowed {
				budgets.Insert(b.BudgetID)
			}
		}
	}
	return budgets
}

// changedAdvances returns the advance reservations that protected their claimants, and have ended or changed.
func (c change) changedAdvances() sets.Set[namespacedName] {
	changed, standing := sets.New[namespacedName](), sets.New[*fleet.Reservation]()
	for r := range c.now.Advances("") {
		if protectsClaimants(r) {
			standing.Insert(r)
		}
	}
	for r := range c.earlier.Advances("") {
		if protectsClaimants(r) && !standing.Has(r) {
			changed.Insert(namespacedName{r.Workload.Namespace, r.Workload.Name})
		}
	}
	return changed
}

func protectsClaimants(advance *fleet.Reservation) bool {
	return advance.State != fleet.Nominated && !advance.IsFuture()
}

// changedGangs returns the gangs of which a member has come, gone or changed.
func (c change) changedGangs() sets.Set[namespacedName] {
	changed := sets.New[namespacedName]()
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
func gangsOn(t *fleet.Target) map[namespacedName]*gangMembers {
	if t == nil {
		return nil
	}
	gangs := map[namespacedName]*gangMembers{}
	membersOf := func(gang namespacedName) *gangMembers {
		if gangs[gang] == nil {
			gangs[gang] = &gangMembers{}
		}
		return gangs[gang]
	}
	for _, r := range t.Report().Running {
		if r.Gang != "" {
			members := membersOf(namespacedName{r.Namespace, r.Gang})
			members.running = append(members.running, r)
		}
	}
	for r := range t.Reservations() {
		if r.Workload.Gang != "" {
			members := membersOf(namespacedName{r.Workload.Namespace, r.Workload.Gang})
			members.reserved = append(members.reserved, r)
		}
	}
	return gangs
}
