package simulate

import (
	"context"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/reservation"
)

// restore stores the reservations that have room in the files, where they have it. They are facts, so nothing checks that they fit.
func (s *simulation) restore(ctx context.Context, ledger *reservation.Ledger, set *objects.Set) error {
	err := ledger.Update(ctx, func(tx *reservation.Tx) error {
		for _, given := range set.Held {
			held := given.Clone()
			held.Workload = *s.engine.Counted(&held.Workload)
			// The engine lets a Reservation object replace only the slots that an object has asked for.
			if slices.ContainsFunc(set.Pending, func(p objects.Pending) bool { return p.Slots != nil && p.Workload.ID == held.Workload.ID }) {
				held.Object = &fleet.ObjectVersion{}
			}
			tx.Put(held)
		}
		return nil
	})
	if err == nil && len(set.Reserved) > 0 {
		s.matchReserved(set.Reserved)
	}
	return err
}

// matchReserved leaves each printed target with the room that the server had free. If 8 GPUs were
// reserved there, and the reservations in the files explain 6, the other 2 count as used.
func (s *simulation) matchReserved(printed map[string]objects.ReservedRoom) {
	setUsed := func(used func(*fleet.Target, objects.ReservedRoom) fleet.Resources) {
		snapshot, reports := s.engine.Latest().Snapshot, map[string]*fleet.Report{}
		for name, reserved := range printed {
			report := *snapshot.Target(name).Report()
			report.Used, reports[name] = used(snapshot.Target(name), reserved), &report
		}
		s.engine.Observe(reservation.Observation{Reports: reports})
	}
	// What is held comes first, since a borrower can be on room that the restored reservations only promise.
	setUsed(func(t *fleet.Target, reserved objects.ReservedRoom) fleet.Resources {
		return t.Occupied().Add(reserved.All.Sub(reserved.Promised)).Sub(t.Reserved().Sub(t.Promised()))
	})
	// Nobody can borrow from a reservation that is not in the files.
	setUsed(func(t *fleet.Target, reserved objects.ReservedRoom) fleet.Resources {
		return t.Occupied().Add(reserved.Promised.Sub(t.Promised()))
	})
}
