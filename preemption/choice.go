package preemption

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// evictionChoice is one variable of the integer program: a unit, which can be evicted up to limit
// times. That is once for a whole group, and once per pod for an elastic one.
type evictionChoice struct {
	evictionUnit
	limit    int64
	aboveMin int64 // of its group
	cost     cost
	uses     allowanceUses
	// shared is set where the unit frees room in several bins, and cost is this bin's share.
	shared *sharedUnit
}

func (c *evictionChoice) isLocal() bool { return c.shared == nil }

// choicesOn returns all that may be evicted from a target. The choices of one group are adjacent.
func (s *search) choicesOn(p *plan, t *fleet.Target) []evictionChoice {
	groups := s.groupsOn(p, t)
	choices := make([]evictionChoice, 0, len(groups))
	for _, g := range groups {
		if s.stopped() {
			return nil
		}
		if g.whole.victims == nil {
			g.whole = s.wholeOf(p, g)
		}
		for _, m := range g.members {
			if g.aboveMin == 0 || m.target.Name() != t.Name() || !divisible(m) {
				continue
			}
			for i := range m.Stakes {
				one := evictionUnit{g.key, []victimPods{{m, &m.Stakes[i], 1}}, g.minPods}
				choices = append(choices, evictionChoice{
					evictionUnit: one, limit: min(g.aboveMin, m.Stakes[i].Count), aboveMin: g.aboveMin, cost: s.costOf(one),
					uses: append(s.budgetUses(one), allowanceUse{allowance{elastic: g.key}, 1, g.aboveMin}),
				})
			}
		}
		choices = append(choices, g.whole)
	}
	return choices
}

func (s *search) wholeOf(p *plan, g *evictionGroup) evictionChoice {
	whole := evictionUnit{key: g.key, minPods: g.minPods, victims: make([]victimPods, len(g.members))}
	for i, m := range g.members {
		if g.key.kind == gangGroup || m.MinReplicas != nil {
			m.alreadyTaken = p.podsTakenFrom(m)
		}
		whole.victims[i] = victimPods{locatedTenant: m, count: m.Pods}
	}
	uses := s.budgetUses(whole)
	c := s.harmOf(whole)
	for _, use := range uses {
		c.violations += max(0, use.pods-use.limit)
	}
	return evictionChoice{evictionUnit: whole, limit: 1, aboveMin: g.aboveMin, cost: c, uses: uses}
}

// choicesByNode lists each choice under the nodes of a target where it frees room.
func choicesByNode(t *fleet.Target, choices []evictionChoice) map[string][]evictionChoice {
	onNode := map[string][]evictionChoice{}
	var nodes []string
	for _, choice := range choices {
		nodes = nodes[:0]
		for stake := range choice.stakesOn(t.Name()) {
			if !slices.Contains(nodes, stake.Node) {
				nodes, onNode[stake.Node] = append(nodes, stake.Node), append(onNode[stake.Node], choice)
			}
		}
	}
	return onNode
}

// pick is a choice, and how many times it is evicted.
type pick struct {
	evictionChoice
	count int64
}

// unitsOf returns the units of some picks. A group that goes whole does so once, and then loses no single pods.
func unitsOf(picks []pick) (units []evictionUnit) {
	goesWhole := map[groupKey]bool{}
	for _, p := range picks {
		goesWhole[p.key] = goesWhole[p.key] || p.whole()
	}
	listed := map[groupKey]bool{}
	for _, p := range picks {
		switch {
		case !goesWhole[p.key]:
			units = append(units, evictionUnit{p.key, []victimPods{{p.victims[0].locatedTenant, p.victims[0].stake, p.count}}, p.minPods})
		case p.whole() && !listed[p.key]:
			units, listed[p.key] = append(units, p.evictionUnit), true
		}
	}
	return units
}
