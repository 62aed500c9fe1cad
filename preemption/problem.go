package preemption

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/preemption/internal/ilp"
)

// minSteps is what an integer program gets even after the cycle's steps are spent, if addBack has no
// answer to fall back on.
const minSteps = 20_000

// roomNeed is an amount of room that must be freed on a target.
type roomNeed struct {
	amount fleet.Resources
	// node and quota narrow whose room counts.
	node  string
	quota *fleet.Quota
}

func needsOf(t *fleet.Target, shortage fleet.Shortage) []roomNeed {
	needs := []roomNeed{{amount: shortage.Total}}
	for i, amount := range shortage.Quotas {
		needs = append(needs, roomNeed{amount: amount, quota: &t.Report().Quotas[i]})
	}
	return slices.DeleteFunc(needs, func(n roomNeed) bool { return n.amount.IsZero() })
}

// frees returns how much of a resource a unit frees toward a need, up to limit.
func (n roomNeed) frees(u evictionUnit, target, resource string, limit int64) (sum int64) {
	add := func(stake *fleet.Stake, count int64) {
		if amount := stake.Cost.Get(resource); amount > 0 && (n.node == "" || n.node == stake.Node) {
			sum += min(limit-sum, min(count, limit/amount+1)*min(amount, limit))
		}
	}
	for _, v := range u.victims {
		switch {
		case v.target.Name() != target, n.quota != nil && !n.quota.Applies(v.Namespace, v.PriorityClassName):
		case v.stake != nil:
			add(v.stake, v.count)
		default:
			for i := range v.Stakes {
				add(&v.Stakes[i], v.Stakes[i].Count)
			}
		}
	}
	return sum
}

// victimProblem is the choice of victims on one target, as an integer program. Its variables are the
// choices, then the disruptions beyond each budget.
//
// Say that 5 CPU are short, and that a frees 1 at priority 0, b 2 at priority 1 and c 5 at priority 2.
// The one row is a + 2b + 5c ≥ 5. The objectives are to minimise c, then b, then a, then the work
// lost. The answer is c alone.
type victimProblem struct {
	ilp.Problem
	choices []evictionChoice
	// needRows is how many of the first rows are needs. The rest are limits.
	needRows int
}

// newProblem returns nil if the choices together are not enough.
func (s *search) newProblem(t *fleet.Target, choices []evictionChoice, needs []roomNeed, required []fleet.ID, limits allowanceLimits) *victimProblem {
	type demand struct {
		bound int64
		of    func(evictionChoice) int64
	}
	var demands []demand
	for _, n := range needs {
		for resource, amount := range n.amount.All() {
			amount = min(amount, 1<<61)
			demands = append(demands, demand{amount, func(c evictionChoice) int64 { return n.frees(c.evictionUnit, t.Name(), resource, amount) }})
		}
	}
	for _, id := range required {
		demands = append(demands, demand{1, func(c evictionChoice) int64 {
			// A single pod of an elastic gang can go without the rest of the gang.
			takesAllOfIt := func(v victimPods) bool { return v.Matches(id) && v.fate == fleet.Evict && v.count == v.Pods }
			return oneIf(slices.ContainsFunc(c.victims, takesAllOfIt))
		}})
	}

	problem := &victimProblem{needRows: len(demands)}
	for _, candidate := range choices {
		if slices.ContainsFunc(demands, func(d demand) bool { return d.of(candidate) > 0 }) {
			problem.choices, problem.Upper = append(problem.choices, candidate), append(problem.Upper, candidate.limit)
		}
	}
	for _, d := range demands {
		if s.stopped() {
			return nil
		}
		problem.Rows = append(problem.Rows, ilp.Row{Coefficients: problem.vector(d.of), Bound: d.bound})
	}
	if !problem.Feasible(problem.Upper) {
		return nil
	}
	s.limitElastic(problem)
	s.limitAllowances(problem, limits)
	s.addObjectives(problem)
	if s.stopped() {
		return nil
	}
	return problem
}

func oneIf(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}

// vector returns one coefficient for each variable.
func (problem *victimProblem) vector(of func(evictionChoice) int64) []int64 {
	v := make([]int64, len(problem.Upper))
	for i, choice := range problem.choices {
		v[i] = of(choice)
	}
	return v
}

// limitElastic adds a row for each elastic group: it loses pods down to its minimum, or goes whole, but not both.
func (s *search) limitElastic(problem *victimProblem) {
	for i, elastic := range problem.choices {
		if elastic.aboveMin == 0 || i > 0 && problem.choices[i-1].key == elastic.key {
			continue
		}
		if s.stopped() {
			return
		}
		problem.Rows = append(problem.Rows, ilp.Row{Bound: -elastic.aboveMin, Coefficients: problem.vector(func(o evictionChoice) int64 {
			switch {
			case o.key != elastic.key:
				return 0
			case o.whole():
				return -elastic.aboveMin
			}
			return -1
		})})
	}
}

