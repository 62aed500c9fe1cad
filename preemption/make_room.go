package preemption

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// makeRoom extends a plan until a candidate passes the filters and has room for a total of replicas,
// or returns nil.
//
// It works in rounds. Each measures the shortage, lets the integer program pick victims for it, and
// measures the target again without them. The program sees room only as sums, so on several nodes one
// round may not be enough: freeing 4 CPU on a node can make first-fit move a hold there.
func (s *search) makeRoom(p *plan, c *policy.Candidate, replicas int32) *plan {
	name := c.Target.Name()
	if s.uncured(p, c) {
		p = s.cure(p, c)
		if p == nil {
			return nil
		}
	}
	required := s.requiredRemaining(p, name)
	for round := 0; len(required) > 0 || s.room(p, c).Total() < replicas; round++ {
		if s.exhausted() {
			return nil
		}
		t := s.targetUnder(p, name)
		shortage := s.cycle.Ask.Shortage(t, replicas)
		if s.stopped() {
			return nil
		}
		units, proved := s.pickVictims(p, c, shortage, required)
		if len(units) == 0 {
			s.unproved = s.unproved || !proved || !shortage.Exact || round > 0
			return nil
		}
		next := s.withMoreUnits(p, units)
		if s.rechecks && !s.passesFilters(next, c) {
			if !s.passesFilters(p, c) || !s.keepNeeded(p, c, units) {
				s.unproved = true
				return nil
			}
			continue
		}
		p = next
		required = s.requiredRemaining(p, name)
		p.proved = p.proved && proved && shortage.Exact && round == 0
	}
	return p
}

// requiredRemaining returns the required victims of a target that are not leaving already.
func (s *search) requiredRemaining(p *plan, target string) []fleet.ID {
	required := s.cycle.Eviction.Required[target]
	if len(required) == 0 {
		return nil
	}
	tenants := s.targetUnder(p, target).Tenants()
	return slices.DeleteFunc(slices.Clone(required), func(id fleet.ID) bool {
		return !slices.ContainsFunc(tenants, func(t fleet.Tenant) bool { return t.Matches(id) })
	})
}

// pickVictims picks victims for a shortage. proved says that they are the best or, if there are none,
// that none would do.
func (s *search) pickVictims(p *plan, c *policy.Candidate, shortage fleet.Shortage, required []fleet.ID) (units []evictionUnit, proved bool) {
	t := s.candidateUnder(p, c)
	needs := needsOf(t, shortage)
	if shortage.Stranded > 0 {
		if len(required) == 0 {
			return s.seatStranded(p, c, shortage, needs)
		}
		needs = nil // the required victims go first; the next round sees which node is then cheapest
	}
	problem := s.newProblem(t, s.choicesOn(p, t), needs, required, s.limitsUnder(p))
	if problem == nil || len(problem.choices) == 0 {
		return nil, true
	}
	picks, proved := s.solve(problem, &s.steps)
	return unitsOf(picks), proved
}

// seatStranded picks victims for the pods that find no node. For a single pod they also meet the needs of the
// whole target. For several, whatever is left of those is for the next round.
func (s *search) seatStranded(p *plan, c *policy.Candidate, shortage fleet.Shortage, targetNeeds []roomNeed) (units []evictionUnit, proved bool) {
	if shortage.Stranded > 1 {
		targetNeeds = nil
	}
	result, proved := s.seat(p, s.nodeBins(p, c, shortage, targetNeeds), int(min(shortage.Stranded, maxSeats)), nil)
	return result.units, proved
}
