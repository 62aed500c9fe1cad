package fleet

import (
	"cmp"
	"slices"
	"time"
)

// leaver is room on a target that will come free, or can be taken back.
type leaver struct {
	room Resources
	// endsAt is zero if it has no declared end.
	endsAt       time.Time
	priority     int32
	graceSeconds int32
	// protectedUntil is the end of its minimum runtime, or zero.
	protectedUntil time.Time
}

// lastRecallFor returns the latest time to decide on its eviction, if it is to be gone by a start.
func (l leaver) lastRecallFor(start time.Time) time.Time {
	return start.Add(-seconds(l.graceSeconds) - RecallMargin)
}

// leavers adds up the room that is gone by each of a rising series of moments.
type leavers struct {
	// ending are those that have not ended by the last moment, soonest first, and ended is the room of the others.
	ending []leaver
	ended  Resources
	// borrowers are apart, so that one that has also ended counts once.
	borrowers []leaver
}

func (t *Target) leavers() (l leavers) {
	// staying has, for the name of each reservation, the room of the claimants that will still run when it has expired.
	// One that has only a hold is left out, or a later promise could refuse a claimant its own slots.
	staying := map[ID]Resources{}
	for _, tenant := range t.Tenants() {
		next := leaver{room: tenant.Room(), endsAt: tenant.EndsAt, priority: tenant.Priority, graceSeconds: tenant.GraceSeconds}
		if tenant.MinRuntimeSeconds > 0 {
			next.protectedUntil = tenant.startedOrGrantedAt().Add(seconds(tenant.MinRuntimeSeconds))
		}
		switch {
		case tenant.Borrows:
			l.borrowers = append(l.borrowers, next)
		case tenant.InSlots && tenant.Reservation == nil && !tenant.EndsBy(t.slotsOf(&tenant).ExpiresAt) && !t.everyBookingMayRecall(&tenant):
			name := ID{Namespace: tenant.Namespace, Name: tenant.Claim}
			staying[name] = staying[name].Add(next.room)
			if !tenant.EndsAt.IsZero() && !t.slotsOf(&tenant).ExpiresAt.IsZero() {
				l.ending = append(l.ending, next)
			}
		case tenant.InSlots, tenant.EndsAt.IsZero():
		case tenant.Reservation == nil || !tenant.Reservation.lends(): // Idle slots that are lent are promised, and not in use.
			l.ending = append(l.ending, next)
		}
	}
	// Claimants that end give their room back to their slots. It comes free when the reservation expires.
	for h := range t.holds.all() {
		if r := h.reservation; r.KeepsSlots() && r.State != Nominated && !r.ExpiresAt.IsZero() {
			claimed := h.room().Sub(h.Lost).Sub(t.state.chargeOf(h, t.holds).outstanding)
			claimed = claimed.Sub(staying[ID{Namespace: r.Workload.Namespace, Name: r.Workload.Name}])
			l.ending = append(l.ending, leaver{room: claimed, endsAt: r.ExpiresAt})
		}
	}
	slices.SortFunc(l.ending, func(a, b leaver) int { return a.endsAt.Compare(b.endsAt) })
	return l
}

func (n *Tenant) startedOrGrantedAt() time.Time {
	if n.StartTime.IsZero() && n.Reservation != nil {
		return n.Reservation.CreatedAt
	}
	return n.StartTime
}

func (t *Target) everyBookingMayRecall(n *Tenant) bool {
	mayRecall := func(r *Reservation) bool { return r.State != Booked || n.Priority <= r.Workload.Priority }
	return t.isOnLoan(n.ID) && len(t.state.calendar.entriesExcept(mayRecall)) == 0
}

// isOnLoan reports whether a workload is marked as a borrower, which a claimant within its slots can be too.
func (t *Target) isOnLoan(id ID) bool {
	if !t.hasBorrowers {
		return false
	}
	for h := range t.holds.all() {
		if h.OnLoan && h.workload().Matches(id) {
			return true
		}
	}
	return false
}

