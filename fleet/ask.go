package fleet

import (
	"slices"
	"time"
)

// Ask is a workload as one snapshot knows it: what it holds, where it runs, and
// how much more of it would fit.
type Ask struct {
	snapshot *Snapshot
	// draft is the reservation that the workload would get, without assignments.
	draft      Reservation
	shape      *shape
	standing   holder
	claimed    holder
	nomination *Reservation
	marks      []Mark
	assigned   []Assignment
	// trustAssigned is set when the caller's word is all there is on where the workload is.
	trustAssigned bool
	// stranger is set when the ledger and the caller say nothing of the workload.
	stranger bool
	nameHash uint64
}

// Ask prepares to measure a workload. With advance, its replicas are slots for others.
func (s *Snapshot) Ask(w *Workload, advance bool) *Ask {
	a := &Ask{
		snapshot:   s,
		draft:      Reservation{Workload: *w, State: Held, Advance: advance},
		shape:      shapeOf(w),
		standing:   holderOf(s.Reservation(w.ID)),
		nomination: s.Nomination(w.ID),
		marks:      s.MarksOn(w.ID),
		assigned:   byTarget(w.Assigned),
	}
	a.draft.Workload.Assigned, a.nameHash = nil, hashOf(w.Name)
	a.stranger = a.standing.reservation == nil && a.nomination == nil && a.marks == nil && len(w.Assigned) == 0 && w.Claim == "" && !advance
	if standing := a.standing.reservation; standing != nil {
		a.draft.Namesake = standing.Namesake
		if w.UID == "" {
			a.draft.Workload.UID = standing.Workload.UID
		}
	} else {
		a.draft.Namesake = s.Reservation(ID{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}) != nil
		a.trustAssigned = len(w.Assigned) > 0 && !slices.ContainsFunc(s.targets, a.runsOn)
	}
	if w.Claim != "" && !advance {
		a.claimed = holderOf(s.Advance(w.Namespace, w.Claim))
	}
	return a
}

// Standing returns the workload's reservation, or nil.
func (a *Ask) Standing() *Reservation { return a.standing.reservation }

// Nomination returns the workload's nomination, or nil.
func (a *Ask) Nomination() *Reservation { return a.nomination }

// Fresh reports whether a reschedule was asked for since the workload was last placed.
func (a *Ask) Fresh() bool {
	asked := a.draft.Workload.Rescheduling
	if standing := a.standing.reservation; standing != nil {
		return asked.TriggeredAt.After(standing.Workload.Rescheduling.TriggeredAt) && asked.TriggeredAt.After(asked.LastScheduled)
	}
	return !asked.LastScheduled.IsZero() && asked.TriggeredAt.After(asked.LastScheduled)
}

// Term returns the name of the ordered affinity that the workload was last placed by.
func (a *Ask) Term() string {
	if standing := a.standing.reservation; standing != nil && standing.Workload.Term != "" {
		return standing.Workload.Term
	}
	return a.draft.Workload.Term
}

// Claimed returns the advance reservation that the workload claims, or nil.
func (a *Ask) Claimed() *Reservation { return a.claimed.reservation }

// Cost returns what one replica takes, its pod slots included.
func (a *Ask) Cost() Resources { return a.shape.cost }

// Selects reports whether each component's selector and affinity match a node of the target.
func (a *Ask) Selects(t *Target) bool {
	return !a.shape.selective || a.shape.finds(t.site.nodes, (*part).selects)
}

// Admitted reports whether each component also tolerates the taints of a node that it selects.
func (a *Ask) Admitted(t *Target) bool {
	return !a.shape.selective && !t.tainted || a.shape.finds(t.site.nodes, (*part).admits)
}

// Current returns where the workload is: its reservation, else where it is seen
// running, else where the caller says. The result is sorted by target.
func (a *Ask) Current() []Assignment {
	var current []Assignment
	for _, t := range a.snapshot.targets {
		if replicas, present := a.has(t); present {
			current = append(current, Assignment{Target: t.name, Replicas: replicas})
		}
	}
	return current
}

func (a *Ask) runsOn(t *Target) bool {
	return t.names.mayHave(a.nameHash) && slices.ContainsFunc(t.site.named(a.draft.Workload.Name), a.draft.owns)
}

// has returns the workload's current replicas on a target. It can be present with none.
func (a *Ask) has(t *Target) (replicas int32, present bool) {
	var stated *Assignment
	switch {
	case a.standing.reservation != nil:
		if stated = a.standing.reservation.On(t.name); stated != nil && stated.Landed {
			return a.running(t)
		}
	case a.trustAssigned:
		stated = assignmentOn(a.assigned, t.name)
	default:
		return a.running(t)
	}
	if stated == nil {
		return 0, false
	}
	return stated.Replicas, true
}

