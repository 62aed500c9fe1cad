package waiting

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// NominationDue returns when a nomination is to be ended or renewed. While it waits for pods that are
// terminating it is renewed halfway through its lifetime, so that the preemptor has time left once they have gone.
func NominationDue(snapshot *fleet.Snapshot, r *fleet.Reservation, lifetime time.Duration) (due time.Time, renew bool) {
	if awaitsTermination(snapshot, r) {
		return r.ExpiresAt.Add(-lifetime / 2), true
	}
	return r.ExpiresAt, false
}

// awaitsTermination also covers a nominee whose own victims are gone, and that counts
// on the room that those of another leave over.
func awaitsTermination(snapshot *fleet.Snapshot, r *fleet.Reservation) bool {
	unevicted := false
	for i := range r.Victims {
		remains, terminating := snapshot.Remains(&r.Victims[i])
		if terminating {
			return true
		}
		unevicted = unevicted || remains
	}
	return !unevicted && slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool {
		t := snapshot.Target(a.Target)
		return t != nil && t.HasTerminating() && snapshot.Ask(&r.Workload, r.Advance).Room(t).Total() < a.Replicas
	})
}

// IsBeingPreempted reports whether a queued victim must wait until its preemptor has its room
// and its own pods are gone, so that it never takes that room back or runs beside its old self.
func IsBeingPreempted(snapshot *fleet.Snapshot, entry *reservation.Entry) bool {
	id := entry.Workload.ID
	switch {
	case len(snapshot.MarksOn(id)) > 0:
		return true
	case entry.PreemptedBy == nil:
		return false
	case snapshot.Nomination(*entry.PreemptedBy) != nil:
		return true
	}
	r := snapshot.Reservation(id)
	return r != nil && slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool {
		_, terminating := snapshot.Remains(&fleet.Victim{ID: id, Fate: fleet.Leaving, Target: a.Target})
		return terminating
	})
}
