package preemption

import (
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// This file asks the profile's filters what they would say once victims have left. An
// eviction can change a verdict in either direction: it removes the pod that a custom
// filter objects to, or the peer that an affinity needs.

// needsCure reports whether a filter rejects a candidate for something other than room,
// and says that evictions could change that.
func needsCure(c *policy.Candidate) bool {
	rejection, rejected := c.Rejection()
	return rejected && rejection.Resolvable && !rejection.AboutRoom()
}

// rejectedWithout returns those of some targets that a filter rejects, for anything but room, once
// victims have left. So have the departures on these targets, and the victims of the workload's
// own nomination everywhere. If a filter fails, the search stops, and all count as rejected.
func (s *search) rejectedWithout(departures map[string][]departure, victims []fleet.Victim, targets []string) []string {
	if len(targets) == 0 || s.stopped() {
		return targets
	}
	var leaving []fleet.Victim
	for _, name := range targets {
		leaving = append(leaving, victimsAmong(departures[name])...)
	}
	if own := s.cycle.Ask.Nomination(); own != nil {
		for _, v := range own.Victims {
			stillCounts := slices.ContainsFunc(departures[v.Target], func(d departure) bool { return d.by == own })
			if stillCounts && !slices.Contains(targets, v.Target) {
				leaving = append(leaving, v)
			}
		}
	}
	again, err := s.cycle.FilterOn(s.fleetWithout(s.fleetWithout(s.cycle.Snapshot, leaving), victims), targets)
	if err != nil {
		s.filterErr = err
		return targets
	}
	s.effort += int64(len(targets))
	return slices.DeleteFunc(slices.Clone(targets), func(name string) bool {
		c := again.Candidate(name)
		return c != nil && c.Eligible()
	})
}

// fleetWithout is [fleet.Snapshot.Without], with its effort counted.
func (s *search) fleetWithout(snapshot *fleet.Snapshot, victims []fleet.Victim) *fleet.Snapshot {
	if len(victims) == 0 {
		return snapshot
	}
	s.effort += int64(len(snapshot.Targets()) / 8) // a pointer is copied for each
	counted := map[string]bool{}
	for _, v := range victims {
		if t := snapshot.Target(v.Target); t != nil && !counted[v.Target] {
			counted[v.Target] = true
			s.effort += int64(len(t.Report().Running))
		}
	}
	return snapshot.Without(victims)
}

// rejectedUnder is rejectedWithout for the victims of a plan.
func (s *search) rejectedUnder(p *plan, targets ...string) []string {
	return s.rejectedWithout(s.departures, victimsOf(p.units), targets)
}

func (s *search) passesFilters(p *plan, c *policy.Candidate) bool {
	return len(s.rejectedUnder(p, c.Target.Name())) == 0
}

// passesRecheck reports whether the filters accept a proposal's targets once its victims have left.
func (s *search) passesRecheck(proposal *policy.Proposal) bool {
	return len(s.rejectedWithout(s.departures, proposal.Victims, targetsOf(proposal.Assignments))) == 0
}

// placeRechecked places the workload on targets that pass the filters under a plan.
func (s *search) placeRechecked(p *plan, rooms map[*policy.Candidate]fleet.Room) policy.Placement {
	eligible := map[*policy.Candidate]bool{}
	var cured []string
	for _, c := range slices.Concat(s.curedByDepartures, p.cured) {
		eligible[c] = true
		cured = append(cured, c.Target.Name())
	}
	for rejected := s.rejectedUnder(p, cured...); !s.stopped(); {
		for _, name := range rejected {
			eligible[s.cycle.Candidate(name)] = false
		}
		maps.Copy(eligible, p.assumedCured)
		s.effort += int64(len(s.cycle.Candidates))
		placement := s.cycle.PlaceAmong(rooms, eligible)
		rejected = slices.DeleteFunc(s.rejectedUnder(p, targetsOf(placement.Assignments)...), func(name string) bool {
			return p.assumedCured[s.cycle.Candidate(name)]
		})
		if len(rejected) == 0 {
			return placement
		}
	}
	return policy.Placement{Refusal: "the search was stopped"}
}

// keepNeeded protects, for the rest of the search, each of some units whose eviction alone makes a
// filter reject a candidate. It reports whether there was any.
func (s *search) keepNeeded(p *plan, c *policy.Candidate, units []evictionUnit) (found bool) {
	s.unproved = true
	for _, u := range units {
		if !s.passesFilters(s.withMoreUnits(p, []evictionUnit{u}), c) {
			s.neededByFilter[u.key], found = true, true
		}
	}
	return found
}

func targetsOf(assignments []fleet.Assignment) []string {
	targets := make([]string, len(assignments))
	for i, a := range assignments {
		targets[i] = a.Target
	}
	return targets
}
