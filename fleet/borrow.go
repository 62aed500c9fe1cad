package fleet

import (
	"slices"
	"time"
)

// borrowing is the grounds on which a workload may use promised room. With no more than now, it has none.
type borrowing struct {
	now      time.Time
	priority int32
	// endsAt is when it is gone by itself, or zero.
	endsAt time.Time
	// recallable says that it can be evicted, and is willing to be. It is then gone by recalledBy at the soonest.
	recallable    bool
	hasMinRuntime bool
	recalledBy    time.Time
	// A higher priority goes before a waiter. It goes before a booking only if it preempts, and is no reservation itself.
	outranksWaiters, outranksBookings bool
	// goesFirst says that it also goes before the waiters of its own priority. See [Workload.GoesFirst].
	goesFirst bool
}

// borrowingOf returns the grounds of a reservation that begins at some time. Only with onLoan is it a borrower.
func borrowingOf(r *Reservation, begins time.Time, onLoan bool) borrowing {
	w := &r.Workload
	b := borrowing{now: begins, priority: w.Priority, endsAt: r.endFrom(begins), outranksWaiters: true, goesFirst: w.GoesFirst}
	if r.KeepsSlots() {
		return b
	}
	b.outranksBookings = w.preempts()
	b.recallable = onLoan && !w.NeverBorrows && !w.NeverEvict && !w.Static && len(w.Budgets) == 0 && w.Namespace != ClusterScope
	b.hasMinRuntime = w.MinRuntimeSeconds > 0
	b.recalledBy = begins.Add(seconds(w.MinRuntimeSeconds) + seconds(w.GraceSeconds) + RecallMargin)
	return b
}

// endFrom returns when the reservation's room is free again if it begins at some time, or zero if nothing says.
func (r *Reservation) endFrom(begins time.Time) time.Time {
	switch {
	case r.KeepsSlots():
		return r.ExpiresAt
	case r.State == Confirmed:
		return time.Time{}
	}
	return r.Workload.endFrom(begins)
}

func (b *borrowing) endsBy(at time.Time) bool { return endsBy(b.endsAt, at) }

// canBeRecalled reports whether an owner that evicts up to some priority can have the room back by a moment or, for zero, at any time.
func (b *borrowing) canBeRecalled(recalls int64, by time.Time) bool {
	switch {
	case !b.recallable || int64(b.priority) > recalls:
		return false
	case by.IsZero():
		return !b.hasMinRuntime
	}
	return !b.recalledBy.After(by)
}

// passes reports whether the workload may use the room of a gap, although it does not end in time.
func (b *borrowing) passes(g *gap) bool {
	outranks := !g.at.IsZero() && (b.priority > g.priority || b.goesFirst && !g.isBooked && b.priority == g.priority)
	if g.isBooked {
		return b.canBeRecalled(g.recalls, g.at) || outranks && b.outranksBookings
	}
	return b.canBeRecalled(g.recalls, time.Time{}) || outranks && b.outranksWaiters
}

// openTo returns the target as a workload finds it that may use some of the promised room. The result is only for reading.
func (t *Target) openTo(b *borrowing) *Target {
	if !t.promises.changeRoomFor(b) {
		return t
	}
	open := *t
	open.outstanding = t.promises.inUse.Add(t.promises.largestGap(b))
	open.room = t.state.free.Sub(open.outstanding)
	// Idle slots lie on nodes only until the first borrower comes, which must find those nodes free.
	if t.state.spansNodes() && !t.hasBorrowers && t.lendsTo(b) {
		open.hasBorrowers = true
		open.layHolds(t.holdsExcept(nil))
	}
	return &open
}

func (t *Target) lendsTo(b *borrowing) bool {
	for h := range t.holds.all() {
		if h.reservation.lends() && b.canBeRecalled(int64(h.workload().Priority), time.Time{}) {
			return true
		}
	}
	return false
}

// Borrowing returns an Ask that also counts the promised room which the workload may use from now on. An
// advance reservation does not borrow, but may use room until it expires. A claimant whose own slots are
// lent does not borrow either: it takes them back.
func (a *Ask) Borrowing(now, expiry time.Time) *Ask {
	next := *a
	next.proposed.ExpiresAt = expiry
	next.borrowing = borrowingOf(&next.proposed, now, len(a.LentSlots()) == 0)
	return &next
}

// At returns an Ask that counts free room only, as of now. That is less than a target's own room where it is too late to recall a borrower.
func (a *Ask) At(now time.Time) *Ask {
	next := *a
	next.borrowing = borrowing{now: now}
	return &next
}

// MayBorrowFrom reports whether the workload, as it is measured, may use a lender's idle slots.
func (a *Ask) MayBorrowFrom(lender *Reservation) bool {
	return a.borrowing.canBeRecalled(int64(lender.Workload.Priority), time.Time{})
}

