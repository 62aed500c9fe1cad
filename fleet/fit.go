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
	standing, shape := holderOf(s.Reservation(r.Workload.ID)), shapeOf(&r.Workload)
	nomination, marks := s.Nomination(r.Workload.ID), s.MarksOn(r.Workload.ID)
	for i := range r.Assignments {
		h := &hold{Assignment: &r.Assignments[i], reservation: r, shape: shape}
		old := standing.on(h.Target)
		if old.contains(h) {
			continue
		}
		t := s.Target(h.Target)
		if t == nil {
			return &MisfitError{Target: h.Target, Limit: LimitNoTarget}
		}
		if h.Replicas > allowedBy(marks, h.Target) && !t.shows(h) {
			return &MisfitError{Target: h.Target, Limit: LimitPreempted}
		}
		t = t.promoting(nomination)
		rest := t.without(standing.reservation)
		after := rest.with(h)
		if err := cmp.Or(t.capacityMisfit(after, shape), t.quotaMisfit(rest, after)); err != nil {
			return err
		}
	}
	return nil
}

// holder is a reservation, or none, with its shape.
type holder struct {
	reservation *Reservation
	shape       *shape
}

func holderOf(r *Reservation) holder {
	if r == nil {
		return holder{}
	}
	return holder{r, shapeOf(&r.Workload)}
}

func (o holder) on(target string) *hold {
	if a := o.reservation.On(target); a != nil {
		return &hold{Assignment: a, reservation: o.reservation, shape: o.shape}
	}
	return nil
}

// contains reports whether next is h again, or less, and so cannot be growth.
func (h *hold) contains(next *hold) bool {
	if h == nil || h.Landed {
		return false
	}
	was, is := h.workload(), next.workload()
	return h.Replicas >= next.Replicas && h.shape.contains(next.shape) &&
		was.PriorityClassName == is.PriorityClassName && was.Claim == is.Claim && was.UID == is.UID &&
		h.reservation.Advance == next.reservation.Advance
}

// capacityMisfit compares a target with what it would become. Whatever rises must stay
// within the report; what was already over may stay so.
func (t *Target) capacityMisfit(after *Target, shape *shape) *MisfitError {
	growth := after.outstanding.Sub(t.outstanding).positive()
	if missing := growth.Sub(t.room).positive(); !missing.IsZero() {
		return &MisfitError{t.name, LimitCapacity, missing}
	}
	if missing := after.unplaced.Sub(t.unplaced).positive(); !missing.IsZero() {
		return &MisfitError{t.name, LimitNodes, missing}
	}
	if !t.site.spansNodes() && !growth.IsZero() && !shape.finds(t.site.nodes, (*part).admits) {
		return &MisfitError{t.name, LimitNodes, growth}
	}
	return nil
}

// quotaMisfit is capacityMisfit for the quotas. rest is t without the hold that is replaced.
func (t *Target) quotaMisfit(rest, after *Target) *MisfitError {
	for i, left := range t.site.quotas {
		before := t.quotaBaseline(i, rest)
		growth := after.quotaCharge[i].Sub(before)
		if missing := growth.Sub(left.Sub(before)).positive(); !missing.IsZero() {
			return &MisfitError{t.name, LimitQuota, missing}
		}
	}
	return nil
}

// quotaBaseline returns the charge on a quota above which a new hold counts as growth:
// the present charge, or the one that releasing the old hold would leave, if that is more.
//
// A release can raise the charge. Say that slots of 6 CPU count against a quota, and that
// their claimant, of another priority class, does not. While it uses all the slots, the
// quota is charged nothing. Resized to 1 CPU, it hands 5 back. That is not its growth,
// and is no more refused than its release would be.
func (t *Target) quotaBaseline(quota int, rest *Target) Resources {
	return t.quotaCharge[quota].Max(rest.quotaCharge[quota])
}

// shows reports whether all of a hold is running already.
func (t *Target) shows(h *hold) bool {
	seen, _ := totalOf(t.site.seen(h.reservation, h.shape))
	return seen.Covers(h.shape.cost.Times(int64(h.Replicas)))
}
