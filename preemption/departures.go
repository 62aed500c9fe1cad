package preemption

import (
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// leaving is the room that will come free without any new victim. The search
// starts from the fleet as it will be then.
type leaving struct {
	// departures are, per target, the marks of all nominations and the pods that are terminating.
	departures map[string][]departure
	bases      map[string]*fleet.Target
	baseRooms  map[*policy.Candidate]fleet.Room
}

type departure struct {
	fleet.Victim
	// by is the nomination that marked it, or nil.
	by *fleet.Reservation
}

func (s *search) assumeLeaving() {
	s.leaving = leaving{map[string][]departure{}, map[string]*fleet.Target{}, map[*policy.Candidate]fleet.Room{}}
	for m := range s.cycle.Snapshot.Marks(fleet.ID{}) {
		s.departures[m.Target] = append(s.departures[m.Target], departure{*m.Victim, m.By})
	}
	if own := s.cycle.Ask.Nomination(); own != nil {
		for _, a := range own.Assignments {
			cancel := fleet.Victim{ID: own.Workload.ID, Fate: fleet.CancelNomination, Target: a.Target}
			s.departures[a.Target] = append(s.departures[a.Target], departure{Victim: cancel})
		}
	}
	for _, c := range s.candidates {
		if s.losesAny(c.Target) && !s.stopped() {
			s.baseRooms[c] = s.cycle.Ask.Room(s.base(c.Target.Name()))
		}
	}
}

func (s *search) losesAny(t *fleet.Target) bool {
	return t.HasTerminating() || len(s.departures[t.Name()]) > 0
}

// base returns a target once all that is leaving has left, or nil if there is none of that name.
func (s *search) base(name string) *fleet.Target {
	if t := s.bases[name]; t != nil {
		return t
	}
	t := s.cycle.Snapshot.Target(name)
	if t == nil || !s.losesAny(t) {
		return t
	}
	s.departures[name] = append(s.departures[name], terminatingOn(t)...)
	s.bases[name] = t.Without(victimsAmong(s.departures[name]))
	return s.bases[name]
}

func terminatingOn(t *fleet.Target) []departure {
	var departures []departure
	for _, tenant := range t.Tenants() {
		if tenant.Terminating {
			departures = append(departures, departure{Victim: fleet.Victim{
				ID: tenant.ID, Fate: fleet.Leaving, Target: t.Name(), Priority: tenant.Priority, Replicas: clamp(tenant.Pods),
			}})
		}
	}
	return departures
}

func victimsAmong(departures []departure) []fleet.Victim {
	victims := make([]fleet.Victim, len(departures))
	for i, d := range departures {
		victims[i] = d.Victim
	}
	return victims
}

// stillGood reports whether the workload's nomination is for what it asks now, and will fit.
func (s *search) stillGood(own *fleet.Reservation) bool {
	none := emptyPlan()
	if own.Workload.Fingerprint() != s.cycle.Workload.Fingerprint() {
		return false
	}
	for _, a := range own.Assignments {
		c := s.cycle.Candidate(a.Target)
		if s.stopped() || c == nil || !c.Eligible() && !needsCure(c) {
			return false
		}
		if s.room(none, c).Total() < a.Replicas || len(s.stillThere(none, a.Target)) > 0 {
			return false
		}
	}
	return !s.rechecks || len(s.rejectedUnder(none, targetsOf(own.Assignments)...)) == 0
}

// adopt returns the departures that the assignments depend on and that no
// surviving nomination accounts for: the marks of the workload's old nomination and
// of those that it cancels, and terminating pods. They become its own victims.
func (s *search) adopt(assignments []fleet.Assignment, chosen []fleet.Victim) []fleet.Victim {
	var adopted []fleet.Victim
	keepIfNeeded := func(picks func(departure) bool, among []string) {
		if s.canForget(picks, assignments, chosen) {
			return
		}
		for _, name := range among {
			for _, d := range s.departures[name] {
				if picks(d) {
					adopted = append(adopted, d.Victim)
				}
			}
		}
	}
	for _, ended := range s.endedBy(chosen) {
		var homes []string
		for _, v := range ended.Victims {
			homes = append(homes, v.Target)
		}
		slices.Sort(homes)
		keepIfNeeded(func(d departure) bool { return d.by == ended }, slices.Compact(homes))
	}
	for _, a := range assignments {
		for _, terminating := range slices.Clone(s.departures[a.Target]) {
			if terminating.by == nil && terminating.Fate == fleet.Leaving {
				keepIfNeeded(func(d departure) bool {
					return d.by == nil && d.Fate == fleet.Leaving && d.ID == terminating.ID && d.Target == a.Target
				}, []string{a.Target})
			}
		}
	}
	return adopted
}

// endedBy returns the nominations that a new one replaces.
func (s *search) endedBy(chosen []fleet.Victim) []*fleet.Reservation {
	var ended []*fleet.Reservation
	if own := s.cycle.Ask.Nomination(); own != nil {
		ended = append(ended, own)
	}
	for _, v := range chosen {
		if r := s.cycle.Snapshot.Nomination(v.ID); v.Fate == fleet.CancelNomination && !slices.Contains(ended, r) {
			ended = append(ended, r)
		}
	}
	return ended
}

// canForget stops counting on some departures, if the assignments fit without them.
func (s *search) canForget(picks func(departure) bool, assignments []fleet.Assignment, chosen []fleet.Victim) bool {
	rest := map[string][]departure{}
	for _, a := range assignments {
		if s.stopped() {
			return true
		}
		if !slices.ContainsFunc(s.departures[a.Target], picks) {
			continue
		}
		rest[a.Target] = slices.DeleteFunc(slices.Clone(s.departures[a.Target]), picks)
		t := s.cycle.Snapshot.Target(a.Target).Without(victimsAmong(rest[a.Target])).Without(chosen)
		stays := func(d departure) bool {
			return picks(d) && slices.ContainsFunc(s.cycle.Eviction.Required[a.Target], d.Matches)
		}
		if s.cycle.Ask.Room(t).Total() < a.Replicas || slices.ContainsFunc(s.departures[a.Target], stays) {
			return false
		}
	}
	if s.rechecks { // a filter may count on the old nomination's victims on any target
		for name, departures := range s.departures {
			rest[name] = slices.DeleteFunc(slices.Clone(departures), picks)
		}
		if len(s.rejectedWithout(rest, chosen, targetsOf(assignments))) > 0 {
			return false
		}
	}
	maps.Copy(s.departures, rest)
	return true
}
