package waiting

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// screen reports whether a Ready waiter is worth a try, and blocks it if the bound rules
// one out. offered is the fleet less the room that is set aside for those ahead of it.
func (l *List) screen(s *status, snapshot, offered *fleet.Snapshot) (worthTrying bool) {
	if s.Paused != nil && s.Paused(snapshot) {
		return false
	}
	if s.promising == nil {
		s.unbounded = hasRoomOfItsOwn(snapshot, s.Waiter)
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
	if s.promising == nil {
		return !s.unbounded && !l.fleetCouldTake(s, snapshot)
	}
	stillPromising := l.stillPromising(s, offered)
	return len(stillPromising) == 0 || !l.bound.nodesCouldTake(stillPromising, s, 1) || !l.fleetCouldTake(s, snapshot) || !s.Allows(offered, stillPromising)
}

// fleetCouldTake reports whether the bound leaves room for all of a waiter's replicas, by totals and then by nodes.
func (l *List) fleetCouldTake(s *status, snapshot *fleet.Snapshot) bool {
	return l.bound.couldFit(snapshot, s.demand, s.Workload.Replicas) && l.bound.nodesCouldTake(snapshot.Targets(), s, s.replicas)
}

// hasRoomOfItsOwn reports whether a waiter needs less free room than its replicas cost, so that the bound does not apply.
func hasRoomOfItsOwn(snapshot *fleet.Snapshot, waiter *Waiter) bool {
	w := waiter.Workload
	return w.Replicas == 0 || w.HasNoReplicas() || w.Claim != "" || snapshot.Nomination(w.ID) != nil ||
		len(snapshot.Ask(w, waiter.Advance).Current()) > 0 || waiter.Advance && hasClaimants(snapshot, w)
}

// stillPromising returns those of the targets that made a waiter Ready which may still take a replica.
func (l *List) stillPromising(s *status, snapshot *fleet.Snapshot) (open []*fleet.Target) {
	for _, promising := range s.promising {
		if t := snapshot.Target(promising.Name()); t != nil && l.bound.roomOf(t).replicasOf(s.demand) > 0 {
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
