package preemption

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/preemption/internal/ilp"
)

// minSteps is granted even after the budget is spent, where add-back has no answer to fall back on.
const minSteps = 20_000

// choice is a take that can be made up to most times.
type choice struct {
	take
	most  int64
	spare int64 // of its group
	cost  cost
}

func (s *search) choicesOn(p *plan, t *fleet.Target) []choice {
	var choices []choice
	for _, g := range s.groupsOn(p, t) {
		if s.stopped() {
			return nil
		}
		whole := take{key: g.key, floor: g.floor}
		for _, m := range g.members {
			if g.key.kind == gang || m.MinReplicas != nil {
				m.lost = p.lostBy(m)
			}
			whole.cuts = append(whole.cuts, cut{member: m, pods: m.Pods})
			if g.spare == 0 || m.target.Name() != t.Name() || !divisible(m) {
				continue
			}
			for i := range m.Stakes {
				one := take{g.key, []cut{{m, &m.Stakes[i], 1}}, g.floor}
				choices = append(choices, choice{one, min(g.spare, m.Stakes[i].Count), g.spare, s.costOf(one)})
			}
		}
		choices = append(choices, choice{whole, 1, g.spare, s.costOf(whole)})
	}
	return choices
}

// need is an amount of room that must be freed on a target.
type need struct {
	amount fleet.Resources
	// node and quota narrow whose room counts.
	node  string
	quota *fleet.Quota
}

func needsOf(t *fleet.Target, shortage fleet.Shortage) []need {
	needs := []need{{amount: shortage.Total}}
	for i, amount := range shortage.Quotas {
		needs = append(needs, need{amount: amount, quota: &t.Report().Quotas[i]})
	}
	return slices.DeleteFunc(needs, func(n need) bool { return n.amount.IsZero() })
}

// frees returns how much of a resource a take frees toward a need, up to limit.
func (n need) frees(t take, target, resource string, limit int64) (sum int64) {
	add := func(stake *fleet.Stake, count int64) {
		if amount := stake.Cost.Get(resource); amount > 0 && (n.node == "" || n.node == stake.Node) {
			sum += min(limit-sum, min(count, limit/amount+1)*min(amount, limit))
		}
	}
	for _, c := range t.cuts {
		switch {
		case c.target.Name() != target, n.quota != nil && !n.quota.Applies(c.Namespace, c.PriorityClassName):
		case c.stake != nil:
			add(c.stake, c.pods)
		default:
			for i := range c.Stakes {
				add(&c.Stakes[i], c.Stakes[i].Count)
			}
		}
	}
	return sum
}

// cover is the problem of meeting needs on one target, as an integer program. Its
// variables are the choices, then the disruptions beyond each budget.
type cover struct {
	ilp.Problem
	choices []choice
	// needRows is how many of the first rows are needs. The rest are limits.
	needRows int
}

// newCover returns nil if the choices together are not enough.
func (s *search) newCover(p *plan, t *fleet.Target, choices []choice, needs []need, required []fleet.ID) *cover {
	type demand struct {
		bound int64
		of    func(choice) int64
	}
	var demands []demand
	for _, n := range needs {
		for resource, amount := range n.amount.All() {
			amount = min(amount, 1<<61)
			demands = append(demands, demand{amount, func(c choice) int64 { return n.frees(c.take, t.Name(), resource, amount) }})
		}
	}
	for _, id := range required {
		demands = append(demands, demand{1, func(c choice) int64 {
			return one(c.whole() && slices.ContainsFunc(c.cuts, func(c cut) bool { return c.Matches(id) && c.fate == fleet.Evict }))
		}})
	}

	c := &cover{needRows: len(demands)}
	for _, candidate := range choices {
		if slices.ContainsFunc(demands, func(d demand) bool { return d.of(candidate) > 0 }) {
			c.choices, c.Upper = append(c.choices, candidate), append(c.Upper, candidate.most)
		}
	}
	for _, d := range demands {
		if s.stopped() {
			return nil
		}
		c.Rows = append(c.Rows, ilp.Row{Coefficients: c.vector(d.of), Bound: d.bound})
	}
	if !c.Feasible(c.Upper) {
		return nil
	}
	s.limitElastic(c)
	s.limitBudgets(c, p)
	s.rank(c)
	if s.stopped() {
		return nil
	}
	return c
}

func one(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}

func (c *cover) vector(of func(choice) int64) []int64 {
	v := make([]int64, len(c.Upper))
	for i, choice := range c.choices {
		v[i] = of(choice)
	}
	return v
}

