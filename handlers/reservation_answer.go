package handlers

import (
	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
)

// measuredReservation translates a reservation, with its slots.
func (s *server) measuredReservation(snapshot *fleet.Snapshot, r *fleet.Reservation) *openapi.Reservation {
	item := reservationOf(snapshot, r)
	item.Slots = s.slotsOf(snapshot, r)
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
	item.Granted = granted.Assignments
	if r.Repairs {
		// Nobody asked for this nomination, and its few minutes must not pass for the end of the reservation.
		item.CreatedAt, item.ExpiresAt, item.OwnedByObject = granted.CreatedAt, granted.ExpiresAt, granted.OwnedByObject
	}
	return item
}

// slotsOf returns nil where there are no slots to show. Those of a nominee are the ones that it has been granted.
func (s *server) slotsOf(snapshot *fleet.Snapshot, r *fleet.Reservation) *openapi.Slots {
	if r.State == fleet.Nominated {
		r = snapshot.Reservation(r.Workload.ID)
	}
	if !s.engine.ShowsSlots(r) {
		return nil
	}
	status := s.engine.SlotStatus(snapshot, r)
	slots := &openapi.Slots{Size: status.Size, Claimed: status.Claimed, Idle: status.Idle, Missing: r.Missing}
	for _, stranded := range status.Stranded {
		slots.Stranded = append(slots.Stranded, openapi.StrandedSlots{Target: stranded.Target, Slots: stranded.Slots, Cause: stranded.Cause})
	}
	return slots
}
