package preemption

import (
	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// departureState is what will leave without any new victim. The search starts from the fleet as it
// will be then, so that nobody is evicted for room that is coming free anyway.
type departureState struct {
	// departures are, per target, the marks of all nominations and the pods that are terminating.
	departures map[string][]departure
	// departedTargets and departedRooms are the targets that have departures, and their room, once those have left.
	departedTargets map[string]*fleet.Target
	departedRooms   map[*policy.Candidate]fleet.Room
}

// departure is a victim of a standing nomination, a workload's terminating pods, or the preemptor's
// own old nomination.
type departure struct {
	fleet.Victim
	// by is the nomination that marked it, or nil.
	by *fleet.Reservation
}

func (s *search) collectDepartures() {
	s.departureState = departureState{map[string][]departure{}, map[string]*fleet.Target{}, map[*policy.Candidate]fleet.Room{}}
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
		if s.hasDepartures(c.Target) && !s.stopped() {
			s.departedRooms[c] = s.cycle.Ask.Room(s.afterDepartures(c.Target.Name()))
		}
	}
}

func (s *search) hasDepartures(t *fleet.Target) bool {
	return t.HasTerminating() || len(s.departures[t.Name()]) > 0
}

// afterDepartures returns a target once all that is leaving has left, or nil if there is none of that name.
func (s *search) afterDepartures(name string) *fleet.Target {
	if t := s.departedTargets[name]; t != nil {
		return t
	}
	t := s.cycle.Snapshot.Target(name)
	if t == nil || !s.hasDepartures(t) {
		return t
	}
	s.departures[name] = append(s.departures[name], terminatingOn(t)...)
	s.departedTargets[name] = t.Without(victimsAmong(s.departures[name]))
	return s.departedTargets[name]
}

func terminatingOn(t *fleet.Target) []departure {
	if !t.HasTerminating() {
		return nil
	}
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
