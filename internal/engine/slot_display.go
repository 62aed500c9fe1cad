package engine

import "github.com/berth/berth/fleet"

// ShowsSlots reports whether [Engine.SlotStatus] says anything true of a reservation. It does not for a
// gang, whose slots are handed to its pods one by one. Nor does it while the source is down: a replica
// that has just started has seen no node yet, and would call every slot stranded.
func (e *Engine) ShowsSlots(r *fleet.Reservation) bool {
	return keepsItselfWhole(r) && (e.source == nil || e.source.Health() == nil)
}

// ShowsBooking is the same for [Engine.BookingStatus].
func (e *Engine) ShowsBooking(r *fleet.Reservation) bool {
	return r != nil && r.State == fleet.Booked && (e.source == nil || e.source.Health() == nil)
}
