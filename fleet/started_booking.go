package fleet

import "cmp"

// bookedRoomNotYetFree returns, for each booking that has started, the idle room that other work than borrowers is in the way of.
// Its own claimants cannot use that room, and it does not count against the claimants of others.
//
// A booking starts whether or not its room is free, and must not take the room of an older reservation. Say that a
// node of 8 has a pod of 4 that does not end, and that the other 4 are lent slots, or booked for an hour from now.
// A newer booking of 4 starts there. The 4 that are unused are not its own, and its claimants wait for the pod.
func (t *Target) bookedRoomNotYetFree() map[*Reservation]Resources {
	bookings := t.startedBookings()
	if len(bookings) == 0 || t.state.free.Covers(t.outstandingWithPromises()) {
		return nil
	}
	rooms := map[*Reservation]Resources{}
	for _, h := range bookings {
		isNewer := func(r *Reservation) bool { return r.State == Gathering || compareAges(r, h.reservation) > 0 }
		recalled := t.withoutTenants(func(n *Tenant) bool { return !n.InSlots && n.Priority <= h.workload().Priority && t.isOnLoan(n.ID) })
		state := recalled.state.withCalendar(newCalendar(t.state.calendar.entriesExcept(isNewer)))
		older := deriveTarget(t.name, state, recalled.holdsExcept(func(other *hold) bool {
			return other.reservation.State == Nominated || other.reservation.wasBooked() && isNewer(other.reservation)
		}))
		owed := older.inUse()
		if older.promises != nil {
			// Room that is promised for after this booking has expired is no obstacle to its claimants.
			owed = owed.Add(older.promises.largestGap(&borrowing{endsAt: h.reservation.ExpiresAt}))
		}
		rooms[h.reservation] = owed.Sub(state.free).Min(state.chargeOf(h, t.holds).outstanding).nonZero()
	}
	return rooms
}

// outstandingWithPromises is what is outstanding for a workload that may use no promised room, however the target has been opened.
func (t *Target) outstandingWithPromises() Resources {
	if t.promises == nil {
		return t.outstanding
	}
	return t.promises.inUse.Add(t.promises.largestGap(&borrowing{}))
}

func (t *Target) startedBookings() []*hold {
	if !t.hasSlots {
		return nil
	}
	return t.holdsExcept(func(h *hold) bool { return !h.reservation.wasBooked() })
}

func (r *Reservation) wasBooked() bool {
	return !r.StartsAt.IsZero() && r.State != Nominated && !r.IsFuture()
}

// compareAges puts first the reservation that was asked for first.
func compareAges(a, b *Reservation) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), a.Workload.Compare(b.Workload.ID))
}
