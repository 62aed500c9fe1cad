package preemption

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// propose turns a plan that places the workload into the answer.
func (s *search) propose(p *plan) *policy.Proposal {
	assignments, victims := s.place(p).Assignments, victimsOf(p.units)
	for id, d := range s.disruptionsOf(p.units...) {
		for i := range victims {
			if v := &victims[i]; v.Namespace == id.Namespace && slices.Contains(v.Budgets, id.Name) && d.pods > d.allowed {
				v.OverBudget = true
			}
		}
	}
	victims = append(victims, s.adoptDepartures(assignments, victims)...)
	slices.SortFunc(victims, func(a, b fleet.Victim) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Compare(b.ID), cmp.Compare(a.Target, b.Target),
			cmp.Compare(b.Keep, a.Keep), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Fate, b.Fate))
	})
	return &policy.Proposal{Assignments: assignments, Victims: victims, Optimal: !s.unproved}
}

// adoptDepartures returns the departures that the workload depends on, and that no other nomination
// will account for. They become its own victims.
//
// Say that it needs 5 CPU on a full target. Pod t1 of 3 CPU and pod t2 of 1 are terminating, and the
// search has chosen v, of 2 CPU. Without t1's room it would not fit, so t1 is listed as a victim that
// is [fleet.Leaving], and the nomination waits for it. It fits without t2's, so t2 is not listed.
//
// The same goes for the marks of a nomination that ends with this one: the workload's old one, or one
// that it cancels. They are adopted together if it needs their room, and otherwise end, so that those
// victims may stay.
func (s *search) adoptDepartures(assignments []fleet.Assignment, chosen []fleet.Victim) []fleet.Victim {
	var adopted []fleet.Victim
	keepIfNeeded := func(picks func(departure) bool, among []string) {
		if s.dropIfUnneeded(picks, assignments, chosen) {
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
	for _, ended := range s.nominationsEndedBy(chosen) {
		var targets []string
		for _, v := range ended.Victims {
			targets = append(targets, v.Target)
		}
		slices.Sort(targets)
		keepIfNeeded(func(d departure) bool { return d.by == ended }, slices.Compact(targets))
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

// nominationsEndedBy returns the nominations that a new one replaces.
func (s *search) nominationsEndedBy(chosen []fleet.Victim) []*fleet.Reservation {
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

// dropIfUnneeded stops counting on the departures that picks selects, if the assignments fit without
// their room. It reports whether they do.
func (s *search) dropIfUnneeded(picks func(departure) bool, assignments []fleet.Assignment, chosen []fleet.Victim) bool {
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