// limitElastic lets a group lose its spare replicas, or go whole, but not both.
func (s *search) limitElastic(c *cover) {
	for i, elastic := range c.choices {
		if elastic.spare == 0 || i > 0 && c.choices[i-1].key == elastic.key {
			continue
		}
		if s.stopped() {
			return
		}
		c.Rows = append(c.Rows, ilp.Row{Bound: -elastic.spare, Coefficients: c.vector(func(o choice) int64 {
			switch {
			case o.key != elastic.key:
				return 0
			case o.whole():
				return -elastic.spare
			}
			return -1
		})})
	}
}

func (s *search) limitBudgets(c *cover, p *plan) {
	rows, all := map[fleet.BudgetID][]int64{}, disruptions{}
	for i, choice := range c.choices {
		for id, d := range s.disruptionsOf(choice.take) {
			if s.stopped() {
				return
			}
			if rows[id] == nil {
				rows[id] = make([]int64, len(c.choices))
			}
			rows[id][i] = -d.pods
			all.add(id, disruption{0, d.allowed})
		}
	}
	for id, planned := range s.disruptionsOf(p.takes...) {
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
			most -= pods * c.Upper[i]
		}
		if most <= allowed {
			continue
		}
		s.obstacles |= overBudget
		row := ilp.Row{Coefficients: rows[id], Bound: -allowed}
		if s.ViolateBudgets {
			row.Coefficients = append(row.Coefficients, make([]int64, len(c.Upper)-len(c.choices))...)
			row.Coefficients, c.Upper = append(row.Coefficients, 1), append(c.Upper, most-allowed)
		}
		c.Rows = append(c.Rows, row)
	}
	for i := range c.Rows {
		row := &c.Rows[i]
		row.Coefficients = append(row.Coefficients, make([]int64, len(c.Upper)-len(row.Coefficients))...)
	}
}

// rank states the order of victim sets as objectives.
func (s *search) rank(c *cover) {
	if len(c.Upper) > len(c.choices) {
		violations := make([]int64, len(c.Upper))
		for i := len(c.choices); i < len(violations); i++ {
			violations[i] = 1
		}
		c.Objectives = append(c.Objectives, violations)
	}
	var all cost
	for _, choice := range c.choices {
		for _, l := range choice.cost.levels {
			all.count(l.priority, 0)
		}
	}
	for _, l := range all.levels {
		if s.stopped() {
			return
		}
		c.Objectives = append(c.Objectives, c.vector(func(o choice) int64 { return o.cost.at(l.priority) }))
	}
	c.Objectives = append(c.Objectives, c.vector(func(o choice) int64 { return o.cost.work }))
}

// addBack is kube-scheduler's rule: evict everything, then reprieve the most
// important first while the needs stay met. It returns nil if that breaks a limit.
func (c *cover) addBack() []int64 {
	x, order := make([]int64, len(c.Upper)), make([]int, len(c.choices))
	for i, choice := range c.choices {
		x[i], order[i] = one(choice.whole()), i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := c.choices[i].cost, c.choices[j].cost
		return cmp.Or(cmp.Compare(b.violations, a.violations), cmp.Compare(b.levels[0].priority, a.levels[0].priority),
			cmp.Compare(b.work, a.work), j-i)
	})
	needs := ilp.Problem{Rows: c.Rows[:c.needRows]}
	needs.Shed(x, order)

	limits := c.Rows[c.needRows:]
	for i := len(c.choices); i < len(x); i++ { // each violation count has a row, and they come last
		x[i] = limits[len(limits)-(len(x)-i)].Deficit(x)
	}
	if !c.Feasible(x) {
		return nil
	}
	return x
}

// solve returns the best takes that it finds, and whether they are proved best,
// or that there are none.
func (s *search) solve(c *cover) (takes []take, proved bool) {
	x := c.addBack()
	s.steps.Steps = max(0, s.steps.Steps)
	if x == nil {
		s.effort += max(0, minSteps-s.steps.Steps)
		s.steps.Steps = max(s.steps.Steps, minSteps)
	}
	if s.steps.Steps > 0 {
		x, proved = c.Solve(x, &s.steps)
	}
	for i, choice := range c.choices {
		if x == nil || x[i] == 0 {
			continue
		}
		if !choice.whole() {
			choice.cuts = []cut{{choice.cuts[0].member, choice.cuts[0].stake, x[i]}}
		}
		takes = append(takes, choice.take)
	}
	s.effort += int64(len(c.choices))
	return takes, proved
}