// limitAllowances adds a row for each allowance that the choices could exceed. If that is
// permitted, the row gets a variable that counts by how much. Those rows come last.
func (s *search) limitAllowances(problem *victimProblem, limits allowanceLimits) {
	for _, most := range limits.caps {
		problem.Rows = append(problem.Rows, ilp.Row{Bound: -most.pods, Coefficients: problem.vector(func(c evictionChoice) int64 {
			return -c.uses.podsOf(most.allowance) * oneIf(c.isLocal())
		})})
	}
	var all allowanceUses
	for _, choice := range problem.choices {
		if s.stopped() {
			return
		}
		all = all.plus(choice.uses, choice.limit)
	}
	slices.SortStableFunc(all, func(a, b allowanceUse) int {
		return cmp.Compare(oneIf(limits.mayExceed(a.allowance)), oneIf(limits.mayExceed(b.allowance)))
	})
	for _, most := range all {
		if s.stopped() {
			return
		}
		left := limits.left(most)
		if most.pods <= left || !most.isBudget() && left == most.limit { // limitElastic has the row for the second.
			continue
		}
		if most.isBudget() {
			s.obstacles |= overBudget
		}
		row := ilp.Row{Bound: -left, Coefficients: problem.vector(func(c evictionChoice) int64 { return -c.uses.podsOf(most.allowance) })}
		if limits.mayExceed(most.allowance) {
			row.Coefficients, problem.Upper = append(row.Coefficients, 1), append(problem.Upper, most.pods-left)
		}
		problem.Rows = append(problem.Rows, row)
	}
	for i := range problem.Rows {
		row := &problem.Rows[i]
		row.Coefficients = append(row.Coefficients, make([]int64, len(problem.Upper)-len(row.Coefficients))...)
	}
}

// addObjectives states the order of victim sets as objectives.
func (s *search) addObjectives(problem *victimProblem) {
	if len(problem.Upper) > len(problem.choices) {
		violations := make([]int64, len(problem.Upper))
		for i := len(problem.choices); i < len(violations); i++ {
			violations[i] = 1
		}
		problem.Objectives = append(problem.Objectives, violations)
	}
	var all cost
	for _, choice := range problem.choices {
		for _, l := range choice.cost.byPriority {
			all.addReplicas(l.priority, 0)
		}
	}
	for _, l := range all.byPriority {
		if s.stopped() {
			return
		}
		problem.Objectives = append(problem.Objectives, problem.vector(func(o evictionChoice) int64 { return o.cost.replicasAt(l.priority) }))
	}
	if slices.ContainsFunc(problem.choices, func(o evictionChoice) bool { return o.cost.pinned > 0 }) {
		problem.Objectives = append(problem.Objectives, problem.vector(func(o evictionChoice) int64 { return o.cost.pinned }))
	}
	problem.Objectives = append(problem.Objectives, problem.vector(func(o evictionChoice) int64 { return o.cost.work }))
}

// addBack is kube-scheduler's rule: evict everything, then reprieve the most
// important first while the needs stay met. It returns nil if that breaks a limit.
func (problem *victimProblem) addBack() []int64 {
	x, order := make([]int64, len(problem.Upper)), make([]int, len(problem.choices))
	for i, choice := range problem.choices {
		x[i], order[i] = oneIf(choice.whole()), i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := problem.choices[i].cost, problem.choices[j].cost
		return cmp.Or(cmp.Compare(b.violations, a.violations), cmp.Compare(b.top().priority, a.top().priority),
			cmp.Compare(b.pinned, a.pinned), cmp.Compare(b.work, a.work), j-i)
	})
	needs := ilp.Problem{Rows: problem.Rows[:problem.needRows]}
	needs.Shed(x, order)

	limits := problem.Rows[problem.needRows:]
	for i := len(problem.choices); i < len(x); i++ { // each violation count has a row, and they come last
		x[i] = limits[len(limits)-(len(x)-i)].Deficit(x)
	}
	if !problem.Feasible(x) {
		return nil
	}
	return x
}

// solve returns the best picks that it finds, and whether it has proved that they are the best, or
// that there are none.
func (s *search) solve(problem *victimProblem, steps *ilp.Budget) (picks []pick, proved bool) {
	x := problem.addBack()
	steps.Steps = max(0, steps.Steps)
	if x == nil {
		s.effort += max(0, minSteps-steps.Steps)
		steps.Steps = max(steps.Steps, minSteps)
	}
	if steps.Steps > 0 {
		x, proved = problem.Solve(x, steps)
	}
	if x != nil {
		problem.shedFree(x)
	}
	for i, choice := range problem.choices {
		if x != nil && x[i] > 0 {
			picks = append(picks, pick{choice, x[i]})
		}
	}
	s.effort += int64(len(problem.choices))
	return picks, proved
}

// shedFree drops the choices that cost nothing here and are not needed. The program is indifferent to them, but their pods are not.
func (problem *victimProblem) shedFree(x []int64) {
	var free []int
	for i, choice := range problem.choices {
		if x[i] > 0 && len(choice.cost.byPriority) == 0 {
			free = append(free, i)
		}
	}
	if len(free) > 0 {
		needs := ilp.Problem{Rows: problem.Rows[:problem.needRows]}
		needs.Shed(x, free)
	}
}
