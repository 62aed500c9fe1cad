package preemption

import (
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"
)

// trimmer gives victims back for as long as a plan stays good enough.
type trimmer struct {
	*search
	enough func(*plan) bool
}

// removeNeedlessVictims gives back every unit, and every pod of an elastic one, that the workload can
// do without, the costliest first. A plan that is proved best should have none. It is tried all the same, since
// the proof adds up room, which can differ from the real measure.
func (s *search) removeNeedlessVictims(p *plan) *plan {
	units := slices.Clone(p.units)
	s.sortCostliestFirst(units)
	p = s.withUnits(p, units, nil)
	trim := trimmer{s, func(p *plan) bool {
		return s.suffices(p) && (p.soleTarget == nil || len(s.requiredRemaining(p, p.soleTarget.Target.Name())) == 0)
	}}
	s.effort = 0 // this step has an allowance of its own, so that a long search still ends without needless victims
	for spared := true; spared && !s.exhausted(); {
		// On several nodes, sparing one victim moves holds, which can make another needless. So it repeats.
		spared = false
		for i := 0; i < len(p.units) && !s.exhausted(); i++ {
			if next := trim.withoutUnit(p, i); next != nil {
				p, spared, i = next, true, i-1
			} else if next := trim.reduceUnit(p, i); next != nil {
				p, spared = next, true
			}
		}
		s.unproved = s.unproved || spared
	}
	return p
}

// withoutUnit returns the plan without one of its units, or nil if that is not enough.
//
// Without most units, the room no longer adds up to the workload's replicas. To see that, it is enough to measure the unit's
// own targets again. That comes first, since a copy of the plan for each of a thousand units would cost more than the search did.
func (s trimmer) withoutUnit(p *plan, i int) *plan {
	targets := sets.New[string]()
	for _, v := range p.units[i].victims {
		targets.Insert(v.target.Name())
	}
	isThere := func(v victimPods) bool { return targets.Has(v.target.Name()) }
	var neighbours []evictionUnit
	for j := range p.units {
		if j != i && slices.ContainsFunc(p.units[j].victims, isThere) {
			neighbours = append(neighbours, p.units[j])
		}
	}
	s.effort += int64(len(p.units)) / 4
	room := s.totalRoom(p)
	for c, left := range s.withUnits(emptyPlan(), neighbours, p.units[i:i+1]).rooms {
		room -= int64(s.room(p, c).Total()) - int64(left.Total())
	}
	if room < int64(s.cycle.Workload.Replicas) {
		return nil
	}
	return s.withCount(p, i, 0)
}

// reduceUnit returns the plan with as few of a unit's pods as are enough, or nil if it needs them all.
func (s trimmer) reduceUnit(p *plan, i int) *plan {
	if p.units[i].whole() {
		return s.shrinkInstead(p, i)
	}
	pods := p.units[i].victims[0].count
	// More free room on a node can make first-fit move a hold there, so evicting fewer pods may
	// work where more do not. Small counts are therefore tried one by one, before bisecting.
	const few = 4
	for n := int64(1); n < min(pods, few); n++ {
		if next := s.withCount(p, i, n); next != nil {
			return next
		}
	}
	if pods <= few || s.withCount(p, i, pods-1) == nil {
		return nil
	}
	fewest := few + sort.Search(int(pods-1-few), func(n int) bool { return s.withCount(p, i, int64(n+few)) != nil })
	return s.withCount(p, i, int64(fewest))
}

// shrinkInstead returns the plan in which an elastic group that went whole keeps all the
// replicas that it can, or nil if those are fewer than it can live with.
func (s trimmer) shrinkInstead(p *plan, i int) *plan {
	whole := p.units[i]
	if whole.minPods == notElastic || slices.ContainsFunc(whole.victims, func(v victimPods) bool { return !divisible(v.locatedTenant) }) {
		return nil
	}
	var parts []evictionUnit
	for _, v := range whole.victims {
		if v.stake != nil {
			parts = append(parts, evictionUnit{whole.key, []victimPods{v}, whole.minPods})
			continue
		}
		for j := range v.Stakes {
			parts = append(parts, evictionUnit{whole.key, []victimPods{{v.locatedTenant, &v.Stakes[j], v.Stakes[j].Count}}, whole.minPods})
		}
	}
	s.sortCostliestFirst(parts)
	// Keeping one large pod first can leave no room for the several small ones that would reach
	// the minimum, so a few orders are tried.
	const orders = 4
	for first := range min(len(parts), orders) {
		if next, kept := s.keepMost(p, i, slices.Concat(parts[first:], parts[:first])); kept >= max(1, whole.minPods) {
			return next
		}
	}
	return nil
}

// keepMost replaces a unit with its parts, and gives back as many of their pods as it can, in order.
func (s trimmer) keepMost(p *plan, i int, parts []evictionUnit) (next *plan, kept int64) {
	next = s.withUnits(p, slices.Replace(slices.Clone(p.units), i, i+1, parts...), nil)
	for _, part := range parts {
		if s.exhausted() {
			break
		}
		pods := part.victims[0].count
		if without := s.withCount(next, i, 0); without != nil {
			next, kept = without, kept+pods
			continue
		}
		if fewer := s.reduceUnit(next, i); fewer != nil {
			next, kept = fewer, kept+pods-fewer.units[i].victims[0].count
		}
		i++
	}
	return next, kept
}

// withCount returns the plan with a unit reduced to some pods, or nil if that is not enough.
func (s trimmer) withCount(p *plan, i int, pods int64) *plan {
	reduced, units := p.units[i], slices.Clone(p.units)
	if pods == 0 {
		units = slices.Delete(units, i, i+1)
	} else {
		units[i].victims = []victimPods{{reduced.victims[0].locatedTenant, reduced.victims[0].stake, pods}}
	}
	next := s.withUnits(p, units, []evictionUnit{reduced})
	if !s.enough(next) {
		return nil
	}
	return next
}
