package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
)

// pendingBooking is for an advance reservation that has been granted, and waits for its start.
func (e *Engine) pendingBooking(snapshot *fleet.Snapshot, r *fleet.Reservation) Pending {
	p := Pending{Request: requestOnOwnTargets(snapshot, r)}
	p.StartsAt, p.Lend, p.expiresAt = r.StartsAt, r.Lend, new(r.ExpiresAt)
	p.WaitsFor = []string{"it is booked, and starts at " + r.StartsAt.UTC().Format(time.RFC3339)}
	status := e.BookingStatus(snapshot, r)
	if status.Clear < status.Size {
		outlook := DescribeBooking(status)
		p.Notes = []string{strings.ToLower(outlook[:1]) + outlook[1:]}
	}
	if status.Booked < status.Size {
		// The slots that it lacks can go to any target that its owner has allowed.
		p.Targets = nil
		if r.Terms != nil {
			p.Targets = slices.DeleteFunc(slices.Clone(r.Terms.Targets), func(name string) bool { return snapshot.Target(name) == nil })
		}
	}
	return p
}

// pendingRepair is for an advance reservation with missing or stranded slots. It waits only for room, and may preempt for
// that, so it is explained by the request that its [slotRepair] makes.
func (e *Engine) pendingRepair(snapshot *fleet.Snapshot, r *fleet.Reservation, status SlotStatus) Pending {
	repair := &slotRepair{Engine: e, standing: r, closed: e.closedTargetsOf(snapshot, r, status), recall: recallOfStranded(snapshot, r, status)}
	slots := status.Size
	if nomination := snapshot.Nomination(r.Workload.ID); nomination != nil {
		slots = repair.nominatedSlots(nomination, status)
	}
	p := Pending{Request: repair.request(snapshot, slots)}
	p.Notes = []string{fmt.Sprintf("it has %d of its %d slots, and asks for the rest again", status.Usable(), status.Size)}
	if len(status.Stranded) > 0 {
		p.Notes = append(p.Notes, DescribeStranded(status.Stranded))
	}
	return p
}
