package engine

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// berth keeps an advance reservation whole by itself. Each of its slots is in one of four states:
//
//	claimed   a claimant uses it. It stays where it is.
//	idle      a claimant could use it. It moves only to follow a claimant that runs outside (slot_upkeep.go).
//	stranded  it is held, and no claimant could use it: its node is cordoned, or some of its room is taken.
//	          It moves once there is room (slot_repair.go). Until then it keeps what it has.
//	missing   it has nothing, and waits for room in the same way.
//
// Only the last is stored. The others follow from the snapshot, so a restart loses nothing.

// Stranded is a number of stranded slots on one target.
type Stranded struct {
	Target string
	Slots  int32
	Cause  string
}

// SlotStatus is how an advance reservation stands.
type SlotStatus struct {
	// Size is how many slots it has when it is whole. The rest, beyond Claimed and Idle, are stranded or missing.
	Size, Claimed, Idle int32
	// Lent are those of the idle slots that borrowers use, and LentRoom is what they use.
	Lent     int32
	LentRoom fleet.Resources
	// Room is all that it holds, and ClaimedRoom the part of it that claimants use.
	Room, ClaimedRoom fleet.Resources
	Stranded          []Stranded
}

// Usable returns how many slots a claimant uses or could use.
func (s SlotStatus) Usable() int32 { return s.Claimed + s.Idle }

// SlotStatus measures a granted advance reservation.
func (e *Engine) SlotStatus(snapshot *fleet.Snapshot, r *fleet.Reservation) SlotStatus {
	status := SlotStatus{Size: r.SlotCount()}
	var targets []*fleet.Target
	for _, a := range r.Assignments {
		if t := snapshot.Target(a.Target); t != nil {
			targets = append(targets, t)
		}
	}
	objections := e.objections(snapshot, r, targets)
	for _, a := range r.Assignments {
		t := snapshot.Target(a.Target)
		if t == nil {
			status.Stranded = append(status.Stranded, Stranded{a.Target, a.Replicas, "it no longer exists"})
			continue
		}
		use, room := t.SlotsOf(r.Workload.ID), r.SlotCost().Times(int64(a.Replicas)).Sub(a.Lost)
		stranded := Stranded{a.Target, use.Short, "other work has taken their room"}
		switch {
		case objections[a.Target] != "":
			stranded.Slots, stranded.Cause = a.Replicas-use.Claimed, objections[a.Target]
		case !a.Lost.IsZero():
			stranded.Cause = "preemption has taken " + a.Lost.String()
		case use.Short > 0 && !r.StartsAt.IsZero():
			stranded.Cause = "their room is still used by " + cmp.Or(describeObstacles(obstaclesOn(t, r.SlotCost().Without(isPodCount), r)), "other work")
		}
		if stranded.Slots > 0 {
			status.Stranded = append(status.Stranded, stranded)
		}
		status.Lent, status.LentRoom = status.Lent+min(use.Lent, a.Replicas-use.Claimed-stranded.Slots), status.LentRoom.Add(use.LentRoom)
		status.Claimed += use.Claimed
		status.Idle += a.Replicas - use.Claimed - stranded.Slots
		status.Room, status.ClaimedRoom = status.Room.Add(room), status.ClaimedRoom.Add(room.Min(use.Claimants))
	}
	return status
}

// objections returns why a reservation would not be given slots on some targets now, whatever their room. They must be sorted by name.
func (e *Engine) objections(snapshot *fleet.Snapshot, r *fleet.Reservation, targets []*fleet.Target) map[string]string {
	// The filters forgive a workload a taint where it is already, so they are asked about a stranger that is like it.
	stranger := r.Workload
	stranger.Kind, stranger.Groups = "Slot", fleet.Groups{}
	objections := e.objectionsTo(snapshot, &stranger, profileOf(r), targets)
	if len(objections) == 0 {
		return nil
	}
	// A filter may have objected to the reservation's own slots. Ruling that out takes a copy of the fleet.
	draft := snapshot.Edit()
	draft.Delete(r.Workload.ID)
	without := draft.Snapshot()
	names := make([]string, 0, len(objections))
	for name := range objections {
		names = append(names, name)
	}
	targets, _ = without.Select(names)
	return e.objectionsTo(without, &stranger, profileOf(r), targets)
}

