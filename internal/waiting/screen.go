package waiting

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// screen reports whether a Ready waiter is worth a try, and blocks it if the bound rules
// one out. offered is the fleet less the room that is left to those ahead of it.
func (l *List) screen(s *status, snapshot, offered *fleet.Snapshot) (worthTrying bool) {
	if s.Paused != nil && s.Paused(snapshot) {
		return false
	}
	if l.hopeless(s, snapshot, offered) {
		s.endTry(Result{State: Blocked, RetryAt: s.until}, time.Time{})
		return false
	}
	return true
}

// hopeless runs the cheapest tests first, since one release can make thousands of waiters
// Ready, of which the first takes the room.
func (l *List) hopeless(s *status, snapshot, offered *fleet.Snapshot) bool {
	if s.opened != nil {
		stillOpen := l.stillOpen(s, offered)
		return len(stillOpen) == 0 || !l.bound.couldFit(snapshot, s.demand, s.Workload.Replicas) || !s.Allows(offered, stillOpen)
	}
	w := s.Workload
	s.unbounded = w.Replicas == 0 || w.HasNoReplicas() || w.Claim != "" || snapshot.Nomination(w.ID) != nil ||
		len(snapshot.Ask(w, s.Advance).Current()) > 0 || s.Advance && hasClaimants(snapshot, w)
	return !s.unbounded && !l.bound.couldFit(snapshot, s.demand, w.Replicas)
}

// stillOpen returns those of the targets that made a waiter Ready which may still take a replica.
func (l *List) stillOpen(s *status, snapshot *fleet.Snapshot) (open []*fleet.Target) {
	for _, opened := range s.opened {
		if t := snapshot.Target(opened.Name()); t != nil && l.bound.roomOf(t).replicasOf(s.demand) > 0 {
			open = append(open, t)
		}
	}
	return open
}

// hasClaimants reports whether workloads already claim an advance reservation, and so pay for some of its slots.
func hasClaimants(snapshot *fleet.Snapshot, advance *fleet.Workload) bool {
	return slices.ContainsFunc(snapshot.Targets(), func(t *fleet.Target) bool {
		for r := range t.Reservations() {
			if r.Workload.Claim == advance.Name && r.Workload.Namespace == advance.Namespace {
				return true
			}
		}
		return slices.ContainsFunc(t.Report().Running, func(r *fleet.Running) bool { return r.Claim == advance.Name && r.Namespace == advance.Namespace })
	})
}
