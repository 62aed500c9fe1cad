package engine

import (
	"slices"

	"github.com/berth/berth/fleet"
)

// followChanges reports whether the changes since the last pass can make any booking due sooner. Most cannot, such
// as a pod that comes or goes, and a walk over ten thousand bookings for each of them would take a third of a core.
func (u *bookingUpkeep) followChanges(snapshot *fleet.Snapshot) (matter bool) {
	earlier := u.seen
	u.seen = snapshot
	if earlier == nil || len(earlier.Targets()) != len(snapshot.Targets()) {
		return true
	}
	for _, t := range snapshot.ChangedSince(earlier) {
		was := earlier.Target(t.Name())
		if was == nil || was.Tainted() != t.Tainted() || !slices.Equal(bookingsOn(was), bookingsOn(t)) {
			return true
		}
		known, isBooked := u.graces[was]
		if !isBooked {
			continue
		}
		graces := u.gracesOn(t)
		if slices.ContainsFunc(graces, func(g grace) bool { return !slices.Contains(known, g) }) {
			return true
		}
		delete(u.graces, was)
		u.graces[t] = graces
	}
	return false
}

func bookingsOn(t *fleet.Target) []*fleet.Reservation {
	return slices.DeleteFunc(t.Calendar(), func(r *fleet.Reservation) bool { return r.State != fleet.Booked })
}
