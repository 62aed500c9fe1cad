package preemption

import (
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// find returns a plan that places the whole workload, or nil.
func (s *search) find() *plan {
	empty := emptyPlan()
	if s.cycle.Eviction.Required != nil {
		return s.onOneTarget(empty, policy.Placement{Whole: true})
	}
	refused := s.place(empty)
	if refused.Refusal == "" {
		return empty // the departures free enough
	}
	if found := s.onOneTarget(empty, refused); found != nil {
		// Dividing the replicas over several targets might have done less harm, and was not tried.
		s.unproved = s.unproved || len(s.candidates) > 1 && (refused.Missing > 1 && !refused.Whole || s.cycle.Constrained())
		return found
	}
	s.unproved = true
	return s.onSeveralTargets(empty)
}

// replicasWanted returns the fewest replicas on a candidate that could complete a placement.
func (s *search) replicasWanted(p *plan, c *policy.Candidate, refused policy.Placement) int32 {
	all := s.cycle.Workload.Replicas
	if refused.Whole {
		return all
	}
	return int32(min(int64(all), int64(s.usableRoom(p, c))+int64(max(1, refused.Missing))))
}

// replicasToComplete returns the fewest replicas on a candidate, from least up, with which
// the workload is placed, or false if no number does it.
func (s *search) replicasToComplete(p *plan, c *policy.Candidate, least int32) (int32, bool) {
	trial := *p
	trial.rooms, trial.assumedCured = maps.Clone(p.rooms), c
	with := func(extra int) bool {
		room := s.room(p, c)
		room.Capacity, room.Quota = least+int32(extra), fleet.Unlimited
		trial.rooms[c] = room
		return s.suffices(&trial)
	}
	span := int(s.cycle.Workload.Replicas - least)
	if with(0) {
		return least, true
	}
	if span <= 0 || !with(span) {
		return s.cycle.Workload.Replicas, false
	}
	return least + int32(sort.Search(span, with)), true
}

// onOneTarget returns the best plan that makes room on a single candidate, or nil. It looks at
// candidates in the order of a lower bound on their cost, and stops when that exceeds the best so far.
func (s *search) onOneTarget(empty *plan, refused policy.Placement) *plan {
	var best *plan
	var bestCost cost
	for _, o := range s.rankCandidates(empty, refused) {
		if s.stopped() || best != nil && o.bound.compareHarm(bestCost) > 0 {
			break
		}
		if best != nil && s.losesTie(empty, o, bestCost) {
			continue
		}
		p := s.makeRoomAlone(empty, o)
		if p == nil {
			continue
		}
		s.unproved = s.unproved || !p.proved
		c := s.costOf(p.units...)
		if best != nil && c.compare(bestCost) >= 0 {
			continue
		}
		if !s.suffices(p) { // a spread or a weight asks more of this candidate
			replicas, completes := s.replicasToComplete(empty, o.Candidate, o.replicas)
			if !completes {
				continue
			}
			o.replicas = replicas
			p = s.makeRoomAlone(empty, o)
			if p == nil || !s.suffices(p) {
				continue
			}
			c = s.costOf(p.units...)
		}
		if best == nil || c.compare(bestCost) < 0 {
			best, bestCost = p, c
		}
	}
	return best
}

func (s *search) makeRoomAlone(empty *plan, o boundedCandidate) *plan {
	start := *empty
	if s.cycle.Eviction.Required != nil {
		start.soleTarget = o.Candidate
	}
	return s.makeRoom(&start, o.Candidate, o.replicas)
}

// onSeveralTargets makes room on as many candidates as it takes, and returns nil unless the whole
// workload is then placed. If that works with all victims allowed, it bisects for the lowest priority
// limit under which it still does.
func (s *search) onSeveralTargets(empty *plan) *plan {
	if len(s.candidates) < 2 || s.cycle.Workload.Replicas < 2 && !s.cycle.Constrained() {
		return nil
	}
	seen := map[int32]bool{}
	// most counts the replicas that would fit if every possible victim left, until there are enough.
	most, replicas := int64(0), int64(s.cycle.Workload.Replicas)
	for _, c := range s.candidates {
		if s.stopped() {
			return nil
		}
		var possible []fleet.Victim
		t := s.afterDepartures(c.Target.Name())
		for _, m := range s.tenantsOn(t) {
			if !s.protected(&m) {
				seen[m.Priority] = true
				possible = append(possible, fleet.Victim{ID: m.ID, Fate: m.fate, Target: t.Name(), Replicas: fleet.Unlimited})
			}
		}
		if most < replicas {
			most += int64(max(c.Room.Has, c.Room.Total(), s.cycle.Ask.Room(t.Without(possible)).Total()))
		}
	}
	if most < replicas {
		return nil
	}
	priorities := slices.Sorted(maps.Keys(seen))
	defer func() { s.maxPriority = math.MaxInt32 }()

	best := s.fillTargets(empty)
	for low, high := 0, len(priorities)-1; best != nil && low < high; {
		middle := (low + high) / 2
		s.maxPriority = priorities[middle]
		if p := s.fillTargets(emptyPlan()); p != nil {
			best, high = p, middle
		} else {
			low = middle + 1
		}
	}
	return best
}

// fillTargets goes through the candidates, first those where one more replica is cheapest, and makes
// as much of the missing room as it can on each.
func (s *search) fillTargets(p *plan) *plan {
	refused := s.place(p)
	for _, o := range s.rankCandidates(p, policy.Placement{Missing: 1, Whole: refused.Whole}) {
		if s.stopped() {
			return nil
		}
		replicas, _ := s.replicasToComplete(p, o.Candidate, s.replicasWanted(p, o.Candidate, refused))
		next := s.makeRoom(p, o.Candidate, replicas)
		if next == nil && !refused.Whole {
			next = s.makeMostRoom(p, o.Candidate, s.usableRoom(p, o.Candidate)+1, replicas-1)
		}
		if next == nil {
			continue
		}
		p, refused = next, s.place(next)
		if refused.Refusal == "" {
			return p
		}
	}
	return nil
}

// makeMostRoom returns the plan that makes room for the most replicas between low and high, or nil.
func (s *search) makeMostRoom(p *plan, c *policy.Candidate, low, high int32) (best *plan) {
	for low <= high {
		middle := low + (high-low)/2
		if next := s.makeRoom(p, c, middle); next != nil {
			best, low = next, middle+1
		} else {
			high = middle - 1
		}
	}
	return best
}