func (a *Ask) running(t *Target) (replicas int32, present bool) {
	if !t.names.mayHave(a.nameHash) {
		return 0, false
	}
	var count, perReplica int64
	for _, r := range t.site.named(a.draft.Workload.Name) {
		if !a.draft.owns(r) || r.Terminating {
			continue
		}
		// Pods on nodes that it no longer selects will be replaced.
		if present = true; t.site.nodeOf(r) == noNode || a.shape.selects(&t.site.nodes[t.site.nodeOf(r)]) {
			count += int64(r.Replicas)
		}
	}
	if !present {
		return 0, false
	}
	for _, p := range a.shape.parts {
		perReplica += p.count
	}
	return clampReplicas(count / max(1, perReplica)), true
}

// Reserve returns the reservation that holds the given replicas until expiry.
// A confirmed reservation stays confirmed. Whether it fits is for [Snapshot.Check].
func (a *Ask) Reserve(assignments []Assignment, now, expiry time.Time) *Reservation {
	r := a.draft
	r.CreatedAt, r.ExpiresAt = now, expiry
	if standing := a.standing.reservation; standing != nil {
		r.CreatedAt = standing.CreatedAt
		if standing.State == Confirmed {
			r.State, r.ExpiresAt = Confirmed, time.Time{}
		}
	}
	r.Assignments = byTarget(assignments)
	for i, wanted := range r.Assignments {
		r.Assignments[i] = *a.hold(wanted.Target, wanted.Replicas).Assignment
	}
	return &r
}

// Nominate returns the nomination for the given replicas. It is charged only what
// the workload's reservation does not hold already.
func (a *Ask) Nominate(assignments []Assignment, victims []Victim, now, expiry time.Time) *Reservation {
	r := a.Reserve(assignments, now, expiry)
	r.State, r.CreatedAt, r.ExpiresAt, r.Victims = Nominated, now, expiry, victims
	for i := range r.Assignments {
		assignment := &r.Assignments[i]
		assignment.Order = a.snapshot.nextOrder
		if old := a.standing.on(assignment.Target); old != nil && !old.Landed {
			assignment.Base = old.workload().Shares(old.Replicas)
		}
		t, h := a.snapshot.Target(assignment.Target), &hold{Assignment: assignment, reservation: r, shape: a.shape}
		if t == nil {
			continue
		}
		own := t.without(a.nomination).Without(victims).promoting(r)
		assignment.Borrowed = t.site.chargeOf(h, t.holds).outstanding.Sub(own.room).positive()
		if t.site.spansNodes() && !t.site.modelled {
			assignment.Seats = a.seats(t, h)
		}
	}
	return r
}

// seats returns the nodes that a nomination will get once all victims have left.
func (a *Ask) seats(t *Target, h *hold) []Seat {
	victims := slices.Clone(h.reservation.Victims)
	for other := range a.snapshot.Nominations() {
		if other != a.nomination {
			victims = append(victims, other.Victims...)
		}
	}
	vacated := t.without(a.nomination).Without(victims)
	future := derive(t.name, vacated.site, vacated.holdsExcept(nil))
	var seats []Seat
	for _, p := range future.piecesToLay(h) {
		for _, s := range future.lay(p, nil, nil) {
			if s.node != noNode {
				seats = append(seats, Seat{t.site.nodes[s.node].Name, s.cost.Times(s.count)})
			}
		}
	}
	return seats
}

// hold returns what the workload would hold with a number of replicas on a target.
func (a *Ask) hold(target string, replicas int32) *hold {
	h := &hold{Assignment: &Assignment{Target: target, Replicas: replicas, Order: a.snapshot.nextOrder}, reservation: &a.draft, shape: a.shape}
	old := a.standing.on(target)
	if old.contains(h) {
		h.Order = old.Order
	}
	if base := a.base(target, old); base != nil {
		h.Base = limitShares(base, a.shape.cost.Times(int64(replicas)))
	}
	return h
}

// base returns what the workload had on a target when its hold there began. A
// report that names the workload knows better than the caller.
func (a *Ask) base(target string, old *hold) []Share {
	if old != nil && !old.Landed {
		return old.Base
	}
	assigned := assignmentOn(a.assigned, target)
	if assigned == nil || a.draft.Advance {
		return nil
	}
	if t := a.snapshot.Target(target); t == nil || a.runsOn(t) {
		return nil
	}
	if assigned.Base != nil {
		return assigned.Base
	}
	return a.draft.Workload.Shares(assigned.Replicas)
}

// limitShares lowers a base that exceeds what is reserved: room that was given
// back must be found again.
func limitShares(base []Share, reserved Resources) []Share {
	var pieces []piece
	for _, p := range podsOf(base) {
		pieces = append(pieces, piece{pods: p})
	}
	var limited []Share
	for _, p := range limitPieces(pieces, reserved) {
		limited = append(limited, Share{p.count, p.cost})
	}
	return limited
}
