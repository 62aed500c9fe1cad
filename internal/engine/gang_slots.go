package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// The bind of a gang's member turns one of the gang's slots into the pod's own hold. If the bind does not land, the hold
// turns back into a slot. Each happens in one transaction, so nobody else can take the room in between. The gang's
// reservation stays when its last slot is taken, so that it can get one back.

var errNoSlot = errors.New("the pod's gang has no room")

// takeSlot gives up one slot of a gang for a write to one target: one on that target, if there is one, and
// otherwise another, which has then moved. It reports whether the slot's room is all that the write needs.
func takeSlot(tx *reservation.Tx, w Write) (covered bool, err error) {
	slots := tx.Records().Reservation(*w.TakesSlotOf)
	if slots == nil || len(slots.Assignments) == 0 {
		return false, errNoSlot
	}
	rest := slots.Clone()
	taken := cmp.Or(rest.On(w.After[0].Target), &rest.Assignments[0])
	taken.Replicas--
	covered = taken.Target == w.After[0].Target && slots.Workload.Shares(1)[0].Cost.Covers(w.Workload.Shares(1)[0].Cost)
	rest.Assignments = slices.DeleteFunc(rest.Assignments, func(a fleet.Assignment) bool { return a.Replicas == 0 })
	tx.Put(rest)
	return covered, nil
}

// returnSlot follows the end of a hold whose write has not landed. If its slot cannot be had again, the gang's waiter finds another.
func returnSlot(tx *reservation.Tx, ended *fleet.Reservation) {
	if ended.Write == nil || ended.Write.SlotOf == nil {
		return
	}
	view := tx.View()
	slots := view.Reservation(*ended.Write.SlotOf)
	if slots == nil {
		return
	}
	more, target := slots.Clone(), ended.Assignments[0].Target
	if a := more.On(target); a != nil {
		a.Replicas++
	} else {
		more.Assignments = view.Ask(&slots.Workload, slots.Advance).Reserve(union(slots.Assignments, ended.Assignments[:1]), slots.CreatedAt, slots.ExpiresAt).Assignments
	}
	// The slot takes no more than the hold did, unless the members' claims differ.
	if ended.Workload.Shares(1)[0].Cost.Covers(slots.Workload.Shares(1)[0].Cost) || view.Check(more) == nil {
		tx.Put(more)
	}
}