// LentSlots returns the targets where the workload claims slots that would take it, and that other work sits in.
func (a *Ask) LentSlots() (targets []string) {
	claimed := a.claimed.reservation
	if claimed == nil {
		return nil
	}
	for _, assignment := range claimed.Assignments {
		t := a.snapshot.Target(assignment.Target)
		if t != nil && t.MayHaveOthersInSlotsOf(claimed) && a.Admitted(t) && a.isOwedASlotOn(t) {
			targets = append(targets, t.name)
		}
	}
	return targets
}

// MayHaveOthersInSlotsOf reports whether berth itself may have let other work into a reservation's slots.
func (t *Target) MayHaveOthersInSlotsOf(r *Reservation) bool {
	return t.hasBorrowers || !r.StartsAt.IsZero()
}

// isOwedASlotOn leaves to the claimants that are nominated already the slots that they are taking back.
func (a *Ask) isOwedASlotOn(t *Target) bool {
	slots := a.claimedSlotsOn(t)
	if slots == nil {
		return false // It is a view of a time when they have expired.
	}
	owed := t.state.chargeOf(slots, t.holds).outstanding
	for h := range t.holds.all() {
		w := h.workload()
		if h.reservation.State == Nominated && h.reservation != a.nomination && w.Claim == slots.workload().Name && w.Namespace == slots.workload().Namespace {
			owed = owed.Sub(h.room())
		}
	}
	return owed.Covers(a.spec.cost.Without(isPodsUnlessAlone(slots.spec.cost)).restrictTo(slots.spec.cost))
}

// useShortfall returns what must leave a target before the pods of a new hold can run there.
//
// The charge for promises and for claimed slots falls by as much as such a hold adds, so the target's room
// does not show it. Say that 8 idle slots are lent to 8 borrowers. A claimant makes the target no fuller on
// paper, and still cannot run until one of them has left. claimed is the reservation that it claims, or nil.
func (t *Target) useShortfall(after *Target, claimed *Reservation) Resources {
	isContested := claimed.On(t.name) != nil && t.MayHaveOthersInSlotsOf(claimed)
	if t.promises == nil && after.promises == nil && !isContested {
		return Resources{}
	}
	before, wanted := t.inUse(), after.inUse()
	if isContested && !claimed.lends() {
		before, wanted = before.Sub(t.unclaimedRoomOf(claimed)), wanted.Sub(after.unclaimedRoomOf(claimed))
	}
	var notYetFree Resources
	if claimed.On(t.name) != nil {
		for booking, room := range t.bookedRoomNotYetFree() {
			switch {
			case booking.Workload.ID == claimed.Workload.ID:
				notYetFree = room.Sub(after.unclaimedRoomOf(claimed)).restrictTo(wanted.Sub(before).nonZero())
			case !booking.lends():
				before, wanted = before.Sub(room), wanted.Sub(room)
			}
		}
	}
	return shortfall(wanted.Sub(before), t.state.free.Sub(before), before.Sub(t.state.free).Add(t.state.overCapacity)).Max(notYetFree)
}

func (t *Target) unclaimedRoomOf(r *Reservation) Resources {
	for h := range t.holds.all() {
		if h.reservation.State != Nominated && h.workload().ID == r.Workload.ID {
			return t.state.chargeOf(h, t.holds).outstanding
		}
	}
	return Resources{}
}

// markLoans makes the workload a borrower on each target where it fits only as one.
func (a *Ask) markLoans(r *Reservation) {
	for i := range r.Assignments {
		assignment := &r.Assignments[i]
		t := a.snapshot.Target(assignment.Target)
		if t == nil || t.promises == nil || assignment.OnLoan {
			continue
		}
		alone := *r
		alone.Assignments = r.Assignments[i : i+1]
		assignment.OnLoan = a.outlastsItsSlotsOn(t) || a.borrowing.recallable && a.snapshot.Check(&alone) != nil && a.Room(t).Total() >= assignment.Replicas
	}
}

// outlastsItsSlotsOn reports whether the workload claims slots whose room is booked for after they expire.
// It cannot be refused its own slots, so it is a borrower from then on, whatever its protections.
func (a *Ask) outlastsItsSlotsOn(t *Target) bool {
	claimed := a.claimed.reservation
	if claimed.On(t.name) == nil || claimed.ExpiresAt.IsZero() {
		return false
	}
	slots := claimed.SlotCost().Times(int64(claimed.On(t.name).Replicas))
	return slices.ContainsFunc(t.promises.gaps, func(g gap) bool {
		needsThem := !t.promises.unused.Add(g.ended).Covers(g.promised.Add(slots.restrictTo(g.promised)))
		return g.isBooked && needsThem && claimed.Expired(g.at) && !a.borrowing.endsBy(g.at)
	})
}
