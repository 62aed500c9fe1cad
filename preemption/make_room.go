package preemption

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// clear extends a plan until a candidate has room for a total of replicas, or returns nil.
//
// The integer program sees room as sums. What it picks is then tried on the
// target itself, with the fit function that guards the commit, and if that is not
// satisfied, as happens where replicas span nodes, another round follows.
func (s *search) clear(p *plan, c *policy.Candidate, replicas int32) *plan {
	name := c.Target.Name()
	if s.uncured(p, c) {
		p = s.cure(p, c)
		if p == nil {
			return nil
		}
	}
	required := s.stillThere(p, name)
	for round := 0; len(required) > 0 || s.room(p, c).Total() < replicas; round++ {
		if s.exhausted() {
			return nil
		}
		t := s.future(p, name)
		shortage := s.cycle.Ask.Shortage(t, replicas)
		if s.stopped() {
			return nil
		}
		takes, proved := s.relieve(p, t, shortage, required)
		if len(takes) == 0 {
			s.unproved = s.unproved || !proved || !shortage.Exact || round > 0
			return nil
		}
		next := s.extended(p, takes)
		if s.rechecks && !s.passesFilters(next, c) {
			if !s.passesFilters(p, c) || !s.keepNeeded(p, c, takes) {
				s.unproved = true
				return nil
			}
			continue
		}
		p = next
		required = s.stillThere(p, name)
		p.proved = p.proved && proved && shortage.Exact && round == 0
	}
	return p
}

// stillThere returns the required victims of a target that are not leaving already.
func (s *search) stillThere(p *plan, target string) []fleet.ID {
	required := s.cycle.Eviction.Required[target]
	if len(required) == 0 {
		return nil
	}
	tenants := s.future(p, target).Tenants()
	return slices.DeleteFunc(slices.Clone(required), func(id fleet.ID) bool {
		return !slices.ContainsFunc(tenants, func(t fleet.Tenant) bool { return t.Matches(id) })
	})
}

// relieve picks victims for a shortage. proved also holds where there are provably none.
func (s *search) relieve(p *plan, t *fleet.Target, shortage fleet.Shortage, required []fleet.ID) (takes []take, proved bool) {
	choices, needs := s.choicesOn(p, t), needsOf(t, shortage)
	if shortage.Stranded > 0 {
		if len(required) == 0 {
			return s.relieveNodes(p, t, shortage, choices, needs)
		}
		needs = nil // which node is cheapest shows once those that must go have gone
	}
	c := s.newCover(p, t, choices, needs, required)
	if c == nil || len(c.choices) == 0 {
		return nil, true
	}
	return s.solve(c)
}

// nodeOption is the best way to seat one more pod on a node.
type nodeOption struct {
	fleet.NodeRoom
	takes  []take
	cost   cost
	proved bool
}

// relieveNodes seats stranded pods on the nodes where that is cheapest, at most one round's worth.
func (s *search) relieveNodes(p *plan, t *fleet.Target, shortage fleet.Shortage, choices []choice, shared []need) (takes []take, proved bool) {
	onNode := choicesByNode(t, choices)
	var options []nodeOption
	proved = true
	for _, node := range shortage.Nodes {
		if s.stopped() {
			return nil, false
		}
		o := s.seat(p, t, node, shortage.PodCost, onNode[node.Name], nil)
		if proved = proved && o.proved; len(o.takes) > 0 {
			options = append(options, o)
		}
	}
	slices.SortStableFunc(options, func(a, b nodeOption) int { return a.cost.compare(b.cost) })
	if shortage.Stranded > 1 {
		return s.cheapest(options, shortage), false
	}

	// For a single pod, one problem can also meet what the totals and quotas lack. That
	// can only cost more than the node alone, and takes a look at the whole target.
	var best nodeOption
	looked := 0
	for _, o := range options {
		if best.takes != nil && proved && o.cost.compareHarm(best.cost) > 0 {
			break
		}
		own := o.Lacks(shortage.PodCost)
		if slices.ContainsFunc(shared, func(n need) bool { return n.quota != nil || !own.Covers(n.amount) }) {
			if looked += len(choices); best.takes != nil && looked > maxJointEffort {
				return best.takes, false
			}
			if o = s.seat(p, t, o.NodeRoom, shortage.PodCost, choices, shared); !o.proved {
				proved = false
			}
			if o.takes == nil && looked > maxJointEffort {
				return nil, false
			}
		}
		if o.takes != nil && (best.takes == nil || o.cost.compare(best.cost) < 0) {
			best = o
		}
	}
	return best.takes, proved
}

// maxJointEffort bounds the choices looked at to weigh nodes against a shortage of the whole target.
const maxJointEffort = 200_000

// seat makes room for a pod on a node, and meets other needs too. It has no takes if that cannot be done.
func (s *search) seat(p *plan, t *fleet.Target, node fleet.NodeRoom, pod fleet.Resources, among []choice, others []need) nodeOption {
	o := nodeOption{NodeRoom: node, proved: !s.exhausted()}
	if !o.proved {
		return o
	}
	needs := append([]need{{amount: node.Lacks(pod), node: node.Name}}, others...)
	if c := s.newCover(p, t, among, needs, nil); c != nil && len(c.choices) > 0 {
		o.takes, o.proved = s.solve(c)
		o.cost = s.costOf(slices.Concat(p.takes, o.takes)...)
	}
	return o
}

func choicesByNode(t *fleet.Target, choices []choice) map[string][]choice {
	onNode := map[string][]choice{}
	for _, choice := range choices {
		var nodes []string
		for _, c := range choice.cuts {
			for i, stake := range c.Stakes {
				if c.target.Name() == t.Name() && (c.stake == nil || c.stake == &c.Stakes[i]) && !slices.Contains(nodes, stake.Node) {
					nodes, onNode[stake.Node] = append(nodes, stake.Node), append(onNode[stake.Node], choice)
				}
			}
		}
	}
	return onNode
}

// cheapest takes options, best first, while pods are stranded. It stops before a
// higher priority, since a second pod on a node already taken may be cheaper, and
// skips options that were priced without another's claim on a group or a budget.
func (s *search) cheapest(options []nodeOption, shortage fleet.Shortage) []take {
	var takes []take
	groups, budgets := map[groupKey]bool{}, map[fleet.BudgetID]bool{}
	stranded := shortage.Stranded
	for _, o := range options {
		if stranded <= 0 || len(takes) > 0 && (topOf(o.takes) > topOf(options[0].takes) || o.cost.violations > options[0].cost.violations) {
			break
		}
		used := s.disruptionsOf(o.takes...)
		clashes := slices.ContainsFunc(o.takes, func(t take) bool { return groups[t.key] })
		for id := range used {
			clashes = clashes || budgets[id]
		}
		if clashes {
			continue
		}
		for id := range used {
			budgets[id] = true
		}
		for _, t := range o.takes {
			groups[t.key] = true
		}
		takes, stranded = append(takes, o.takes...), stranded-1
	}
	return takes
}

// topOf returns the highest priority among takes, of which there is at least one.
func topOf(takes []take) int32 {
	top := takes[0].cuts[0].Priority
	for _, t := range takes {
		for _, c := range t.cuts {
			top = max(top, c.Priority)
		}
	}
	return top
}
