package handlers

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
)

// maxObstacles bounds the answer for a large booking on a busy fleet.
const maxObstacles = 100

// measuredReservation translates a reservation, with its slots or what is in their way.
func (s *server) measuredReservation(snapshot *fleet.Snapshot, r *fleet.Reservation) *openapi.Reservation {
	item := reservationOf(snapshot, r)
	item.Slots, item.Booking = s.slotsOf(snapshot, r), s.bookingOf(snapshot, r)
	return item
}

// reservationOf translates a reservation. A nomination comes with its victims, and what its workload holds already.
func reservationOf(snapshot *fleet.Snapshot, r *fleet.Reservation) *openapi.Reservation {
	item := openapi.ReservationOf(r)
	if r.State != fleet.Nominated {
		return item
	}
	item.Victims = openapi.VictimsOf(engine.Awaited(snapshot, r))
	granted := openapi.ReservationOf(snapshot.Reservation(r.Workload.ID))
	if granted == nil {
		return item
	}
	if onlyRecalls(r) {
		granted.Victims = item.Victims
		return granted
	}
	item.Granted = granted.Assignments
	if r.Repairs {
		// Nobody asked for this nomination, and its few minutes must not pass for the end of the reservation.
		item.CreatedAt, item.ExpiresAt, item.OwnedByObject = granted.CreatedAt, granted.ExpiresAt, granted.OwnedByObject
		item.StartTime, item.Lend = granted.StartTime, granted.Lend
	}
	return item
}

// onlyRecalls reports whether a nomination asks for no room, and only names the victims that must leave a booking's.
func onlyRecalls(nomination *fleet.Reservation) bool {
	return nomination.Repairs && !slices.ContainsFunc(nomination.Assignments, func(a fleet.Assignment) bool { return a.Replicas > 0 })
}

// grantOf returns what a nominee has been granted, which may be nil, and any other reservation as it is.
func grantOf(snapshot *fleet.Snapshot, r *fleet.Reservation) *fleet.Reservation {
	if r.State == fleet.Nominated {
		return snapshot.Reservation(r.Workload.ID)
	}
	return r
}

// slotsOf returns nil where there are no slots to show.
func (s *server) slotsOf(snapshot *fleet.Snapshot, r *fleet.Reservation) *openapi.Slots {
	r = grantOf(snapshot, r)
	if !s.engine.ShowsSlots(r) {
		return nil
	}
	status := s.engine.SlotStatus(snapshot, r)
	slots := &openapi.Slots{
		Size: status.Size, Claimed: status.Claimed, Idle: status.Idle, Lent: status.Lent, Missing: r.Missing, Stranded: strandedOf(status.Stranded),
	}
	if !status.LentRoom.IsZero() {
		slots.Borrowers = borrowersOf(snapshot, r)
	}
	return slots
}

func borrowersOf(snapshot *fleet.Snapshot, lender *fleet.Reservation) (borrowers []openapi.Borrower) {
	for _, a := range lender.Assignments {
		t := snapshot.Target(a.Target)
		if t == nil {
			continue
		}
		for _, loan := range t.Loans() {
			if loan.Lender.Workload.ID == lender.Workload.ID {
				borrowers = append(borrowers, openapi.Borrower{ID: openapi.ID(loan.Borrower), Target: a.Target, Room: loan.Room})
			}
		}
	}
	return borrowers
}

// bookingOf returns nil unless the reservation is a booking that has not started.
func (s *server) bookingOf(snapshot *fleet.Snapshot, r *fleet.Reservation) *openapi.Booking {
	r = grantOf(snapshot, r)
	if !s.engine.ShowsBooking(r) {
		return nil
	}
	status := s.engine.BookingStatus(snapshot, r)
	booking := &openapi.Booking{Size: status.Size, Clear: status.Clear, Stranded: strandedOf(status.Stranded), Message: engine.DescribeBooking(status)}
	obstacles := slices.Compact(status.InTheWay)
	for _, o := range obstacles[:min(len(obstacles), maxObstacles)] {
		booking.InTheWay = append(booking.InTheWay, openapi.Obstacle{ID: openapi.ID(o.ID), Target: o.Target})
	}
	return booking
}

func strandedOf(stranded []engine.Stranded) (out []openapi.StrandedSlots) {
	for _, s := range stranded {
		out = append(out, openapi.StrandedSlots{Target: s.Target, Slots: s.Slots, Cause: s.Cause})
	}
	return out
}
