package engine

import (
	"cmp"
	"fmt"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// checkReplaceable refuses to replace a reservation that is not the caller's to replace.
func checkReplaceable(view *reservation.View, req Request) error {
	if standing := view.Reservation(req.Workload.ID); standing != nil && standing.Write != nil {
		return errWritePending(standing)
	}
	return cmp.Or(checkNameFree(view, req), checkSameMaker(view, req))
}

// checkNameFree keeps an advance reservation and an ordinary workload from taking
// each other's name, whether it is granted, nominated or queued.
func checkNameFree(view *reservation.View, req Request) error {
	w := req.Workload
	differs := func(r *fleet.Reservation) bool { return r != nil && r.Advance != req.Advance }
	standing, entry := view.Reservation(w.ID), view.Entry(w.ID)
	// Claims name an advance reservation without its kind, so there is one per name.
	if other := view.Advance(w.Namespace, w.Name); other != nil && (other == standing) != req.Advance {
		return errNameTaken(other.Workload.ID, true)
	}
	if differs(standing) || differs(view.Nomination(w.ID)) || entry != nil && entry.Advance != req.Advance {
		return errNameTaken(w.ID, !req.Advance)
	}
	return nil
}

func errNameTaken(id fleet.ID, advance bool) error {
	if advance {
		return fmt.Errorf("%w: %s is an advance reservation; use another name, or unreserve it", ErrConflict, id)
	}
	return fmt.Errorf("%w: %s has an ordinary reservation; use another name, or unreserve it", ErrConflict, id)
}
