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
	standing, spec := compileReservation(s.Reservation(r.Workload.ID)), specOf(&r.Workload)
	nomination, marks := s.Nomination(r.Workload.ID), s.MarksOn(r.Workload.ID)
	for i := range r.Assignments {
		h := &hold{Assignment: &r.Assignments[i], reservation: r, spec: spec}
		old := standing.holdOn(h.Target)
		if old.contains(h) {
			continue
		}
		t := s.Target(h.Target)
		if t == nil {
			return &MisfitError{Target: h.Target, Limit: LimitNoTarget}
		}
		if h.Replicas > replicasAllowedBy(marks, h.Target) && !t.runsAllOf(h) {
			return &MisfitError{Target: h.Target, Limit: LimitPreempted}
		}
		t = t.forNominee(nomination)
		after := t.without(standing.reservation).with(h)
		if err := cmp.Or(t.capacityMisfit(after, spec), t.quotaMisfit(after, &r.Workload)); err != nil {
			return err
		}
	}
	return nil
}

// capacityMisfit compares a target with what it would become. Whatever rises must stay
// within the report; what was already over may stay so.
func (t *Target) capacityMisfit(after *Target, spec *replicaSpec) *MisfitError {
	growth := after.outstanding.Sub(t.outstanding).nonZero()
	if missing := growth.Sub(t.room).nonZero(); !missing.IsZero() {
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
