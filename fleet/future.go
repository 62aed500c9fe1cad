package fleet

import (
	"slices"
	"time"
)

// Window is a span of time in which a workload wants room. Until is zero if it has no end.
type Window struct {
	From, Until time.Time
	// Owner's own booking, slots and gathered room are left out of a view of the window.
	Owner ID
	// AsOf, unless it is zero, is the present. Work that has overrun by then is not expected to end.
	AsOf time.Time
}

// WindowOf returns a booking's window.
func WindowOf(r *Reservation) Window {
	return Window{From: r.StartsAt, Until: r.ExpiresAt, Owner: r.Workload.ID}
}

// Overlaps reports whether a reservation has room at some time within the window.
func (w Window) Overlaps(r *Reservation) bool {
	return !r.Expired(w.From) && (w.Until.IsZero() || r.StartsAt.Before(w.Until))
}

func (w Window) leavesOut(r *Reservation) bool {
	return r.State == Gathering || !w.Overlaps(r) || r.Workload.Matches(w.Owner)
}

// Emptied returns the fleet with only the reservations that overlap a window, and the pods that belong to
// their nodes, such as a DaemonSet's. What does not fit there cannot fit then, whatever ends or is evicted.
//
// It is low-level, and only for reading: berth places bookings on it.
func (s *Snapshot) Emptied(w Window) *Snapshot {
	return s.withTargets(w.Owner, func(t *Target) *Target { return t.emptied(w) })
}

// Foreseen returns the fleet in a window, without the tenants that have ended by its start, or that alsoGone picks.
//
// It is low-level, and only for reading: berth estimates starts on it.
func (s *Snapshot) Foreseen(w Window, alsoGone func(*Tenant) bool) *Snapshot {
	return s.withTargets(w.Owner, func(t *Target) *Target { return t.Foreseen(w, alsoGone) })
}

func (s *Snapshot) withTargets(owner ID, viewOf func(*Target) *Target) *Snapshot {
	view := s.Edit().Snapshot()
	view.gatherings = nil
	for _, own := range slices.Collect(s.Named(owner.Namespace, owner.Name)) {
		if own.Workload.Matches(owner) {
			view.reservations.Delete(own)
			view.nominations.Delete(own)
		}
	}
	for i, t := range view.targets {
		view.targets[i] = viewOf(t)
	}
	return view
}

func (t *Target) emptied(w Window) *Target {
	report := *t.state.report
	report.Used, report.Models = Resources{}, nil
	report.Running = slices.DeleteFunc(slices.Clone(report.Running), func(r *Running) bool { return !r.Pinned && !r.Static || r.Terminating })
	report.Nodes, report.Quotas = slices.Clone(report.Nodes), slices.Clone(report.Quotas)
	for i := range report.Nodes {
		report.Nodes[i].Used = Resources{}
	}
	for i := range report.Quotas {
		report.Quotas[i].Used = Resources{}
	}
	var holds []*hold
	for h := range t.holds.all() {
		if r := h.reservation; r.State != Nominated && (r.KeepsSlots() || r.State == Confirmed) && !w.leavesOut(r) {
			whole := Assignment{Target: h.Target, Replicas: h.Replicas, Order: h.Order, Lost: h.Lost}
			holds = append(holds, &hold{Assignment: &whole, reservation: r, spec: h.spec})
		}
	}
	state := newReportState(&report).withCalendar(newCalendar(t.state.calendar.entriesExcept(w.leavesOut)))
	return deriveTarget(t.name, state, holds)
}

// Foreseen is [Snapshot.Foreseen] for one target.
func (t *Target) Foreseen(w Window, alsoGone func(*Tenant) bool) *Target {
	vacated := t.withoutTenants(func(n *Tenant) bool {
		// A claimant ends with its slots, unless it has said that it runs for longer.
		return n.EndsBy(w.From) && !n.HasOverrun(w.AsOf) || alsoGone(n) || n.InSlots && t.slotsOf(n).Expired(w.From) && n.EndsAt.IsZero()
	})
	holds := vacated.holdsExcept(func(h *hold) bool { return h.workload().Matches(w.Owner) })
	if t.state.calendar == nil && vacated.holds == nil {
		return vacated
	}
	return deriveTarget(t.name, vacated.state.withCalendar(newCalendar(t.state.calendar.entriesExcept(w.leavesOut))), holds)
}

// slotsOf returns the reservation that a tenant which is [Tenant.InSlots] claims.
func (t *Target) slotsOf(n *Tenant) *Reservation {
	for r := range t.Reservations() {
		if r.Advance && r.State != Nominated && r.Workload.Name == n.Claim && r.Workload.Namespace == n.Namespace {
			return r
		}
	}
	return nil
}

func (n *Tenant) asVictim(target string) Victim {
	v := Victim{ID: n.ID, Fate: Evict, Target: target, Replicas: Unlimited}
	switch {
	case n.Terminating:
		v.Fate = Leaving
	case n.Reservation != nil && n.Reservation.State == Nominated:
		v.Fate = CancelNomination
	}
	return v
}

