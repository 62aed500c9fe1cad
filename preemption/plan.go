package preemption

import (
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// plan is a set of victims, with the fleet as it would be without them. It is copied to be changed, so
// a search can try something and go back.
type plan struct {
	units []evictionUnit
	// proved says that the units are the best for the room that was asked of them.
	proved bool
	// soleTarget is the candidate that must take the whole workload, if there is one.
	soleTarget *policy.Candidate
	// cured are the rejected candidates that the units were chosen to make the filters accept.
	cured []*policy.Candidate
	// assumedCured count as accepted, in a plan that only asks how much room it would need.
	assumedCured map[*policy.Candidate]bool

	// targets and rooms hold only what the units change. groups caches findGroup.
	targets map[string]*fleet.Target
	rooms   map[*policy.Candidate]fleet.Room
	groups  map[groupKey]*evictionGroup
}

func emptyPlan() *plan {
	return &plan{proved: true, targets: map[string]*fleet.Target{}, rooms: map[*policy.Candidate]fleet.Room{}, groups: map[groupKey]*evictionGroup{}}
}

// targetUnder returns a target as it will be under a plan, or nil if there is none of that name.
func (s *search) targetUnder(p *plan, name string) *fleet.Target {
	if t := p.targets[name]; t != nil {
		return t
	}
	return s.afterDepartures(name)
}

// candidateUnder is targetUnder for a candidate. It saves the lookup by name if nothing leaves there.
func (s *search) candidateUnder(p *plan, c *policy.Candidate) *fleet.Target {
	if name := c.Target.Name(); p.targets[name] != nil || s.hasDepartures(c.Target) {
		return s.targetUnder(p, name)
	}
	return c.Target
}

// room returns a candidate's room under a plan, whatever the filters say.
func (s *search) room(p *plan, c *policy.Candidate) fleet.Room {
	if room, changed := p.rooms[c]; changed {
		return room
	}
	if room, changed := s.departedRooms[c]; changed {
		return room
	}
	return c.Room
}

// withUnits returns a plan with other units. Only the targets of those in changed are derived again.
func (s *search) withUnits(p *plan, units, changed []evictionUnit) *plan {
	next := &plan{
		units: units, proved: p.proved, soleTarget: p.soleTarget, cured: p.cured,
		targets: maps.Clone(p.targets), rooms: maps.Clone(p.rooms), groups: map[groupKey]*evictionGroup{},
	}
	onTarget := map[string][]victimPods{}
	for _, u := range changed {
		for _, v := range u.victims {
			onTarget[v.target.Name()] = nil
		}
	}
	for _, u := range units {
		for _, v := range u.victims {
			if pods, isChanged := onTarget[v.target.Name()]; isChanged {
				onTarget[v.target.Name()] = append(pods, v)
			}
		}
	}
	s.effort += int64(len(units)+len(p.targets)) / 4
	for name, pods := range onTarget {
		if s.stopped() {
			return next
		}
		t := s.afterDepartures(name)
		next.targets[name] = t.Without(victimsOf([]evictionUnit{{victims: pods}}))
		s.effort += int64(len(t.Report().Running) + len(pods))
		if candidate := s.cycle.Candidate(name); candidate != nil {
			next.rooms[candidate] = s.cycle.Ask.Room(next.targets[name])
		}
	}
	return next
}

// withMoreUnits returns a plan with more units. If a group that was shrunk before now goes whole, its
// units become one, so that trimming cannot give back a part that is below the group's minimum.
func (s *search) withMoreUnits(p *plan, more []evictionUnit) *plan {
	units := slices.Clone(p.units)
	for _, u := range more {
		if u.whole() && u.minPods != notElastic {
			u.victims = slices.Clone(u.victims)
			units = slices.DeleteFunc(units, func(earlier evictionUnit) bool {
				if earlier.key == u.key {
					u.victims = append(u.victims, earlier.victims...)
				}
				return earlier.key == u.key
			})
		}
		units = append(units, u)
	}
	return s.withUnits(p, units, more)
}

// podsTakenFrom returns how many of a tenant's pods a plan evicts already.
func (p *plan) podsTakenFrom(m *locatedTenant) (pods int64) {
	for _, u := range p.units {
		for _, v := range u.victims {
			if v.ID == m.ID && v.fate == m.fate && v.target.Name() == m.target.Name() {
				pods += v.count
			}
		}
	}
	return pods
}

// place divides the workload's replicas over the room that a plan leaves.
func (s *search) place(p *plan) policy.Placement {
	if p.soleTarget != nil {
		if s.room(p, p.soleTarget).Total() < s.cycle.Workload.Replicas || s.rechecks && !s.passesFilters(p, p.soleTarget) {
			return policy.Placement{Refusal: "no room"}
		}
		return policy.Placement{Assignments: []fleet.Assignment{{Target: p.soleTarget.Target.Name(), Replicas: s.cycle.Workload.Replicas}}}
	}
	rooms := maps.Clone(s.departedRooms)
	maps.Copy(rooms, p.rooms)
	if s.rechecks {
		return s.placeRechecked(p, rooms)
	}
	s.effort += int64(len(s.cycle.Candidates))
	return s.cycle.PlaceWith(rooms)
}

// suffices reports whether a plan places the workload. Adding up its room first is far quicker than a placement.
func (s *search) suffices(p *plan) bool {
	return s.totalRoom(p) >= int64(s.cycle.Workload.Replicas) && s.place(p).Refusal == ""
}

// totalRoom adds up the replicas that the candidates can take under a plan.
func (s *search) totalRoom(p *plan) int64 {
	room, none := s.roomAtStart, &plan{}
	for c, changed := range p.rooms {
		room += int64(changed.Total()) - int64(s.room(none, c).Total())
	}
	return room
}
