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
	endsAt   time.Time
	priority int32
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
	for _, tenant := range t.Tenants() {
		next := leaver{tenant.Room(), tenant.EndsAt, tenant.Priority}
		switch {
		case tenant.Borrows:
			l.borrowers = append(l.borrowers, next)
		case tenant.InSlots, tenant.EndsAt.IsZero():
		case tenant.Reservation == nil || !tenant.Reservation.lends(): // Idle slots that are lent are promised, and not in use.
			l.ending = append(l.ending, next)
		}
	}
	// Claimants that end give their room back to their slots. It comes free when the reservation expires.
	for h := range t.holds.all() {
		if r := h.reservation; r.KeepsSlots() && r.State != Nominated && !r.ExpiresAt.IsZero() {
			claimed := h.room().Sub(h.Lost).Sub(t.state.chargeOf(h, t.holds).outstanding)
			l.ending = append(l.ending, leaver{room: claimed, endsAt: r.ExpiresAt})
		}
	}
	slices.SortFunc(l.ending, func(a, b leaver) int { return a.endsAt.Compare(b.endsAt) })
	return l
}

// goneBy returns the room of all that has ended by a moment, and of the borrowers up to a priority.
func (l *leavers) goneBy(at time.Time, recalls int64) Resources {
	for ; len(l.ending) > 0 && endsBy(l.ending[0].endsAt, at); l.ending = l.ending[1:] {
		l.ended = l.ended.Add(l.ending[0].room)
	}
	gone := l.ended.clone()
	for _, b := range l.borrowers {
		if int64(b.priority) <= recalls || endsBy(b.endsAt, at) {
			gone.accumulate(b.room, 1)
		}
	}
	return gone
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
