package preemption

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// anyPriority is the ceiling that leaves no pod out.
const anyPriority = math.MaxInt32

// boundedCandidate is a candidate with the replicas that it should take, and the least that this can cost.
type boundedCandidate struct {
	*policy.Candidate
	replicas int32
	bound    cost
}

// lowestBoundFirst yields the candidates where evictions may help, in the order of a lower bound on
// their cost. It leaves out those whose bound loses, which it asks anew after each candidate.
//
// Most pods of a large fleet are ruled out by their priority alone. Say that the pods of priority 0 are enough on one
// node. A node that needs a victim of priority 100 then comes later, however few it needs. So on the other nodes only
// the pods of priority 0 are weighed, and a node is put off if those are not enough. The nodes that were put off get
// their bounds only if no set of priority 0 is found after all, for example because a budget protects it.
func (s *search) lowestBoundFirst(p *plan, domain []*policy.Candidate, wanted func(*policy.Candidate) int32, loses func(cost) bool) iter.Seq[boundedCandidate] {
	return func(yield func(boundedCandidate) bool) {
		cheapest, putOff, ceiling := s.boundCheapest(p, domain, wanted)
		if !yieldInOrder(cheapest, loses, yield) || ceiling == anyPriority {
			return
		}
		if oneAboveCeiling := (cost{byPriority: []priorityCount{{priority: ceiling + 1, replicas: 1}}}); loses(oneAboveCeiling) {
			return
		}
		yieldInOrder(s.boundAll(p, putOff, wanted), loses, yield)
	}
}

// boundCheapest finds the ceiling: the lowest priority up to which the pods on some candidate are enough. It
// returns the candidates that may need no victim above it, with their bounds, and puts the others off.
func (s *search) boundCheapest(p *plan, domain []*policy.Candidate, wanted func(*policy.Candidate) int32) (cheapest []boundedCandidate, putOff []*policy.Candidate, ceiling int32) {
	cheapest, ceiling = make([]boundedCandidate, 0, len(domain)), anyPriority
	var scratch evictables
	for _, c := range domain {
		if s.stopped() {
			return nil, nil, anyPriority
		}
		o, possible := s.boundUpTo(p, c, wanted(c), ceiling, &scratch)
		switch {
		case possible:
			cheapest = append(cheapest, o)
		case ceiling < anyPriority:
			putOff = append(putOff, c)
		}
		if len(o.bound.byPriority) > 0 {
			ceiling = min(ceiling, o.bound.top().priority)
		}
	}
	// The first candidates were bounded under a higher ceiling. They keep their place by name, which breaks ties.
	isAboveCeiling := func(o boundedCandidate) bool { return o.bound.top().priority > ceiling }
	for _, o := range cheapest {
		if isAboveCeiling(o) {
			putOff = append(putOff, o.Candidate)
		}
	}
	slices.SortFunc(putOff, func(a, b *policy.Candidate) int { return strings.Compare(a.Target.Name(), b.Target.Name()) })
	return slices.DeleteFunc(cheapest, isAboveCeiling), putOff, ceiling
}

// boundAll returns the candidates where evictions may help, with their bounds.
func (s *search) boundAll(p *plan, candidates []*policy.Candidate, wanted func(*policy.Candidate) int32) (bounded []boundedCandidate) {
	var scratch evictables
	for _, c := range candidates {
		if s.stopped() {
			return nil
		}
		if o, possible := s.boundUpTo(p, c, wanted(c), anyPriority, &scratch); possible {
			bounded = append(bounded, o)
		}
	}
	return bounded
}

// boundUpTo bounds the cost of room for some replicas on a candidate, with victims of at most a priority. It reports false if those cannot help.
func (s *search) boundUpTo(p *plan, c *policy.Candidate, replicas, ceiling int32, scratch *evictables) (o boundedCandidate, possible bool) {
	o = boundedCandidate{Candidate: c, replicas: replicas}
	if s.usableRoom(p, c) >= replicas {
		// It has the room already, so evicting there helps only if certain victims are required.
		possible = s.cycle.Eviction.Required != nil
		s.roomIsNotEnough = s.roomIsNotEnough || !possible
		return o, possible
	}
	t := s.candidateUnder(p, c)
	*scratch = s.runningAmong(t.Report().Running, ceiling, *scratch)
	o.bound, possible = scratch.lowerBound(s.leastToFree(p, c, t, replicas))
	return o, possible
}

// yieldInOrder yields the candidates whose bound does not lose, lowest first. It reports false if yield has asked it to stop.
// The lowest one usually has victims that beat nearly all the other bounds, so it goes before the rest are sorted.
func yieldInOrder(bounded []boundedCandidate, loses func(cost) bool, yield func(boundedCandidate) bool) bool {
	if len(bounded) == 0 {
		return true
	}
	byBound := func(a, b boundedCandidate) int { return a.bound.compare(b.bound) }
	lowest := slices.MinFunc(bounded, byBound)
	if !loses(lowest.bound) && !yield(lowest) {
		return false
	}
	rest := slices.DeleteFunc(bounded, func(o boundedCandidate) bool { return o.Candidate == lowest.Candidate || loses(o.bound) })
	slices.SortStableFunc(rest, byBound)
	for _, o := range rest {
		if !loses(o.bound) && !yield(o) {
			return false
		}
	}
	return true
}

// boundFromChoices is a second lower bound, which knows the gangs and protections on the candidate.
func (s *search) boundFromChoices(p *plan, o boundedCandidate) (bound cost, possible bool) {
	t := s.candidateUnder(p, o.Candidate)
	if t.SpansNodes() {
		return o.bound, true
	}
	lacking := s.lackingOn(t, o.replicas)
	if lacking.IsZero() {
		return o.bound, true
	}
	return evictablesOf(s.choicesOn(p, t), t.Name(), "").lowerBound(lacking)
}

// lackingOn returns room that the victims on a target must free together. It is empty where room is promised,
// since one eviction there can give back more than the victim takes.
func (s *search) lackingOn(t *fleet.Target, replicas int32) fleet.Resources {
	lacking := s.cycle.Ask.Lacking(t, replicas)
	if lacking.IsZero() && hasHolds(t) && !t.HasPromises() {
		return s.cycle.Ask.Shortage(t, replicas).Total
	}
	return lacking
}

// mayEvictHolds reports whether a victim on a target could free room that is held, and not running yet.
func (s *search) mayEvictHolds(t *fleet.Target) bool {
	for r := range t.Reservations() {
		if s.outranks(r.Workload.Priority) && !r.On(t.Name()).Landed {
			return true
		}
	}
	return false
}

// onePod is the pod slot that any victim frees.
var onePod = fleet.CostOf(&fleet.Running{Replicas: 1})

// leastToFree returns room that the running pods among the victims on a candidate must free. That is none if a hold could be the victim instead.
// A cure takes at least one pod, unless a hold or a victim elsewhere could be what cures it.
func (s *search) leastToFree(p *plan, c *policy.Candidate, future *fleet.Target, replicas int32) fleet.Resources {
	if s.mayEvictHolds(future) {
		return fleet.Resources{}
	}
	lacking := s.lackingOn(future, replicas)
	if !lacking.IsZero() || len(p.units) > 0 || !s.uncured(p, c) || hasHolds(future) {
		return lacking
	}
	return onePod
}
