package preemption

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/preemption/internal/ilp"
)

// minSteps is what an integer program gets even after the cycle's steps are spent, if addBack has no
// answer to fall back on.
const minSteps = 20_000

// evictionChoice is one variable of the integer program: a unit, which can be evicted up to limit
// times. That is once for a whole group, and once per pod for an elastic one.
type evictionChoice struct {
	evictionUnit
	limit    int64
	aboveMin int64 // of its group
	cost     cost
}

// choicesOn returns all that may be evicted from a target. The choices of one group are adjacent.
func (s *search) choicesOn(p *plan, t *fleet.Target) []evictionChoice {
	var choices []evictionChoice
	for _, g := range s.groupsOn(p, t) {
		if s.stopped() {
			return nil
		}
		whole := evictionUnit{key: g.key, minPods: g.minPods}
		for _, m := range g.members {
			if g.key.kind == gangGroup || m.MinReplicas != nil {
				m.alreadyTaken = p.podsTakenFrom(m)
			}
			whole.victims = append(whole.victims, victimPods{locatedTenant: m, count: m.Pods})
			if g.aboveMin == 0 || m.target.Name() != t.Name() || !divisible(m) {
				continue
			}
			for i := range m.Stakes {
				one := evictionUnit{g.key, []victimPods{{m, &m.Stakes[i], 1}}, g.minPods}
				choices = append(choices, evictionChoice{one, min(g.aboveMin, m.Stakes[i].Count), g.aboveMin, s.costOf(one)})
			}
		}
		choices = append(choices, evictionChoice{whole, 1, g.aboveMin, s.costOf(whole)})
	}
	return choices
}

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
func (s *search) newProblem(p *plan, t *fleet.Target, choices []evictionChoice, needs []roomNeed, required []fleet.ID) *victimProblem {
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
			return oneIf(c.whole() && slices.ContainsFunc(c.victims, func(v victimPods) bool { return v.Matches(id) && v.fate == fleet.Evict }))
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
	s.limitBudgets(problem, p)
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

// limitBudgets adds a row for each disruption budget that the choices could exceed. If that is
// allowed, the row gets a variable that counts by how much.
func (s *search) limitBudgets(problem *victimProblem, p *plan) {
	rows, all := map[fleet.BudgetID][]int64{}, disruptions{}
	for i, choice := range problem.choices {
		for id, d := range s.disruptionsOf(choice.evictionUnit) {
			if s.stopped() {
				return
			}
			if rows[id] == nil {
				rows[id] = make([]int64, len(problem.choices))
			}
			rows[id][i] = -d.pods
			all.add(id, disruption{0, d.allowed})
		}
	}
	for id, planned := range s.disruptionsOf(p.units...) {
		all.add(id, planned)
	}
	for _, id := range slices.SortedFunc(maps.Keys(rows), func(a, b fleet.BudgetID) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		if s.stopped() {
			return
		}
		allowed, most := max(0, all[id].allowed-all[id].pods), int64(0)
		for i, pods := range rows[id] {
			most -= pods * problem.Upper[i]
		}
		if most <= allowed {
			continue
		}
		s.obstacles |= overBudget
		row := ilp.Row{Coefficients: rows[id], Bound: -allowed}
		if s.ViolateBudgets {
			row.Coefficients = append(row.Coefficients, make([]int64, len(problem.Upper)-len(problem.choices))...)
			row.Coefficients, problem.Upper = append(row.Coefficients, 1), append(problem.Upper, most-allowed)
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
		return cmp.Or(cmp.Compare(b.violations, a.violations), cmp.Compare(b.byPriority[0].priority, a.byPriority[0].priority),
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

// solve returns the best units that it finds, and whether it has proved that they are the best, or
// that there are none.
func (s *search) solve(problem *victimProblem) (units []evictionUnit, proved bool) {
	x := problem.addBack()
	s.steps.Steps = max(0, s.steps.Steps)
	if x == nil {
		s.effort += max(0, minSteps-s.steps.Steps)
		s.steps.Steps = max(s.steps.Steps, minSteps)
	}
	if s.steps.Steps > 0 {
		x, proved = problem.Solve(x, &s.steps)
	}
	for i, choice := range problem.choices {
		if x == nil || x[i] == 0 {
			continue
		}
		if !choice.whole() {
			choice.victims = []victimPods{{choice.victims[0].locatedTenant, choice.victims[0].stake, x[i]}}
		}
		units = append(units, choice.evictionUnit)
	}
	s.effort += int64(len(problem.choices))
	return units, proved
}