// objectionsTo takes a filter that fails to have no objection, since slots must not move because of a fault.
func (e *Engine) objectionsTo(snapshot *fleet.Snapshot, w *fleet.Workload, profileName string, targets []*fleet.Target) map[string]string {
	profile, err := e.profile(profileName)
	if err != nil {
		return nil
	}
	cycle := policy.NewCycle(policy.Input{Snapshot: snapshot, Workload: w, Targets: targets, Now: e.now()})
	if err := profile.Filter(cycle); err != nil {
		return nil
	}
	objections := map[string]string{}
	for i := range cycle.Candidates {
		candidate := &cycle.Candidates[i]
		if rejection, _ := candidate.Rejection(); !candidate.Eligible() {
			objections[rejection.Target] = rejection.Reason
		}
	}
	return objections
}

func isPodCount(resource string) bool { return resource == fleet.Pods }

func profileOf(r *fleet.Reservation) string { return cmp.Or(r.Terms, &fleet.Terms{}).Profile }

// keepsItselfWhole reports whether a reservation is a granted advance reservation. A gang's slots are kept whole by its waiter.
func keepsItselfWhole(r *fleet.Reservation) bool {
	return r != nil && r.KeepsSlots() && r.State != fleet.Nominated && !r.IsFuture()
}

func withoutSlots(r *fleet.Reservation, slots []Stranded) *fleet.Reservation {
	for _, s := range slots {
		r = r.WithSlotsMissing(s.Target, s.Slots)
	}
	return r
}

func withoutAnySlot(r *fleet.Reservation) *fleet.Reservation {
	empty := r.Clone()
	empty.Assignments, empty.Missing = nil, r.SlotCount()
	return empty
}

// usableSlots returns what a request for slots keeps of its standing reservation, or nil if it keeps all or has none.
// A placement leaves a workload's replicas where they are, so the stranded slots must be out of its sight.
func (e *Engine) usableSlots(snapshot *fleet.Snapshot, req Request) *fleet.Reservation {
	if !req.Advance {
		return nil
	}
	standing := snapshot.Reservation(req.Workload.ID)
	switch {
	case !keepsItselfWhole(standing):
		return nil
	case req.relocates:
		return withoutAnySlot(standing)
	}
	if stranded := e.SlotStatus(snapshot, standing).Stranded; len(stranded) > 0 {
		return withoutSlots(standing, stranded)
	}
	return nil
}

func snapshotWith(snapshot *fleet.Snapshot, r *fleet.Reservation) *fleet.Snapshot {
	draft := snapshot.Edit()
	draft.Put(r)
	return draft.Snapshot()
}

// withAssignment returns a reservation with an assignment in place of that on its target.
func withAssignment(r *fleet.Reservation, a fleet.Assignment) *fleet.Reservation {
	next := r.Clone()
	next.Assignments = append(slices.DeleteFunc(next.Assignments, func(old fleet.Assignment) bool { return old.Target == a.Target }), a)
	slices.SortFunc(next.Assignments, func(a, b fleet.Assignment) int { return cmp.Compare(a.Target, b.Target) })
	return next
}

func replicasOf(assignments []fleet.Assignment) int32 {
	return (&fleet.Reservation{Assignments: assignments}).SlotCount()
}

// SlotChanges tells which advance reservations may stand differently than at the last look.
type SlotChanges struct{ seen *fleet.Snapshot }

// Advance takes in a snapshot. The test that it returns holds for a reservation that is new or
// changed, or that has slots or claimants on a target that is.
func (c *SlotChanges) Advance(now *fleet.Snapshot) (changed func(*fleet.Reservation) bool) {
	earlier := c.seen
	c.seen = now
	if earlier == nil {
		return func(*fleet.Reservation) bool { return true }
	}
	var touched map[fleet.ID]bool
	return func(r *fleet.Reservation) bool {
		if touched == nil {
			touched = map[fleet.ID]bool{}
			for _, t := range append(now.ChangedSince(earlier), earlier.ChangedSince(now)...) {
				for _, use := range t.Slots() {
					touched[fleet.ID{Namespace: use.Namespace, Name: use.Name}] = true
				}
			}
			for _, t := range earlier.ChangedSince(now) {
				// A booking is not looked at for each pod that comes or goes, but for a target that does, or is tainted.
				if current := now.Target(t.Name()); current == nil || current.Tainted() != t.Tainted() {
					for _, booking := range t.Calendar() {
						touched[fleet.ID{Namespace: booking.Workload.Namespace, Name: booking.Workload.Name}] = true
					}
				}
			}
		}
		return touched[fleet.ID{Namespace: r.Workload.Namespace, Name: r.Workload.Name}] || earlier.Reservation(r.Workload.ID) != r
	}
}
