package preemption

import (
	"slices"

	"github.com/berth/berth/policy"
)

// findCuredByDepartures notes the rejected candidates that pass without any new victim.
func (s *search) findCuredByDepartures() {
	var targets []string
	for _, c := range s.candidates {
		if needsCure(c) {
			targets = append(targets, c.Target.Name())
		}
	}
	rejected := s.rejectedUnder(emptyPlan(), targets...)
	for _, name := range targets {
		if _, found := slices.BinarySearch(rejected, name); !found {
			s.curedByDepartures = append(s.curedByDepartures, s.cycle.Candidate(name))
		}
	}
}

// uncured reports whether a candidate is rejected, and neither departures nor a plan have changed that.
func (s *search) uncured(p *plan, c *policy.Candidate) bool {
	return s.rechecks && needsCure(c) && !slices.Contains(p.cured, c) && !slices.Contains(s.curedByDepartures, c)
}

// usableRoom returns how many replicas a candidate can take under a plan.
func (s *search) usableRoom(p *plan, c *policy.Candidate) int32 {
	if s.uncured(p, c) {
		return 0
	}
	return s.room(p, c).Total()
}

// cure extends a plan until the filters accept a candidate, or returns nil.
//
// A verdict does not say whom the filter objects to, so the search asks it again and again.
// Say that a filter keeps the workload away from b, on a target that runs a, b and c, of
// priorities 0, 1 and 2. Without all three it passes. It still does with c back, does not
// with b back, and does with a back. So b is the victim.
//
// That fails for a filter that also needs some pod to stay, and can exceed a budget where
// another set would not. Then each workload is tried as the only victim.
func (s *search) cure(p *plan, c *policy.Candidate) *plan {
	s.unproved = true
	start := *p
	start.cured = append(slices.Clone(p.cured), c)
	if len(p.units) > 0 && s.passesFilters(&start, c) {
		return &start
	}
	var all []evictionUnit
	for _, choice := range s.choicesOn(p, s.candidateUnder(p, c)) {
		if choice.whole() {
			all = append(all, choice.evictionUnit)
		}
	}
	s.sortCostliestFirst(all)
	cures := func(units []evictionUnit) bool {
		return !s.exhausted() && s.passesFilters(s.withMoreUnits(&start, units), c)
	}

	var best *plan
	if len(all) > 0 && cures(all) {
		best = s.finishCure(&start, c, reprieve(nil, s.overBudgetFirst(p, all), cures))
	}
	for _, u := range slices.Backward(all) {
		if best != nil && s.violations(best) == s.violations(p) {
			break
		}
		if !cures([]evictionUnit{u}) {
			continue
		}
		if next := s.finishCure(&start, c, []evictionUnit{u}); best == nil || s.violations(next) < s.violations(best) {
			best = next
		}
	}
	if best != nil && s.violations(best) > s.violations(p) {
		s.obstacles |= overBudget
		if !s.ViolateBudgets {
			return nil
		}
	}
	return best
}

// reprieve returns those of the undecided units that must be evicted, besides others, for cures to
// hold. It holds with all of them, and the first are spared first. Sparing half at a time finds one
// victim among 1,000 in about 20 tries.
func reprieve(others, undecided []evictionUnit, cures func([]evictionUnit) bool) []evictionUnit {
	if len(undecided) == 0 || cures(others) {
		return nil
	}
	if len(undecided) == 1 {
		return undecided
	}
	first, second := undecided[:len(undecided)/2], undecided[len(undecided)/2:]
	needed := reprieve(slices.Concat(others, second), first, cures)
	return slices.Concat(needed, reprieve(slices.Concat(others, needed), second, cures))
}

// finishCure adds units to a plan. An elastic workload among them only shrinks, if the filters accept that.
func (s *search) finishCure(p *plan, c *policy.Candidate, units []evictionUnit) *plan {
	next := s.withMoreUnits(p, units)
	trim := trimmer{s, func(p *plan) bool { return s.passesFilters(p, c) }}
	for i := len(next.units) - 1; i >= 0 && !s.exhausted(); i-- {
		key := next.units[i].key
		if slices.ContainsFunc(p.units, func(u evictionUnit) bool { return u.key == key }) {
			continue // another target may depend on it
		}
		if fewer := trim.reduceUnit(next, i); fewer != nil {
			next = fewer
		}
	}
	return next
}
