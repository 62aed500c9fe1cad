package fleet

import (
	"cmp"
	"fmt"
)

// Limit is the kind of room that a workload can run out of.
type Limit string

// The limits.
const (
	LimitCapacity  Limit = "capacity"
	LimitNodes     Limit = "nodes"
	LimitQuota     Limit = "quota"
	LimitNoTarget  Limit = "target"
	LimitPreempted Limit = "preempted"
)

// MisfitError says why a reservation cannot be granted.
type MisfitError struct {
	Target string
	Limit  Limit
	// Missing is how much more room it would take, where that can be said.
	Missing Resources
}

func (e *MisfitError) Error() string { return fmt.Sprintf("target %q: %s", e.Target, e.Reason()) }

// Reason returns the cause without the target's name.
func (e *MisfitError) Reason() string {
	switch e.Limit {
	case LimitNoTarget:
		return "it does not exist"
	case LimitPreempted:
		return "the workload is being preempted there"
	case LimitNodes:
		return "no eligible node has room for " + e.Missing.String()
	case LimitCapacity, LimitQuota:
	}
	return fmt.Sprintf("insufficient %s, short by %s", e.Limit, e.Missing)
}

// Check returns a [*MisfitError] unless a reservation fits on all its targets,
// in place of the workload's standing one. Only growth needs room.
func (s *Snapshot) Check(r *Reservation) error {
	if r.State == Booked {
		return s.checkBooking(r)
	}
	standing, spec := compileReservation(s.Reservation(r.Workload.ID)), specOf(&r.Workload)
	future, standing := s.ownFuture(r.Workload.ID, standing.reservation), standing.unlessFuture()
	var claimed *Reservation
	if r.Workload.Claim != "" && !r.Advance {
		claimed = compileReservation(s.Advance(r.Workload.Namespace, r.Workload.Claim)).unlessFuture().reservation
	}
	nomination, marks := s.Nomination(r.Workload.ID), s.MarksOn(r.Workload.ID)
	for i := range r.Assignments {
		h := &hold{Assignment: &r.Assignments[i], reservation: r, spec: spec}
		old, t := standing.holdOn(h.Target), s.Target(h.Target)
		// On a target with bookings, to stay for longer is growth too.
		if old.contains(h) && (t == nil || t.state.calendar == nil || !r.outlasts(old.reservation)) {
			continue
		}
		if t == nil {
			return &MisfitError{Target: h.Target, Limit: LimitNoTarget}
		}
		if h.Replicas > replicasAllowedBy(marks, h.Target) && !t.runsAllOf(h) {
			return &MisfitError{Target: h.Target, Limit: LimitPreempted}
		}
		t = t.withoutOwn(future).forNominee(nomination)
		after, grounds := t.without(standing.reservation).with(h), borrowingOf(r, r.CreatedAt, h.OnLoan)
		if err := t.openTo(&grounds).misfit(after.openTo(&grounds), h, claimed); err != nil {
			return err
		}
		if emptied := t.besideBookings(r); emptied != nil {
			if err := emptied.misfitOf(h); err != nil {
				return err
			}
		}
	}
	return nil
}

// outlasts reports whether the reservation keeps its room for longer than the one that it replaces.
func (r *Reservation) outlasts(old *Reservation) bool {
	oldEnd := old.endFrom(old.CreatedAt)
	return !oldEnd.IsZero() && !endsBy(r.endFrom(r.CreatedAt), oldEnd)
}

// misfit compares a target with what a hold would make of it. claimed is the reservation that the hold claims, or nil.
func (t *Target) misfit(after *Target, h *hold, claimed *Reservation) error {
	if err := cmp.Or(t.capacityMisfit(after, h.spec, claimed), t.quotaMisfit(after, h.workload())); err != nil {
		return err
	}
	return nil
}

// misfitOf is misfit for a hold that replaces none and claims nothing.
func (t *Target) misfitOf(h *hold) error { return t.misfit(t.with(h), h, nil) }

// capacityMisfit compares a target with what it would become. Whatever rises must stay
// within the report; what was already over may stay so.
func (t *Target) capacityMisfit(after *Target, spec *replicaSpec, claimed *Reservation) *MisfitError {
	growth := after.outstanding.Sub(t.outstanding).nonZero()
	if missing := growth.Sub(t.room).Max(t.useShortfall(after, claimed)).nonZero(); !missing.IsZero() {
		return &MisfitError{t.name, LimitCapacity, missing}
	}
	if t.state.modelled && spec.ignoresLowerBounds {
		return t.modelMisfit(after, spec)
	}
	if missing := after.unplaced.Sub(t.unplaced).nonZero(); !missing.IsZero() {
		return &MisfitError{t.name, LimitNodes, missing}
	}
	if !t.state.spansNodes() && !growth.IsZero() && !spec.findsNodes(t.state.nodes, (*componentSpec).admits) {
		return &MisfitError{t.name, LimitNodes, growth}
	}
	return nil
}

// quotaMisfit is capacityMisfit for the quotas that a workload is under.
//
// The charge on another quota can rise too, but that is not the workload's growth. Say that
// slots of 6 CPU count against a quota, and that their claimant, of another priority class,
// does not. While it uses all the slots, the quota is charged nothing. Resized to 1 CPU, it
// hands 5 back, which is no more refused than its release would be.
func (t *Target) quotaMisfit(after *Target, w *Workload) *MisfitError {
	for i, left := range t.state.quotaLeft {
		if !t.state.quotaApplies(i, w) {
			continue
		}
		growth := after.quotaCharge[i].Sub(t.quotaCharge[i])
		if missing := growth.Sub(left.Sub(t.quotaCharge[i])).nonZero(); !missing.IsZero() {
			return &MisfitError{t.name, LimitQuota, missing}
		}
	}
	return nil
}
