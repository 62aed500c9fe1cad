package engine

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// closedTargets are those on which a reservation keeps its usable slots, and must get no others.
//
// A placement would get them wrong. Say that a cordoned node has two slots, and that one of their claimants is
// terminating. The placement forgives the taint, since the reservation is there already, and counts the room of
// that claimant as the reservation's own. So it would put the stranded slot back, again and again. In the same
// way it would take back the room of a claimant that is a preemptor's victim. So a repair leaves these targets out.
type closedTargets struct {
	names []string
	// kept are the usable slots on them.
	kept []fleet.Assignment
}

func (e *Engine) closedTargetsOf(snapshot *fleet.Snapshot, r *fleet.Reservation, status SlotStatus) closedTargets {
	usable := withoutSlots(r, status.Stranded)
	held, _ := snapshot.Select(targetsOf(usable.Assignments))
	closed := closedTargets{names: targetsWithClaimantVictims(snapshot, r)}
	for name := range e.objections(snapshot, r, held) {
		closed.names = append(closed.names, name)
	}
	for _, a := range usable.Assignments {
		// A claimed slot that has lost a part stays too. A placement would look for a whole one in its place.
		if slices.Contains(closed.names, a.Target) || !a.Lost.IsZero() {
			closed.names, closed.kept = append(closed.names, a.Target), append(closed.kept, a)
		}
	}
	return closed
}

// targetsWithClaimantVictims returns where the room of a reservation's claimants is promised to somebody else.
func targetsWithClaimantVictims(snapshot *fleet.Snapshot, r *fleet.Reservation) (names []string) {
	for nomination := range snapshot.Nominations() {
		for _, v := range nomination.Victims {
			if nomination.Workload.ID != r.Workload.ID && isClaimant(snapshot, v, r) {
				names = append(names, v.Target)
			}
		}
	}
	return names
}

func isClaimant(snapshot *fleet.Snapshot, v fleet.Victim, of *fleet.Reservation) bool {
	t := snapshot.Target(v.Target)
	if t == nil || v.Namespace != of.Workload.Namespace {
		return false
	}
	if held := snapshot.Reservation(v.ID); held.On(v.Target) != nil && held.Workload.Claim == of.Workload.Name {
		return true
	}
	return slices.ContainsFunc(t.Report().Running, func(p *fleet.Running) bool { return p.Claim == of.Workload.Name && p.Matches(v.ID) })
}

// openTargets returns the others that the reservation may use. The kept slots tie it to their domain of a required topology.
func (c closedTargets) openTargets(snapshot *fleet.Snapshot, r *fleet.Reservation, allowed []string) []string {
	targets := snapshot.Targets()
	if allowed != nil {
		targets, _ = snapshot.Select(allowed)
	}
	anchor := fleet.Reservation{Workload: r.Workload, Assignments: c.kept}
	open := []string{} // Nil would mean all.
	for _, t := range targets {
		if !slices.Contains(c.names, t.Name()) && (len(c.kept) == 0 || mayMoveTo(snapshot, &anchor, t)) {
			open = append(open, t.Name())
		}
	}
	return open
}