// AtStartOf returns the fleet as a booking will find it on its targets if nobody is evicted. The bookings that
// start no later are held there, and the booking itself is left out. Work that has overrun by now is expected to stay.
//
// It is low-level, and only for reading: berth chooses on it whom to evict before the start.
func (s *Snapshot) AtStartOf(booking *Reservation, now time.Time) *Snapshot {
	return s.withTargets(booking.Workload.ID, func(t *Target) *Target {
		if booking.On(t.name) == nil {
			return t
		}
		hasEnded := func(n *Tenant) bool { return n.EndsBy(booking.StartsAt) && !n.HasOverrun(now) }
		started := t.withoutTenants(hasEnded).withSlowLeaversStaying().withBookingsHeld(booking.StartsAt)
		// Room that a newer booking will not get whoever is recalled must not count against this one.
		notYetFree := started.withoutTenants(func(n *Tenant) bool { return n.HasOverrunInRoomBookedAt(booking.CreatedAt, now) }).bookedRoomNotYetFree()
		holds := started.holdsExcept(func(h *hold) bool { return h.reservation.State != Nominated && h.workload().ID == booking.Workload.ID })
		for i, h := range holds {
			holds[i] = new(*h)
			holds[i].discount = notYetFree[h.reservation]
		}
		return deriveTarget(t.name, started.state, holds)
	})
}

func (t *Target) withoutTenants(drop func(*Tenant) bool) *Target {
	var gone []Victim
	for _, n := range t.Tenants() {
		if drop(&n) {
			gone = append(gone, n.asVictim(t.name))
		}
	}
	return t.Without(gone)
}

// withBookingsHeld returns the target without a calendar, and with a hold for each booking that has room at some moment.
func (t *Target) withBookingsHeld(at time.Time) *Target {
	holds := t.holdsExcept(nil)
	for _, h := range t.state.calendar.entriesExcept(Window{From: at, Until: at.Add(time.Nanosecond)}.leavesOut) {
		started := *h.reservation
		started.State, started.Lend, started.Workload.NeverEvict = Held, false, true
		holds = append(holds, &hold{Assignment: h.Assignment, reservation: &started, spec: h.spec})
	}
	return deriveTarget(t.name, t.state.withCalendar(nil), holds)
}

// withSlowLeaversStaying is for a target without the work that ends in time. What is still terminating there will be
// gone too late, so that a borrower has to go in its place. That is not so for those that have been evicted already.
func (t *Target) withSlowLeaversStaying() *Target {
	if !t.state.terminating {
		return t
	}
	var evicted []Victim
	for h := range t.holds.all() {
		evicted = append(evicted, h.reservation.VictimsOn(t.name)...)
	}
	report := *t.state.report
	report.Running = slices.Clone(report.Running)
	for i, r := range report.Running {
		isEvicted := slices.ContainsFunc(evicted, func(v Victim) bool { return v.Fate == Evict && v.Matches(r.ID) })
		if r.Terminating && !r.GraceEndsAt.IsZero() && !isEvicted {
			staying := *r
			staying.Terminating, staying.Static = false, true
			report.Running[i] = &staying
		}
	}
	return deriveTarget(t.name, newReportState(&report).withCalendar(t.state.calendar), t.holdsExcept(nil))
}

// checkBooking is [Snapshot.Check] for a booking, which only has to fit beside the other reservations of its time.
func (s *Snapshot) checkBooking(r *Reservation) error {
	held, spec := *r, specOf(&r.Workload)
	held.State, held.Lend = Held, false
	for i := range r.Assignments {
		h := &hold{Assignment: &r.Assignments[i], reservation: &held, spec: spec}
		t := s.Target(h.Target)
		if t == nil {
			return &MisfitError{Target: h.Target, Limit: LimitNoTarget}
		}
		if err := t.emptied(WindowOf(r)).misfitOf(h); err != nil {
			return err
		}
	}
	return nil
}

// besideBookings returns the emptied target on which new slots have to fit too, or nil. Slots that are put
// around running claimants take no more room now, but they keep that room once the claimants have ended.
func (t *Target) besideBookings(slots *Reservation) *Target {
	if !slots.KeepsSlots() || t.state.calendar == nil && len(t.startedBookings()) == 0 {
		return nil
	}
	isClaimant := func(r *Running) bool {
		return r.Claim == slots.Workload.Name && r.Namespace == slots.Workload.Namespace
	}
	if !slices.ContainsFunc(t.state.claimants, isClaimant) && len(t.holdsExcept(func(h *hold) bool { return !h.claims(&slots.Workload) })) == 0 {
		return nil
	}
	return t.emptied(Window{Until: slots.ExpiresAt, Owner: slots.Workload.ID})
}

// Started returns a booking as the advance reservation that it becomes.
func (s *Snapshot) Started(booking *Reservation) *Reservation {
	r := booking.Clone()
	r.State = Held
	if r.ExpiresAt.IsZero() {
		r.State = Confirmed
	}
	for i := range r.Assignments {
		r.Assignments[i].Order = s.nextOrder
	}
	return r
}
