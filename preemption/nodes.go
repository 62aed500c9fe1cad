package preemption

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// nodeOption is the cheapest way to make room for one more pod on a node.
type nodeOption struct {
	fleet.NodeRoom
	units  []evictionUnit
	cost   cost
	proved bool
}

// pickVictimsByNode makes room for pods that find no node, on the nodes where that is cheapest. It
// serves at most one pod per node; the next round takes the rest. shared is what the whole target
// lacks.
func (s *search) pickVictimsByNode(p *plan, t *fleet.Target, shortage fleet.Shortage, choices []evictionChoice, shared []roomNeed) (units []evictionUnit, proved bool) {
	onNode := choicesByNode(t, choices)
	var options []nodeOption
	proved = true
	for _, node := range shortage.Nodes {
		if s.stopped() {
			return nil, false
		}
		o := s.makeRoomOnNode(p, t, node, shortage.PodCost, onNode[node.Name], nil)
		proved = proved && o.proved
		if len(o.units) > 0 {
			options = append(options, o)
		}
	}
	slices.SortStableFunc(options, func(a, b nodeOption) int { return a.cost.compare(b.cost) })
	if shortage.Stranded > 1 {
		return s.cheapestNodes(options, shortage), false
	}

	// A single pod may also lack room in the target's totals or in a quota, which victims on any
	// node can free. Solving for both can only cost more than for the node alone, so the
	// nodes are tried cheapest first, until one alone costs more than the best so far.
	var best nodeOption
	looked := 0
	for _, o := range options {
		if best.units != nil && proved && o.cost.compareHarm(best.cost) > 0 {
			break
		}
		own := o.Lacks(shortage.PodCost)
		if slices.ContainsFunc(shared, func(n roomNeed) bool { return n.quota != nil || !own.Covers(n.amount) }) {
			looked += len(choices)
			if best.units != nil && looked > maxJointEffort {
				return best.units, false
			}
			o = s.makeRoomOnNode(p, t, o.NodeRoom, shortage.PodCost, choices, shared)
			proved = proved && o.proved
			if o.units == nil && looked > maxJointEffort {
				return nil, false
			}
		}
		if o.units != nil && (best.units == nil || o.cost.compare(best.cost) < 0) {
			best = o
		}
	}
	return best.units, proved
}

// maxJointEffort bounds the choices looked at to weigh nodes against a shortage of the whole target.
const maxJointEffort = 200_000

// makeRoomOnNode makes room for a pod on a node, and meets other needs too. The result has no units if
// that cannot be done.
func (s *search) makeRoomOnNode(p *plan, t *fleet.Target, node fleet.NodeRoom, pod fleet.Resources, among []evictionChoice, others []roomNeed) nodeOption {
	o := nodeOption{NodeRoom: node, proved: !s.exhausted()}
	if !o.proved {
		return o
	}
	needs := append([]roomNeed{{amount: node.Lacks(pod), node: node.Name}}, others...)
	if problem := s.newProblem(p, t, among, needs, nil); problem != nil && len(problem.choices) > 0 {
		o.units, o.proved = s.solve(problem)
		o.cost = s.costOf(slices.Concat(p.units, o.units)...)
	}
	return o
}

// choicesByNode lists each choice under the nodes of a target where it frees room.
func choicesByNode(t *fleet.Target, choices []evictionChoice) map[string][]evictionChoice {
	onNode := map[string][]evictionChoice{}
	for _, choice := range choices {
		var nodes []string
		for _, v := range choice.victims {
			for i, stake := range v.Stakes {
				if v.target.Name() == t.Name() && (v.stake == nil || v.stake == &v.Stakes[i]) && !slices.Contains(nodes, stake.Node) {
					nodes, onNode[stake.Node] = append(nodes, stake.Node), append(onNode[stake.Node], choice)
				}
			}
		}
	}
	return onNode
}

// cheapestNodes takes one sorted option for each pod that has no node. It stops before an option with
// a higher priority than the first, since a second pod on a node that it has taken may be cheaper.
// Each option was priced alone, so it skips those that share a group or a budget with one that it has
// taken.
func (s *search) cheapestNodes(options []nodeOption, shortage fleet.Shortage) []evictionUnit {
	var units []evictionUnit
	groups, budgets := map[groupKey]bool{}, map[fleet.BudgetID]bool{}
	stranded := shortage.Stranded
	for _, o := range options {
		if stranded <= 0 || len(units) > 0 && (highestPriority(o.units) > highestPriority(options[0].units) || o.cost.violations > options[0].cost.violations) {
			break
		}
		used := s.disruptionsOf(o.units...)
		clashes := slices.ContainsFunc(o.units, func(u evictionUnit) bool { return groups[u.key] })
		for id := range used {
			clashes = clashes || budgets[id]
		}
		if clashes {
			continue
		}
		for id := range used {
			budgets[id] = true
		}
		for _, u := range o.units {
			groups[u.key] = true
		}
		units, stranded = append(units, o.units...), stranded-1
	}
	return units
}

// highestPriority returns the highest priority among units, of which there is at least one.
func highestPriority(units []evictionUnit) int32 {
	top := units[0].victims[0].Priority
	for _, u := range units {
		for _, v := range u.victims {
			top = max(top, v.Priority)
		}
	}
	return top
}
