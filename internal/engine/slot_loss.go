package engine

import (
	"context"
	"fmt"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// takeSlots takes a victim's room from an advance reservation. The reservation stays, with its expiry, and waits for other room.
func (e *Engine) takeSlots(ctx context.Context, tx *reservation.Tx, r *fleet.Reservation, v fleet.Victim, preemptor *fleet.Workload) {
	if r.On(v.Target) == nil {
		return // It has gone whole, as the victim on another target.
	}
	rest, what := withoutAnySlot(r), "all its slots"
	if !v.Room.IsZero() {
		rest, what = r.WithRoomLost(v.Target, v.Room), fmt.Sprintf("%s on %s", v.Room, v.Target)
	}
	if r.Workload.OnPreemption == fleet.Drop {
		rest = withoutWhatItLost(rest, v.Target)
		rest.Missing = r.Missing
	}
	e.tell(tx, r, Notice{Reason: "SlotsLost", Warning: true, Message: fmt.Sprintf(
		"Lost %s to %s (priority %d, over %d)", what, preemptor.ID, preemptor.Priority, r.Workload.Priority)})
	if rest.SlotCount() == 0 || !keepsItselfWhole(r) {
		e.end(ctx, tx, r, "preempted")
		return
	}
	tx.Put(rest)
}

// withoutWhatItLost gives up the slots on a target that are short.
func withoutWhatItLost(r *fleet.Reservation, target string) *fleet.Reservation {
	for r.On(target) != nil && !r.On(target).Lost.IsZero() {
		r = r.WithSlotsMissing(target, 1)
	}
	return r
}
