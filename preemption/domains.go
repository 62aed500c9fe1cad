package preemption

import (
	"slices"

	"github.com/berth/berth/policy"
)

// bestPlan is the best that a search has found so far. Its plan is nil until there is one.
type bestPlan struct {
	plan *plan
	cost cost
}

// beats reports whether there is a plan, and it does no more harm than a cost.
func (b *bestPlan) beats(c cost) bool { return b.plan != nil && b.cost.compareHarm(c) <= 0 }

// find returns a plan that places the whole workload, or nil.
//
// It looks for enough room within one domain: a rack, say, if the workload has to stay in one. A placement
// can have further rules, such as a spread. If the best victims for the room meet those too, no others are better.
func (s *search) find() *plan {
	empty, whole := emptyPlan(), s.cycle.Eviction.Required != nil
	if !whole {
		refused := s.place(empty)
		if refused.Refusal == "" {
			return empty // the departures free enough
		}
		whole = refused.Whole
	}
	var best bestPlan
	for _, domain := range s.cycle.Domains() {
		s.searchDomain(empty, slices.DeleteFunc(domain, func(c *policy.Candidate) bool { return !s.mayHelp(c) }), whole, &best)
	}
	if s.roomIsNotEnough && s.cycle.Eviction.Required == nil {
		s.unproved = true
		s.followPlacement(whole, &best)
	}
	return best.plan
}

// searchDomain improves on the best plan, with victims that make room among some candidates. With whole, one of them must take all the replicas.
func (s *search) searchDomain(empty *plan, domain []*policy.Candidate, whole bool, best *bestPlan) {
	replicas := s.cycle.Workload.Replicas
	missing := int64(replicas)
	for _, c := range domain {
		missing -= int64(s.usableRoom(empty, c))
	}
	switch {
	case s.stopped() || len(domain) == 0:
	case whole || len(domain) == 1:
		s.onOneTarget(empty, domain, func(*policy.Candidate) int32 { return replicas }, best)
	case missing == 1:
		s.onOneTarget(empty, domain, func(c *policy.Candidate) int32 { return s.usableRoom(empty, c) + 1 }, best)
	case missing > 0 && missing <= maxSeats:
		s.onSeveralTargets(empty, domain, int(missing), best)
	default:
		s.roomIsNotEnough = true
	}
}

// onOneTarget makes room for the wanted replicas on a single candidate. It looks at the
// candidates in the order of a lower bound on their cost, and stops when that exceeds the best so far.
func (s *search) onOneTarget(empty *plan, domain []*policy.Candidate, wanted func(*policy.Candidate) int32, best *bestPlan) {
	earlier := *best // Names decide between the candidates of one domain, and between domains the first wins.
	loses := func(c cost) bool { return earlier.beats(c) || best.plan != nil && c.compare(best.cost) >= 0 }
	for o := range s.lowestBoundFirst(empty, domain, wanted, loses) {
		if s.exhausted() {
			s.unproved = true
			break
		}
		// Until a search has run into a budget, each is made in full, so that the refusal also names the other protections.
		if s.obstacles&overBudget != 0 && s.needsExhaustedBudget(empty, o) {
			continue
		}
		if bound, possible := s.boundFromChoices(empty, o); !possible || loses(bound) {
			continue
		}
		start := *empty
		if s.cycle.Eviction.Required != nil {
			start.soleTarget = o.Candidate
		}
		p := s.makeRoom(&start, o.Candidate, o.replicas)
		if p == nil {
			continue
		}
		s.unproved = s.unproved || !p.proved
		switch c := s.costOf(p.units...); {
		case loses(c):
		case s.suffices(p):
			*best = bestPlan{p, c}
		default:
			s.roomIsNotEnough = true
		}
	}
}

// onSeveralTargets seats the missing replicas wherever in a domain that is cheapest.
func (s *search) onSeveralTargets(empty *plan, domain []*policy.Candidate, missing int, best *bestPlan) {
	var bins []*bin
	for _, c := range domain {
		if s.stopped() {
			return
		}
		bins = append(bins, s.binsOf(empty, c, s.usableRoom(empty, c))...)
	}
	var toBeat *cost
	if best.plan != nil {
		toBeat = &best.cost
	}
	result, proved := s.seat(empty, bins, missing, toBeat)
	s.unproved = s.unproved || !proved
	if result.taken == nil {
		return
	}

	// The bins may have promised too much, as where a quota binds beside the nodes. Then more victims are needed.
	seated, wanted := s.withMoreUnits(empty, result.units), map[*policy.Candidate]int32{}
	for _, o := range result.taken {
		seats := min(o.seats, missing)
		wanted[bins[o.bin].candidate], missing = wanted[bins[o.bin].candidate]+int32(seats), missing-seats
	}
	p := seated
	for _, c := range domain {
		if p != nil && wanted[c] > 0 {
			p = s.makeRoom(p, c, s.usableRoom(empty, c)+wanted[c])
		}
	}
	s.roomIsNotEnough = s.roomIsNotEnough || p != seated
	if p == nil || !s.suffices(p) {
		s.roomIsNotEnough = true
	} else if c := s.costOf(p.units...); !best.beats(c) {
		*best = bestPlan{p, c}
	}
}
