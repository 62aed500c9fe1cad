package fleet

import (
	"slices"
	"time"
)

// Reserve returns the reservation that holds the given replicas until expiry.
// A confirmed reservation stays confirmed. Whether it fits is for [Snapshot.Check].
func (a *Ask) Reserve(assignments []Assignment, now, expiry time.Time) *Reservation {
	r := a.proposed
	r.CreatedAt, r.ExpiresAt = now, expiry
	if standing := a.standing.reservation; standing != nil {
		r.CreatedAt, r.NamespaceObject = standing.CreatedAt, standing.NamespaceObject
		if standing.State == Confirmed {
			r.State, r.ExpiresAt = Confirmed, time.Time{}
		}
	}
	r.Assignments = byTarget(assignments)
	for i, wanted := range r.Assignments {
		r.Assignments[i] = *a.holdOn(wanted.Target, wanted.Replicas).Assignment
	}
	if a.snapshot.HasPromises() && !r.KeepsSlots() {
		a.Borrowing(now, expiry).markLoans(&r)
	}
	return &r
}

// Nominate returns the nomination for the given replicas. It is charged only what the workload's
// reservation does not hold already. What the free room and its own victims cannot give it is noted as
// [Assignment.Borrowed].
func (a *Ask) Nominate(assignments []Assignment, victims []Victim, now, expiry time.Time) *Reservation {
	r := a.Reserve(assignments, now, expiry)
	r.State, r.CreatedAt, r.ExpiresAt, r.Victims = Nominated, now, expiry, victims
	for i := range r.Assignments {
		assignment := &r.Assignments[i]
		assignment.Order, assignment.Lost = a.snapshot.nextOrder, Resources{}
		if old := a.standing.holdOn(assignment.Target); old != nil && !old.Landed {
			assignment.Base = old.workload().Shares(old.Replicas)
		}
		t, h := a.snapshot.Target(assignment.Target), &hold{Assignment: assignment, reservation: r, spec: a.spec}
		if t == nil {
			continue
		}
		vacated := t.without(a.nomination).Without(victims)
		if t.promises != nil && a.borrowing.recallable {
			unlent := *a
			unlent.borrowing.recallable = false
			assignment.OnLoan = unlent.Room(vacated).Total() < assignment.Replicas
		}
		own := vacated.withoutOwn(a.future).forNominee(r).openTo(&a.borrowing)
		assignment.Borrowed = t.state.chargeOf(h, t.holds).outstanding.Sub(own.room).nonZero()
		if t.state.spansNodes() && !t.state.modelled {
			assignment.Seats = a.seatsOn(t, h)
		}
	}
	return r
}

// seatsOn returns the nodes that a nomination will get once all victims have left.
func (a *Ask) seatsOn(t *Target, h *hold) []Seat {
	victims := slices.Clone(h.reservation.Victims)
	for other := range a.snapshot.Nominations() {
		isCancelled := func(v Victim) bool { return v.Fate == CancelNomination && v.ID == other.Workload.ID }
		if other != a.nomination && !slices.ContainsFunc(h.reservation.Victims, isCancelled) {
			victims = append(victims, other.Victims...)
		}
	}
	vacated := t.without(a.nomination).Without(victims)
	seats, unseated := deriveTarget(t.name, vacated.state, vacated.holdsExcept(nil)).takeSeats(h)
	if inPlace := vacated.variantsOrNone().withHoldsInPlace; unseated > 0 && inPlace != nil {
		if others, left := inPlace().takeSeats(h); left < unseated {
			return others
		}
	}
	return seats
}

// takeSeats lays a hold on a target that is no longer needed, and returns where, and how many of its pods found no node.
func (t *Target) takeSeats(h *hold) (seats []Seat, unseated int64) {
	for _, p := range t.podsToLay(h) {
		for _, s := range t.layPods(p, nil, nil) {
			if s.node == noNode {
				unseated += s.count
			} else {
				seats = append(seats, Seat{t.state.nodes[s.node].Name, s.cost.Times(s.count)})
			}
		}
	}
	return seats, unseated
}

// holdOn returns what the workload would hold with a number of replicas on a target.
func (a *Ask) holdOn(target string, replicas int32) *hold {
	h := &hold{Assignment: &Assignment{Target: target, Replicas: replicas, Order: a.snapshot.nextOrder}, reservation: &a.proposed, spec: a.spec}
	old := a.standing.holdOn(target)
	if old != nil {
		h.Lost, h.OnLoan = old.Lost, old.OnLoan
	}
	if old.contains(h) {
		h.Order = old.Order
	}
	if base := a.baseOn(target, old); base != nil {
		h.Base = limitShares(base, a.spec.cost.Times(int64(replicas)))
	}
	return h
}

// baseOn returns what the workload had on a target when its hold there began. A repeat keeps the old
// base. There is none if the report names the workload, since that is more exact than what the caller
// says.
func (a *Ask) baseOn(target string, old *hold) []Share {
	if old != nil && !old.Landed {
		return old.Base
	}
	assigned := assignmentOn(a.assigned, target)
	if assigned == nil || a.proposed.Advance {
		return nil
	}
	if t := a.snapshot.Target(target); t == nil || a.runsOn(t) {
		return nil
	}
	if assigned.Base != nil {
		return assigned.Base
	}
	return a.proposed.Workload.Shares(assigned.Replicas)
}
