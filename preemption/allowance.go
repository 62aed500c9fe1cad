package preemption

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

// allowance is a limit on the pods that may be evicted: a disruption budget, or the pods that an
// elastic group has above its minimum. One of the fields is set.
type allowance struct {
	budget  fleet.BudgetID
	elastic groupKey
}

func (a allowance) isBudget() bool { return a.budget != fleet.BudgetID{} }

// allowanceUse is a number of pods that count against an allowance of limit pods.
type allowanceUse struct {
	allowance
	pods, limit int64
}

// allowanceUses has each allowance once, in the order in which they were added.
type allowanceUses []allowanceUse

// plus adds a number of times the other uses. Where limits differ, the strictest counts.
func (uses allowanceUses) plus(other allowanceUses, times int64) allowanceUses {
	for _, use := range other {
		i := slices.IndexFunc(uses, func(known allowanceUse) bool { return known.allowance == use.allowance })
		if i < 0 {
			i, uses = len(uses), append(uses, allowanceUse{use.allowance, 0, use.limit})
		}
		uses[i].pods, uses[i].limit = uses[i].pods+times*use.pods, min(uses[i].limit, use.limit)
	}
	return uses
}

func (uses allowanceUses) podsOf(a allowance) int64 {
	for _, use := range uses {
		if use.allowance == a {
			return use.pods
		}
	}
	return 0
}

// budgetUses returns what units take from disruption budgets.
func (s *search) budgetUses(units ...evictionUnit) (uses allowanceUses) {
	for id, d := range s.disruptionsOf(units...) {
		uses = append(uses, allowanceUse{allowance{budget: id}, d.pods, d.allowed})
		// The bounds take a budget to have one limit, which fails if targets report it differently.
		if limit, known := s.budgetLimits[id]; known && limit != d.allowed {
			s.unproved = true
		}
		s.budgetLimits[id] = d.allowed
	}
	slices.SortFunc(uses, func(a, b allowanceUse) int {
		return cmp.Or(cmp.Compare(a.budget.Namespace, b.budget.Namespace), cmp.Compare(a.budget.Name, b.budget.Name))
	})
	return uses
}

// allowanceLimits is how much of each allowance the victims of one integer program may use.
type allowanceLimits struct {
	// taken is what is used elsewhere, and reserved the part of that which is meant for these victims.
	taken, reserved allowanceUses
	// caps are further limits, on the choices that are not shared with other bins.
	caps allowanceUses
	// violable says that budgets may be exceeded, at a cost.
	violable bool
	// minimised are budgets of which every pod counts as exceeding them.
	minimised allowanceUses
}

func (s *search) limitsUnder(p *plan) allowanceLimits {
	return allowanceLimits{taken: s.budgetUses(p.units...), violable: s.ViolateBudgets}
}

func (l allowanceLimits) mayExceed(a allowance) bool {
	return l.violable && a.isBudget() || l.minimised.podsOf(a) > 0
}

// left returns how many pods may be used without exceeding an allowance, or exceeding it further.
func (l allowanceLimits) left(use allowanceUse) int64 {
	if l.minimised.podsOf(use.allowance) > 0 {
		return 0
	}
	for _, taken := range l.taken {
		if taken.allowance == use.allowance {
			return l.reserved.podsOf(use.allowance) + max(0, min(use.limit, taken.limit)-taken.pods)
		}
	}
	return use.limit
}

// excessOf returns by how many pods some picks exceed the allowances, and whether they may.
func (l allowanceLimits) excessOf(picks []pick) (excess int64, permitted bool) {
	for _, use := range usesOf(picks, func(*evictionChoice) bool { return true }) {
		over := max(0, use.pods-l.left(use))
		if over > 0 && !l.mayExceed(use.allowance) {
			return 0, false
		}
		excess += over
	}
	local := usesOf(picks, (*evictionChoice).isLocal)
	return excess, !slices.ContainsFunc(l.caps, func(most allowanceUse) bool { return local.podsOf(most.allowance) > most.pods })
}

func usesOf(picks []pick, counts func(*evictionChoice) bool) (uses allowanceUses) {
	for i := range picks {
		if counts(&picks[i].evictionChoice) {
			uses = uses.plus(picks[i].uses, picks[i].count)
		}
	}
	return uses
}