// endedBy returns the room of all but the borrowers that has come free by a moment.
func (l *leavers) endedBy(at time.Time) Resources {
	for ; len(l.ending) > 0 && endsBy(l.ending[0].endsAt, at); l.ending = l.ending[1:] {
		l.ended = l.ended.Add(l.ending[0].room)
	}
	return l.ended
}

// endsBy reports whether an end, which is zero if there is none, has come by a moment.
func endsBy(end, at time.Time) bool { return !end.IsZero() && !end.After(at) }

// Room returns all that the tenant would free.
func (n *Tenant) Room() (room Resources) {
	for _, stake := range n.Stakes {
		room.accumulate(stake.Cost, stake.Count)
	}
	return room
}

// EndsBy reports whether what the tenant has declared says that it is gone by a moment.
func (n *Tenant) EndsBy(at time.Time) bool { return endsBy(n.EndsAt, at) }

// HasOverrun reports whether the tenant still runs, although its declared runtime is over.
func (n *Tenant) HasOverrun(now time.Time) bool { return n.Pods > 0 && !n.Terminating && n.EndsBy(now) }

// HasOverrunInRoomBookedAt reports whether the tenant has overrun, and may have been let into a booking's room for its runtime.
func (n *Tenant) HasOverrunInRoomBookedAt(bookedAt, now time.Time) bool {
	// Kubernetes gives a pod's start in whole seconds.
	return n.HasOverrun(now) && !n.InSlots && !n.StartTime.Before(bookedAt.Truncate(time.Second))
}

// noteClaimantsInSlots tells the claimants that their slots have room for from those that run beyond them, which
// alone can be borrowers. One that has borrowed is the last to count as within.
func (t *Target) noteClaimantsInSlots(tenants []Tenant) {
	for h := range t.holds.all() {
		if !h.reservation.Advance || h.reservation.State == Nominated {
			continue
		}
		slots, w := h.room().Sub(h.Lost), h.workload()
		for _, borrowers := range []bool{false, true} {
			for i := range tenants {
				n := &tenants[i]
				isNominated := n.Reservation != nil && n.Reservation.State == Nominated
				if n.Claim != w.Name || n.Namespace != w.Namespace || n.Borrows != borrowers || isNominated {
					continue
				}
				room := n.Room().Without(isPodsUnlessAlone(h.spec.cost)).restrictTo(slots)
				if !n.Borrows || slots.Covers(room) {
					n.InSlots, n.Borrows = true, false
				}
				slots = slots.Sub(room)
			}
		}
	}
}

// Loan is a borrower with the idle slots that it sits in.
type Loan struct {
	Borrower ID
	Lender   *Reservation
	Room     Resources
}

// Loans says whose idle slots the borrowers use. Free room is used first, so a borrower for which room has come free is not among them.
func (t *Target) Loans() (loans []Loan) {
	if t.promises == nil || !t.hasBorrowers {
		return nil
	}
	lenders := t.holdsExcept(func(h *hold) bool { return !h.reservation.lends() })
	slices.SortStableFunc(lenders, func(a, b *hold) int { return cmp.Compare(b.workload().Priority, a.workload().Priority) })
	borrowers := slices.DeleteFunc(t.Tenants(), func(n Tenant) bool { return !n.Borrows })
	slices.SortStableFunc(borrowers, func(a, b Tenant) int { return cmp.Compare(a.Priority, b.Priority) })
	unmatched := make([]Resources, len(borrowers))
	for i := range borrowers {
		unmatched[i] = borrowers[i].Room()
	}
	// The lowest lender has the fewest borrowers to choose from, so it chooses first.
	unused := t.promises.unused
	lent := make([]Resources, len(lenders))
	for i, h := range lenders {
		idle := t.state.chargeOf(h, t.holds).outstanding
		lent[i], unused = idle.Sub(unused), unused.Sub(idle)
	}
	for i, h := range slices.Backward(lenders) {
		for j := range borrowers {
			if room := unmatched[j].Min(lent[i]).nonZero(); !room.IsZero() && borrowers[j].Priority <= h.workload().Priority {
				loans = append(loans, Loan{borrowers[j].ID, h.reservation, room})
				unmatched[j], lent[i] = unmatched[j].Sub(room), lent[i].Sub(room)
			}
		}
	}
	return loans
}
