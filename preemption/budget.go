package preemption

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// disruptions adds up what evictions take from each disruption budget.
type disruptions map[fleet.BudgetID]disruption

type disruption struct {
	pods int64
	// allowed is what the budget has left, by the strictest of the targets concerned.
	allowed int64
}

func (s *search) disruptionsOf(units ...evictionUnit) (used disruptions) {
	for _, u := range units {
		for _, v := range u.victims {
			for _, name := range v.Budgets {
				if used == nil {
					used = disruptions{}
				}
				id := fleet.BudgetID{Namespace: v.Namespace, Name: name}
				used.add(id, disruption{v.count, s.allowedBy(id, v.target)})
			}
		}
	}
	return used
}

// allowedBy returns how many more evictions a budget allows, as a target knows it.
func (s *search) allowedBy(id fleet.BudgetID, t *fleet.Target) int64 {
	return max(0, int64(s.cycle.Snapshot.Budget(t, id).DisruptionsAllowed)-int64(s.spent()[id]))
}

// needsExhaustedBudget reports whether a candidate can have the room only by evicting a pod whose budget allows nothing. That is
// far quicker to see than to search, and it can be so on thousands of nodes, since one budget may cover pods on all of them.
func (s *search) needsExhaustedBudget(p *plan, o boundedCandidate) bool {
	t := s.candidateUnder(p, o.Candidate)
	hasExhaustedBudget := func(r *fleet.Running) bool {
		return slices.ContainsFunc(r.Budgets, func(name string) bool {
			return s.allowedBy(fleet.BudgetID{Namespace: r.Namespace, Name: name}, t) == 0
		})
	}
	if s.ViolateBudgets || !slices.ContainsFunc(t.Report().Running, hasExhaustedBudget) {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(t.Report().Running), hasExhaustedBudget)
	_, areEnough := s.runningAmong(others, anyPriority, evictables{}).lowerBound(s.leastToFree(p, o.Candidate, t, o.replicas))
	return !areEnough
}

func (used disruptions) add(id fleet.BudgetID, d disruption) {
	if before, known := used[id]; known {
		d = disruption{before.pods + d.pods, min(before.allowed, d.allowed)}
	}
	used[id] = d
}

// violations returns how many of a plan's evictions exceed a budget.
func (s *search) violations(p *plan) int64 { return s.costOf(p.units...).violations }

// overBudgetFirst moves to the front the units that their budgets have no allowance for, once a plan
// and the cheaper units are counted. The units are sorted costliest first.
func (s *search) overBudgetFirst(p *plan, units []evictionUnit) []evictionUnit {
	used := disruptions{}
	for id, d := range s.disruptionsOf(p.units...) {
		used.add(id, d)
	}
	var over, within []evictionUnit
	for _, u := range slices.Backward(units) {
		exceeds := false
		for id, d := range s.disruptionsOf(u) {
			used.add(id, d)
			exceeds = exceeds || used[id].pods > used[id].allowed
		}
		if exceeds {
			over = append(over, u)
		} else {
			within = append(within, u)
		}
	}
	ordered := slices.Concat(within, over)
	slices.Reverse(ordered)
	return ordered
}
