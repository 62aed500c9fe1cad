package fleet

import (
	"cmp"
	"iter"
)

// hold is what a reservation keeps on one target: one of its assignments.
type hold struct {
	*Assignment
	reservation *Reservation
	spec        *replicaSpec
	// discount is taken off the hold's charge. It is set only in a nominee's view of the target, for room
	// that victims still occupy and that would otherwise be counted twice. See [Target.forNominee].
	discount Resources
}

func (h *hold) workload() *Workload { return &h.reservation.Workload }

// involvesSlots reports whether the hold is an advance reservation's or a claimant's. Only such holds
// change what one another are charged.
func (h *hold) involvesSlots() bool { return h.reservation.Advance || h.workload().Claim != "" }

// claims reports whether h uses the slots of an advance reservation.
func (h *hold) claims(advance *Workload) bool {
	w := h.workload()
	return !h.reservation.Advance && h.reservation.State != Nominated && w.Claim == advance.Name && w.Namespace == advance.Namespace
}

// owns reports whether a running entry is the reserved workload itself.
func (r *Reservation) owns(running *Running) bool {
	return r.Workload.Matches(running.ID) && (!r.Namesake || running.UID == r.Workload.UID)
}

// contains reports whether next asks for the same as h, or less, and so needs no new room. A nil or
// landed hold contains nothing.
func (h *hold) contains(next *hold) bool {
	if h == nil || h.Landed {
		return false
	}
	was, is := h.workload(), next.workload()
	return h.Replicas >= next.Replicas && h.spec.contains(next.spec) && next.Lost.Covers(h.Lost) &&
		was.PriorityClassName == is.PriorityClassName && was.Claim == is.Claim && was.UID == is.UID &&
		h.reservation.Advance == next.reservation.Advance
}

// compiledReservation is a reservation with the spec of its replicas, or the zero value for none.
type compiledReservation struct {
	reservation *Reservation
	spec        *replicaSpec
}

func compileReservation(r *Reservation) compiledReservation {
	if r == nil {
		return compiledReservation{}
	}
	return compiledReservation{r, specOf(&r.Workload)}
}

// unlessFuture returns the zero value for a booking, which holds nothing yet.
func (c compiledReservation) unlessFuture() compiledReservation {
	if c.reservation != nil && c.reservation.IsFuture() {
		return compiledReservation{}
	}
	return c
}

// holdOn returns the reservation's hold on a target, or nil.
func (c compiledReservation) holdOn(target string) *hold {
	if a := c.reservation.On(target); a != nil {
		return &hold{Assignment: a, reservation: c.reservation, spec: c.spec}
	}
	return nil
}

// compareHolds orders holds as they were committed.
func compareHolds(a, b *hold) int {
	if a.Order != b.Order {
		return cmp.Compare(a.Order, b.Order)
	}
	return a.workload().Compare(b.workload().ID)
}

// holdList is a persistent list, newest first, so that a grant shares the holds before it.
type holdList struct {
	hold  *hold
	older *holdList
}

func (l *holdList) all() iter.Seq[*hold] {
	return func(yield func(*hold) bool) {
		for at := l; at != nil; at = at.older {
			if !yield(at.hold) {
				return
			}
		}
	}
}
